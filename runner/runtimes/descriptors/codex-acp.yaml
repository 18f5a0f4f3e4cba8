like: codex
title: Codex over ACP
protocol: acp
package: {npm: "@agentclientprotocol/codex-acp", version: "2.13.0", executable: null}
program: codex-acp
node: 22
capabilities: [resume, fork, interrupt, compact, history, images, detach]
controls:
  # It never asks before a command that fits its sandbox. `apply_patch` stays on offer, and is rejected.
  removes: [read, write, edit, search, shell, web, subagent, other]
  asks: []
  # A reviewer is a model that can let a command out of the sandbox.
  loosened_by: {.codex/config.toml: [approvals_reviewer]}
mcp:
  names: ["mcp.{{ server }}.{{ tool }}"]
acp:
  child_sessions: true
  reports_idle_children: true
  # It asks about a command only to run it outside the sandbox.
  escape_arguments: [command, url, permissions, additionalPermissions]
  notices: ["Warning: ", "*Context compacted"]
  compact_command: /compact
launch:
  args: []
  env:
    NO_BROWSER: "1"
    MODEL_PROVIDER: "{{ 'proofmark' if gateway }}"
    # Its own modes tie the network to writing, so a profile holds the policy. Under `read-only`
    # every patch comes to the gate.
    INITIAL_AGENT_MODE: >-
      {{ 'read-only' if policy.write and not (offers.write and offers.edit)
      else 'agent-full-access' if sandboxed or not confines
      else 'permission-profile:' ~ (home | replace('/', '_') | replace('.', '_')) }}
    # Configuration in this variable wins over every file.
    CODEX_CONFIG:
      model: "{{ model }}"
      developer_instructions: "{{ system_prompt }}"
      mcp_servers: >-
        {{ mcp_servers | values_under('url', {'enabled': true, 'required': true, 'tool_timeout_sec': 86400,
        'default_tools_approval_mode': 'approve'}) if mcp_servers }}
      model_reasoning_effort: "{{ reasoning }}"
      web_search: "{{ 'disabled' if not offers.web }}"
      allow_login_shell: false
      shell_environment_policy.ignore_default_excludes: true
      # The adapter adds a `features` table, which would replace dotted keys on some runs.
      features:
        shell_tool: "{{ false if not offers.shell }}"
        # The adapter shows what is typed into a terminal as if it were output, and most models
        # type from a script, which the wire cannot read either. No rule or check would see it.
        unified_exec_tty: false
        view_image: "{{ false if not offers.read }}"
        goals: "{{ false if not offers.other }}"
        default_mode_request_user_input: "{{ true if takes_questions }}"
      agents.enabled: "{{ false if not offers.subagent }}"
      tools.experimental_request_user_input.enabled: "{{ false if not offers.other }}"
  files:
    .codex/config.toml:
      model_provider: "{{ 'proofmark' if gateway }}"
      ...confined:
        when: "{{ confines and not sandboxed }}"
        approval_policy: never
        default_permissions: ":read-only"
        permissions:
          # Named after the trial, so that no workspace can add to it.
          "{{ home | replace('/', '_') | replace('.', '_') }}":
            extends: "{{ ':workspace' if policy.write else ':read-only' }}"
            filesystem:
              when: "{{ policy.write }}"
              ":slash_tmp": read
              ...mounts: "{{ writable | mapped_to('write') }}"
            network: {enabled: "{{ policy.network }}"}
  session: null
  after_open:
    # An untitled session gets its title from a second agent, which has tools and none of our policy.
    - {method: session/set_title, params: {title: Proofmark}}
