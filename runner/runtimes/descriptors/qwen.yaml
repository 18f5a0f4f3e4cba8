title: Qwen Code
package: {npm: "@qwen-code/qwen-code", version: "0.24.4"}
program: qwen
node: 22
wires: [chat]
capabilities: [resume, interrupt, compact, configure, history, permissions, images, detach]
controls:
  removes: [read, write, edit, search, shell, web, mcp, subagent, other]
  asks: [read, write, edit, search, shell, web, mcp, subagent, other]
  applies: [system_prompt, temperature, reasoning]
tools:
  read: [read_file, list_directory, zoom_image, display_image]
  write: [write_file]
  edit: [edit, notebook_edit]
  search: [grep_search, glob, lsp]
  shell: [run_shell_command, monitor]
  web: [web_fetch, web_search]
  mcp: [mcp__*, read_mcp_resource]
  subagent: [agent, list_agents, send_message]
  other: [todo_write, skill, task_stop, ask_user_question]
calls:
  read: [{name: read_file, arguments: {file_path: "{{ path }}"}}]
  write: [{name: write_file, arguments: {file_path: "{{ path }}", content: "{{ content }}"}}]
  edit: [{name: edit, arguments: {file_path: "{{ path }}", old_string: "{{ old }}", new_string: "{{ new }}"}}]
  search: [{name: grep_search, arguments: {pattern: "{{ pattern }}"}}]
  shell: [{name: run_shell_command, arguments: {command: "{{ command }}"}}]
  skill: [{name: skill, arguments: {skill: "{{ name }}"}}]
reads_before_changing: true
skills: .qwen/skills
workspace_skills: [.qwen/skills]
instruction_files: [QWEN.md, AGENTS.md]
login:
  files: [.qwen/oauth_creds.json]
  hosts: [chat.qwen.ai:443, portal.qwen.ai:443, dashscope.aliyuncs.com:443]
mcp:
  in_session: true
  names: ["mcp__{{ server }}__{{ tool }}"]
acp:
  late_arguments: true
  unawaited_subagent: Background agent launched
  compact_command: /compress
launch:
  args:
    - --acp
    - --model={{ model }}
    - --auth-type={{ 'openai' if gateway else 'qwen-oauth' }}
    # Its own default lets a classifier approve calls.
    - --approval-mode=default
    - "{{ '--allowed-mcp-server-names=' ~ (mcp_servers | join(',') or 'proofmark-none') if not other_servers }}"
    - "{{ '--append-system-prompt=' ~ system_prompt if system_prompt }}"
  env:
    ...gateway:
      when: "{{ gateway }}"
      OPENAI_API_KEY: "{{ key }}"
      OPENAI_BASE_URL: "{{ base_url }}"
    QWEN_CODE_NO_RELAUNCH: "true"
    QWEN_CODE_DISABLE_PRECONNECT: "1"
    # Otherwise the first request can leave before MCP servers have listed their tools.
    QWEN_CODE_LEGACY_MCP_BLOCKING: "1"
    QWEN_CODE_SYSTEM_SETTINGS_PATH: "{{ home }}/.proofmark/settings.json"
  settings_file: .qwen/settings.json
  files:
    # It switches only among listed models. This is text because an expression cannot loop.
    .proofmark/system-defaults.json: |
      {%- set sampling = dict(temperature=temperature) if temperature is not none else {} -%}
      {%- set sampling = dict(sampling, reasoning_effort=reasoning) if reasoning else sampling -%}
      {%- set generation = {'maxRetries': 0, 'modalities': {'image': true} } -%}
      {%- set generation = dict(generation, samplingParams=sampling) if sampling else generation -%}
      {"modelProviders": {"openai": [
      {%- for id in models if gateway -%}
        {{ dict(id=id, envKey='OPENAI_API_KEY', baseUrl=base_url, generationConfig=generation) | tojson }}
        {{- ',' if not loop.last else '' }}
      {%- endfor -%}
      ]}}
    # System settings win over the workspace's, and ask rules over any allow rule.
    .proofmark/settings.json:
      general: {enableAutoUpdate: false, gitCoAuthor: {commit: false, pr: false}}
      privacy: {usageStatisticsEnabled: false}
      telemetry: {enabled: false}
      memory: {enableManagedAutoMemory: false, enableManagedAutoDream: false, enableAutoSkill: false}
      ui: {enableFollowupSuggestions: false}
      experimental: {cron: false, agentTeam: false, artifact: false, emitToolUseSummaries: false}
      # A hook can approve a call, or act, without the gate.
      disableAllHooks: "{{ true if screened or denied }}"
      permissions:
        ask: ["{{ screened }}"]
        # These subagents are other programs, which the harness's policy does not reach.
        deny: [Agent(claude-code), Agent(codex)]
      tools:
        approvalMode: default
        shell: {enableInteractiveShell: false}
        # Tools found by search would all be called under one name.
        toolSearch: {enabled: false}
        disabled:
          - "{{ denied }}"
          # These change the approval mode, or act outside the kinds above.
          - "{{ ['enter_plan_mode', 'exit_plan_mode', 'enter_worktree', 'exit_worktree', 'exec', 'workflow', 'create_sub_session', 'save_memory', 'image_gen', 'record_artifact', 'record_source', 'report_findings', 'get_goal', 'update_goal', 'propose_goal'] }}"
