title: Grok Build
package:
  npm: "@xai-official/grok"
  version: "1.0.41"
  # Where npm runs no install scripts, its launcher would unpack the binary into every fresh home.
  prepare:
    command: [node, "{{ install }}/node_modules/@xai-official/grok/bin/grok-bootstrap.js", --version]
    env: {GROK_HOME: "{{ install }}/unpacked", GROK_DISABLE_AUTOUPDATER: "1"}
  executable: unpacked/bin/grok-*
program: grok
wires: [chat]
capabilities: [resume, fork, interrupt, compact, configure, history, permissions, images]
controls:
  removes: [read, write, edit, search, shell, web, mcp, subagent, other]
  asks: [read, write, edit, search, shell]
  applies: [system_prompt, temperature, reasoning]
tools:
  read: [read_file, list_dir]
  write: [write]
  edit: [search_replace]
  search: [grep]
  shell: [run_terminal_command, monitor]
  web: [web_search, web_fetch]
  mcp: [search_tool, use_tool]
  subagent: [spawn_subagent]
  other: [todo_write]
calls:
  read: [{name: read_file, arguments: {target_file: "{{ path }}"}}]
  write: [{name: write, arguments: {file_path: "{{ path }}", content: "{{ content }}"}}]
  edit: [{name: search_replace, arguments: {file_path: "{{ path }}", old_string: "{{ old }}", new_string: "{{ new }}"}}]
  search: [{name: grep, arguments: {pattern: "{{ pattern }}"}}]
  shell: [{name: run_terminal_command, arguments: {command: "{{ command }}", description: Run a command}}]
side_requests: [{forced_tool: session_title}]
instruction_files: [AGENTS.md, CLAUDE.md]
login:
  files: [.grok/auth.json]
acp:
  compact_command: /compact
launch:
  args: [agent, --no-leader, "--model={{ model }}", "{{ '--reasoning-effort=' ~ reasoning if reasoning }}", stdio]
  env:
    PROOFMARK_GATEWAY_KEY: "{{ key if gateway }}"
    GROK_DISABLE_AUTOUPDATER: "1"
    # It loads AGENTS.md only from a trusted workspace.
    GROK_FOLDER_TRUST: "0"
  session:
    _meta:
      yoloMode: false
      rules: "{{ system_prompt }}"
      agentProfile:
        name: proofmark
        description: The harness
        disallowedTools: "{{ denied }}"
  settings_file: .grok/config.toml
  files:
    .grok/requirements.toml:
      ui: {disable_bypass_permissions_mode: true}
    .grok/config.toml:
      models: {default: "{{ model }}", session_summary: "{{ model }}", max_retries: 1, temperature: "{{ temperature }}"}
      model: >-
        {{ models | mapped_to({'base_url': base_url, 'env_key': 'PROOFMARK_GATEWAY_KEY',
        'supports_reasoning_effort': reasoning is not none}) if gateway }}
      features:
        turn_summary: false
        title_refresh: false
        session_recap: false
        telemetry: false
        feedback: false
        managed_config: false
        remote_fetch: "{{ false if gateway }}"
      ui: {permission_mode: ask}
      permission:
        ask:
          - "{{ 'Bash' if screens.shell }}"
          - "{{ 'Edit' if screens.write or screens.edit }}"
          - "{{ 'Read' if screens.read }}"
          - "{{ 'Grep' if screens.search }}"
