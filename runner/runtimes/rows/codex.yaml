title: Codex
protocol: codex-app-server
package: {npm: "@openai/codex", version: "0.177.3"}
program: codex
wires: [responses]
scripted_model: gpt-5.5
capabilities: [resume, steer, fork, interrupt, compact, configure, history, permissions, images]
controls:
  # It has no search tool, and reads only images without its shell.
  removes: [read, search, shell, web, subagent, other]
  asks: [write, edit, shell, mcp]
  shell_sandbox: [write, network]
  # A command that a rule allows runs unasked, and outside the sandbox.
  loosened_by: {.codex/rules: [prefix_rule]}
  reads_by_shell: true
  applies: [system_prompt, reasoning]
tools:
  write: [apply_patch]
  edit: [apply_patch]
  shell: [exec_command]
calls:
  read: &by_shell [{name: exec_command, arguments: {cmd: "{{ command }}"}}]
  search: *by_shell
  shell: *by_shell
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
side_requests:
  - header: [x-codex-turn-metadata, '"request_kind":"compaction"']
instruction_files: [AGENTS.md]
login:
  files: [.codex/auth.json]
launch:
  args: [app-server]
  env:
    CODEX_HOME: "{{ home }}/.codex"
    PROOFMARK_GATEWAY_KEY: "{{ key if gateway }}"
  settings_file: .codex/config.toml
  files:
    .codex/config.toml:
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
    sandbox: >-
      {{ 'danger-full-access' if sandboxed or not confines else 'workspace-write' if policy.write else 'read-only' }}
    config:
      model_reasoning_effort: "{{ reasoning }}"
      web_search: "{{ 'disabled' if not offers.web }}"
      # A login shell would replace the PATH that the suite passed.
      allow_login_shell: false
      shell_environment_policy.ignore_default_excludes: true
      # A steer waits for the reply in flight, as it does on the other runtimes.
      features.instant_interrupt: false
      features.shell_tool: "{{ false if not offers.shell }}"
      features.view_image: "{{ false if not offers.read }}"
      features.goals: "{{ false if not offers.other }}"
      features.default_mode_request_user_input: "{{ true if takes_questions }}"
      agents.enabled: "{{ false if not offers.subagent }}"
      tools.experimental_request_user_input.enabled: "{{ false if not offers.other }}"
  after_open:
    - when: "{{ confines and not sandboxed }}"
      method: turn/start
      params:
        sandboxPolicy:
          type: "{{ 'workspaceWrite' if policy.write else 'readOnly' }}"
          networkAccess: "{{ policy.network }}"
          ...writing:
            when: "{{ policy.write }}"
            excludeSlashTmp: true
            writableRoots: ["{{ writable }}"]
