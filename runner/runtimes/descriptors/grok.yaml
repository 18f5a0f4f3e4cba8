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
capabilities: [resume, interrupt, configure, history, permissions, detach]
controls:
  removes: [read, write, edit, search, shell, web, mcp, subagent, other]
  asks: [read, write, edit, search, shell, web, mcp, subagent, other]
  applies: [system_prompt, temperature, reasoning]
tools:
  read: [read_file, list_dir]
  write: [write]
  edit: [search_replace]
  search: [grep]
  shell: [run_terminal_command, monitor]
  web: [web_search, web_fetch]
  mcp: [search_tool, use_tool]
  subagent: [spawn_subagent, workflow]
  other: [todo_write, ask_user_question]
calls:
  read: [{name: read_file, arguments: {target_file: "{{ path }}"}}]
  write: [{name: write, arguments: {file_path: "{{ path }}", content: "{{ content }}"}}]
  edit: [{name: search_replace, arguments: {file_path: "{{ path }}", old_string: "{{ old }}", new_string: "{{ new }}"}}]
  search: [{name: grep, arguments: {pattern: "{{ pattern }}"}}]
  shell: [{name: run_terminal_command, arguments: {command: "{{ command }}", description: Run a command}}]
  mcp: [{name: use_tool, arguments: {tool_name: "{{ server }}__{{ tool }}", tool_input: "{{ arguments }}"}}]
mcp:
  in_session: true
  connects_in_background: true
  names: ["{{ server }}__{{ tool }}"]
  through: {tool: use_tool, name: tool_name, arguments: tool_input}
side_requests: [{forced_tool: session_title}]
skills: .grok/skills
instruction_files: [AGENTS.md, CLAUDE.md]
login:
  files: [.grok/auth.json]
  hosts: [cli-chat-proxy.grok.com:443, auth.x.ai:443, api.x.ai:443]
actions:
  subagent: [{name: spawn_subagent, arguments: {description: Scripted task, prompt: "{{ prompt }}"}}]
acp:
  subagent_notices:
    method: _x.ai/session_notification
    started: subagent_spawned
    finished: subagent_finished
    id: subagent_id
    wakes: will_wake
    turn_ended: turn_completed
launch:
  args: [agent, --no-leader, "--model={{ model }}", "{{ '--reasoning-effort=' ~ reasoning if reasoning }}", stdio]
  env:
    PROOFMARK_GATEWAY_KEY: "{{ key if gateway }}"
    GROK_DISABLE_AUTOUPDATER: "1"
    GROK_TURN_TRANSIENT_RETRY: "0"
    # It loads AGENTS.md only from a trusted workspace.
    GROK_FOLDER_TRUST: "0"
  session:
    _meta:
      yoloMode: false
      rules: "{{ system_prompt }}"
      agentProfile:
        name: proofmark
        description: The harness
        # It takes internal ids, which for some tools differ from the names that the model sees.
        disallowedTools:
          - "{{ denied }}"
          - "{{ 'run_terminal_cmd' if not offers.shell }}"
          - "{{ ['task', 'Agent'] if not offers.subagent }}"
          - "{{ ['get_task_output', 'kill_task', 'wait_tasks'] if not (offers.shell or offers.subagent) }}"
          # These outlive the turn, change the mode, or call a hosted service.
          - >-
            {{ ['scheduler_create', 'scheduler_delete', 'scheduler_list', 'enter_plan_mode', 'exit_plan_mode',
            'image_gen', 'image_edit', 'image_to_video', 'reference_to_video'] }}
  settings_file: .grok/config.toml
  files:
    .grok/requirements.toml:
      ui: {disable_bypass_permissions_mode: true}
      # A workspace's servers and hooks would start programs that the gate never sees.
      allow_managed_mcp_servers_only: "{{ true if not offers.mcp }}"
      allow_managed_hooks_only: "{{ true if screened or denied }}"
    .grok/config.toml:
      models: {default: "{{ model }}", session_summary: "{{ model }}", max_retries: 2, temperature: "{{ temperature }}"}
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
        web_fetch: "{{ offers.web }}"
        # Hosted search runs at the provider, where nobody can be asked.
        backend_tools: "{{ false if screens.web or not offers.web }}"
      ui: {permission_mode: ask}
      permission:
        # A subagent gets back the tools that were removed, so the gate must see those calls too.
        ask:
          - "{{ '*' if screened or denied }}"
