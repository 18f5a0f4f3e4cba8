title: Codex
protocol: codex-app-server
package:
  npm: "@openai/codex"
  version: "0.177.3"
  # The `codex` command starts Node only to find this.
  executable: node_modules/@openai/codex-*/vendor/*/bin/codex
program: codex
wires: [responses]
scripted_model: gpt-5.5
capabilities: [resume, steer, fork, interrupt, compact, configure, history, permissions, images, detach]
controls:
  # It has no search tool, and reads only images without its shell.
  removes: [read, search, shell, web, subagent, other]
  asks: [write, edit, shell, mcp]
  shell_sandbox: [allow_write, allow_network]
  # A command that a rule allows runs unasked, and outside the sandbox.
  loosened_by: {.codex/rules: [prefix_rule], .codex/config.toml: [permissions.proofmark]}
  reads_by_shell: true
  applies: [system_prompt, reasoning]
tools:
  write: [apply_patch]
  edit: [apply_patch]
  shell: [exec_command]
calls:
  read: &by_shell [{name: exec_command, arguments: {cmd: "{{ command }}"}}]
  search: *by_shell
  # Otherwise it answers after ten seconds, while the command still runs.
  shell: [{name: exec_command, arguments: {cmd: "{{ command }}", yield_time_ms: 30000}}]
  write: &by_patch
    - {when: "{{ patch_is_exact }}", name: apply_patch, input: "{{ patch }}"}
    - {name: exec_command, arguments: {cmd: "{{ command }}"}}
    - {name: apply_patch, input: "{{ patch }}"}
  edit: *by_patch
  ask:
    - name: request_user_input
      arguments:
        questions:
          - id: question
            header: Question
            question: "{{ question }}"
            options:
              - {label: "{{ options[0] or 'Yes' }}", description: The first choice}
              - {label: "{{ options[1] or 'No' }}", description: The second choice}
  mcp:
    - name: "mcp__{{ server | replace('-', '_') }}/{{ tool | replace('-', '_') }}"
      arguments: "{{ arguments }}"
actions:
  subagent:
    # Only the second version of its subagents lists this tool before it is searched for.
    - when: "{{ 'spawn_agent' in offered }}"
      name: collaboration/spawn_agent
      arguments: {message: "{{ prompt }}", task_name: scripted, fork_turns: none}
    - {name: multi_agent_v1/spawn_agent, arguments: {message: "{{ prompt }}"}}
  patch: [{name: apply_patch, input: "{{ patch }}"}]
  open_shell: [{name: exec_command, arguments: {cmd: sh, tty: true, yield_time_ms: 500}}]
  type: [{name: write_stdin, arguments: {session_id: "{{ shell }}", chars: "{{ text }}", yield_time_ms: 5000}}]
shell_id_after: "Process running with session ID "
mcp:
  names: ["mcp__{{ server }}__{{ tool }}"]
side_requests:
  - header: [x-codex-turn-metadata, '"request_kind":"compaction"']
volatile_lines: ["Chunk ID:", "Wall time:"]
skills: .codex/skills
workspace_skills: [.agents/skills, .codex/skills]
instruction_files: [AGENTS.md]
# The mount points of its sandbox.
litter: [.agents, .aws, .codex]
login: {chatgpt: true}
launch:
  args: [app-server]
  env:
    CODEX_HOME: "{{ home }}/.codex"
    PROOFMARK_GATEWAY_KEY: "{{ key if gateway }}"
  settings_file: .codex/config.toml
  files:
    .proofmark/hidden: ""
    # A model's entry in the catalogue is the only switch for `apply_patch`.
    .proofmark/models.json:
      when: "{{ no_tools }}"
      models:
        - slug: "{{ model }}"
          display_name: "{{ model }}"
          base_instructions: You are a helpful assistant.
          supported_reasoning_levels: []
          shell_type: disabled
          visibility: list
          supported_in_api: true
          priority: 1
          support_verbosity: false
          truncation_policy: {mode: tokens, limit: 10000}
          experimental_supported_tools: []
    .codex/config.toml:
      model_catalog_json: "{{ home ~ '/.proofmark/models.json' if no_tools }}"
      check_for_update_on_startup: false
      analytics: {enabled: false}
      feedback: {enabled: false}
      features: {plugins: false, apps: false, unbounded_connection_retries: false}
      # A person who opens a project trusts it, and its own configuration then loads.
      projects: {"{{ workspace }}": {trust_level: trusted}}
      model_providers:
        when: "{{ gateway }}"
        proofmark:
          name: proofmark
          base_url: "{{ base_url }}"
          wire_api: responses
          env_key: PROOFMARK_GATEWAY_KEY
          request_max_retries: 1
          stream_max_retries: 1
  # What a thread is started with wins over every configuration file.
  session:
    model: "{{ model }}"
    modelProvider: "{{ 'proofmark' if gateway }}"
    developerInstructions: "{{ system_prompt }}"
    approvalsReviewer: user
    approvalPolicy: >-
      {{ 'untrusted' if screened or screens.mcp or not (offers.write and offers.edit and offers.mcp) else 'never' }}
    sandbox: "{{ 'danger-full-access' if sandboxed or not confines }}"
    config:
      ...confinement:
        when: "{{ confines and not sandboxed }}"
        default_permissions: proofmark
        permissions.proofmark:
          network: {enabled: "{{ policy.network }}"}
          filesystem:
            ":root": read
            "{{ tmp }}": write
            "{{ workspace }}": "{{ 'write' if policy.write else 'read' }}"
            ...mounts: "{{ writable | mapped_to('write') }}"
            # Once approved, a command that the sandbox stops is run again outside it, unasked.
            # Codex gives up that second try only under a profile that hides some path.
            "{{ home }}/.proofmark/hidden": deny
      mcp_servers: >-
        {{ mcp_servers | values_under('url', {'enabled': true, 'required': true, 'tool_timeout_sec': 86400,
        'default_tools_approval_mode': 'approve'}) if mcp_servers }}
      model_reasoning_effort: "{{ reasoning }}"
      web_search: "{{ 'disabled' if not offers.web }}"
      # A login shell would replace the PATH that the suite passed.
      allow_login_shell: false
      shell_environment_policy.ignore_default_excludes: true
      # A steer waits for the reply in flight, as it does on the other runtimes.
      features.instant_interrupt: false
      features.shell_tool: "{{ false if not offers.shell }}"
      # It never asks about what is typed into a terminal, so it gets none where a command could be refused.
      features.unified_exec_tty: "{{ false if may_refuse.shell }}"
      features.view_image: "{{ false if not offers.read }}"
      features.goals: "{{ false if not offers.other }}"
      features.default_mode_request_user_input: "{{ true if takes_questions }}"
      agents.enabled: "{{ false if not offers.subagent }}"
      tools.experimental_request_user_input.enabled: "{{ false if not offers.other }}"
