like: claude-code
title: Claude Agent over ACP
protocol: acp
package: {npm: "@agentclientprotocol/claude-agent-acp", version: "0.101.0"}
program: claude-agent-acp
node: 22
capabilities: [resume, fork, interrupt, compact, configure, history, permissions, images, detach]
side_requests:
  - {no_tools: true, text: You are naming a coding session}
  # A one-token probe of the model, on a resume or a switch. A task's own system prompt opens otherwise.
  - {no_tools: true, text: "You are Claude Code, Anthropic's official CLI for Claude."}
mcp: {in_session: true}
acp:
  late_arguments: true
  escape_arguments: [dangerouslyDisableSandbox]
  compact_command: /compact
# The adapter starts Claude Code, and passes no descriptor on.
login: {by_pipe: null}
launch:
  args: []
  env:
    ANTHROPIC_MODEL: "{{ model }}"
  files:
    # It switches only to a model that it lists.
    .claude/settings.json:
      availableModels: "{{ models if models | length > 1 }}"
  session:
    _meta:
      systemPrompt: {when: "{{ system_prompt }}", append: "{{ system_prompt }}"}
      claudeCode:
        options:
          model: "{{ model }}"
          effort: "{{ reasoning }}"
          settings: "{{ home }}/.proofmark/settings.json"
          allowDangerouslySkipPermissions: false
          promptSuggestions: false
          strictMcpConfig: "{{ true if not other_servers }}"
          # Grep and Glob are offered only when named, and a harness without a shell needs them.
          tools: "{{ offered | reject('eq', 'mcp__*') | list if tool_list or not policy.shell }}"
  after_open:
    # It would start in the workspace's mode, or in `auto`, where a model rules in the gate's place.
    - {method: session/set_mode, params: {modeId: default}}
