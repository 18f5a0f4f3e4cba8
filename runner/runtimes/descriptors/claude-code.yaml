title: Claude Code
protocol: claude-stream-json
package: {npm: "@anthropic-ai/claude-code", version: "2.1.358"}
program: claude
wires: [anthropic]
scripted_model: claude-sonnet-4-5
capabilities: [resume, steer, fork, interrupt, compact, configure, permissions, images, detach]
controls:
  removes: [read, write, edit, search, shell, web, mcp, subagent, other]
  asks: [read, write, edit, search, shell, web, mcp, subagent, other]
  shell_sandbox: [allow_write, allow_network]
  sandbox_needs: [bwrap, socat]
  # These lists are joined across settings files, so ours cannot empty them.
  loosened_by:
    .claude/settings.json: &loosening [excludedCommands, allowedDomains, allowWrite, allowUnixSockets, allowAllUnixSockets, "WebFetch(domain"]
    .claude/settings.local.json: *loosening
  applies: [system_prompt, reasoning]
tools:
  read: [Read]
  write: [Write]
  edit: [Edit, NotebookEdit]
  search: [Grep, Glob]
  shell: [Bash, Monitor]
  web: [WebFetch, WebSearch]
  mcp: [mcp__*]
  subagent: [Task, Agent, Workflow]
  other: [TaskCreate, TaskGet, TaskList, TaskUpdate, Skill, AskUserQuestion]
calls:
  read: [{name: Read, arguments: {file_path: "{{ path }}", limit: "{{ lines }}"}}]
  write: [{name: Write, arguments: {file_path: "{{ path }}", content: "{{ content }}"}}]
  edit: [{name: Edit, arguments: {file_path: "{{ path }}", old_string: "{{ old }}", new_string: "{{ new }}"}}]
  search:
    - {name: Grep, arguments: {pattern: "{{ pattern }}", output_mode: content}}
    - {name: Bash, arguments: {command: "{{ command }}"}}
  shell: [{name: Bash, arguments: {command: "{{ command }}"}}]
  skill: [{name: Skill, arguments: {skill: "{{ name }}"}}]
  ask:
    - name: AskUserQuestion
      arguments:
        questions:
          - question: "{{ question }}"
            header: Question
            multiSelect: false
            options:
              - {label: "{{ options[0] or 'Yes' }}", description: The first choice}
              - {label: "{{ options[1] or 'No' }}", description: The second choice}
actions:
  subagent:
    - {name: Agent, arguments: &task {description: Scripted task, prompt: "{{ prompt }}", subagent_type: general-purpose}}
    - {name: Task, arguments: *task}
mcp:
  names: ["mcp__{{ server }}__{{ tool }}"]
reads_before_changing: true
skills: .claude/skills
workspace_skills: [.claude/skills]
instruction_files: [CLAUDE.md]
volatile_lines: ["x-anthropic-billing-header:", "OS Version:"]
litter: [.claude/.cc-writes]
# Anthropic's terms let only Claude Code itself hold the token, and its stored login is not ours to copy.
login:
  by_pipe: CLAUDE_CODE_OAUTH_TOKEN_FILE_DESCRIPTOR
  advice: set it to what `claude setup-token` prints
  variables: [CLAUDE_CODE_OAUTH_TOKEN]
  hosts: [api.anthropic.com:443, platform.claude.com:443]
launch:
  args:
    - --print
    - --input-format=stream-json
    - --output-format=stream-json
    - --verbose
    - --include-partial-messages
    - --replay-user-messages
    - --model={{ model }}
    # Every ask comes to the gate. Plan mode is no use: it asks, and then writes.
    - --permission-mode=manual
    - --permission-prompt-tool=stdio
    - --settings={{ home }}/.proofmark/settings.json
    # Grep and Glob are offered only when named, and a harness without a shell needs them.
    - "{{ '--tools=' ~ (offered | reject('eq', 'mcp__*') | join(',')) if tool_list or not policy.shell }}"
    - "{{ '--mcp-config=' ~ home ~ '/.proofmark/mcp.json' if mcp_servers }}"
    - "{{ '--strict-mcp-config' if not other_servers }}"
    - "{{ '--append-system-prompt-file=' ~ system_prompt_file if system_prompt_file }}"
    - "{{ '--effort=' ~ reasoning if reasoning }}"
    - "{{ '--resume=' ~ (resume or fork) if resume or fork }}"
    - "{{ '--fork-session' if fork }}"
  env: &environment
    ...gateway:
      when: "{{ gateway }}"
      ANTHROPIC_BASE_URL: "{{ url }}"
      ANTHROPIC_API_KEY: "{{ key }}"
      CLAUDE_CODE_USE_BEDROCK: "0"
      CLAUDE_CODE_USE_VERTEX: "0"
      CLAUDE_CODE_USE_FOUNDRY: "0"
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
    CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK: "1"
    # Subagents run in the background, so a turn is over only once it says that it is idle.
    CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS: "1"
    CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION: "false"
    CLAUDE_CODE_MAX_RETRIES: "1"
    CLAUDE_CODE_TMPDIR: "{{ tmp }}"
    DISABLE_AUTOUPDATER: "1"
    DISABLE_ERROR_REPORTING: "1"
    DISABLE_TELEMETRY: "1"
  settings_file: .claude/settings.json
  files:
    .proofmark/mcp.json:
      when: "{{ mcp_servers }}"
      mcpServers: "{{ mcp_servers | values_under('url', {'type': 'http'}) }}"
    # Settings from a flag win over the workspace's, and deny and ask rules over any allow rule.
    .proofmark/settings.json:
      env: *environment
      permissions:
        deny: ["{{ denied }}"]
        # It would ask about most commands, though the answer could only be yes.
        allow: ["{{ 'Bash' if 'Bash' in unscreened and not confines }}"]
        ask: ["{{ screened }}", "{{ ['EnterWorktree', 'CronCreate'] if screens.other }}"]
      sandbox:
        when: "{{ own_sandbox }}"
        enabled: true
        failIfUnavailable: true
        allowUnsandboxedCommands: false
        autoAllowBashIfSandboxed: false
        filesystem:
          allowWrite: ["{{ writable }}"]
          denyWrite: ["{{ workspace if not policy.write }}"]
        network:
          allowedDomains: ["{{ '*' if policy.network }}"]
