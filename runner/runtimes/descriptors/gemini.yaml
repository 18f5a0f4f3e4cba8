title: Gemini CLI
package: {npm: "@google/gemini-cli", version: "0.72.0"}
program: gemini
node: 20
wires: [gemini]
scripted_model: gemini-2.5-pro
capabilities: [resume, interrupt, configure, history, permissions, images, detach]
controls:
  removes: [read, write, edit, search, shell, web, mcp, subagent, other]
  # Not MCP: the tools of a server marked `trust` run unasked, whatever the rules say.
  asks: [read, write, edit, search, shell, web, other]
  applies: [system_prompt, temperature]
tools:
  read: [read_file, read_many_files, list_directory]
  write: [write_file]
  edit: [replace]
  search: [grep_search, glob]
  shell: [run_shell_command, list_background_processes, read_background_output]
  web: [web_fetch, google_web_search]
  mcp: [mcp_*, list_mcp_resources, read_mcp_resource]
  other: [write_todos, activate_skill, update_topic, get_internal_docs]
calls:
  read: [{name: read_file, arguments: {file_path: "{{ path }}"}}]
  write: [{name: write_file, arguments: {file_path: "{{ path }}", content: "{{ content }}"}}]
  edit:
    - name: replace
      arguments: {file_path: "{{ path }}", instruction: Replace the text, old_string: "{{ old }}", new_string: "{{ new }}"}
  search: [{name: grep_search, arguments: {pattern: "{{ pattern }}"}}]
  shell: [{name: run_shell_command, arguments: {command: "{{ command }}"}}]
  skill: [{name: activate_skill, arguments: {name: "{{ name }}"}}]
skills: .gemini/skills
workspace_skills: [.agents/skills, .gemini/skills]
instruction_files: [GEMINI.md]
login:
  files: [.gemini/oauth_creds.json, .gemini/google_accounts.json]
  hosts: [cloudcode-pa.googleapis.com:443, oauth2.googleapis.com:443, www.googleapis.com:443]
mcp:
  in_session: true
  names: ["mcp_{{ server }}_{{ tool }}"]
acp:
  hides_arguments: true
  notices: ["[MODE_UPDATE]"]
launch:
  args:
    - --acp
    # Without a model, a router asks the model which one to use.
    - --model={{ model }}
    - --approval-mode=default
    - --admin-policy={{ home }}/.proofmark/policy.toml
    # A workspace's server would start even with its tools denied, so only the harness's, or an unused name, are let in.
    - "{{ '--allowed-mcp-server-names=' ~ (mcp_servers | join(',') or 'proofmark-none') if not other_servers }}"
  env:
    ...gateway:
      when: "{{ gateway }}"
      GEMINI_API_KEY: "{{ key }}"
      GOOGLE_GEMINI_BASE_URL: "{{ url }}"
    GEMINI_CLI_NO_RELAUNCH: "true"
    # It loads GEMINI.md only from a trusted workspace.
    GEMINI_CLI_TRUST_WORKSPACE: "true"
    GEMINI_TELEMETRY_ENABLED: "false"
  settings_file: .gemini/settings.json
  files:
    # Administrator's rules win over every setting of the workspace.
    .proofmark/policy.toml:
      rule:
        - {when: "{{ not offers.other }}", toolName: "*", decision: deny, priority: 900}
        - {when: "{{ unscreened }}", toolName: "{{ unscreened }}", decision: allow, priority: 910, allowRedirection: true}
        - {when: "{{ screened }}", toolName: "{{ screened }}", decision: ask_user, priority: 920}
        # Commands that it thinks safe, such as `cat`, run unasked unless the rule has a pattern.
        - {when: "{{ screens.shell }}", toolName: run_shell_command, argsPattern: ".", decision: ask_user, priority: 925}
        # Leaving plan mode can switch to a mode that edits unasked. Subagents cannot start over ACP.
        - {toolName: ["{{ denied }}", enter_plan_mode, exit_plan_mode, invoke_agent], decision: deny, priority: 930}
    .gemini/settings.json:
      security:
        auth: {selectedType: "{{ 'gemini-api-key' if gateway else 'oauth-personal' }}"}
      general: {enableAutoUpdate: false, enableAutoUpdateNotification: false, maxAttempts: 2}
      privacy: {usageStatisticsEnabled: false}
      model: {skipNextSpeakerCheck: true, disableLoopDetection: true}
      tools: {disableLLMCorrection: true, shell: {enableInteractiveShell: false}}
      modelConfigs:
        when: "{{ temperature is not none }}"
        customOverrides:
          - match: {model: "{{ model }}"}
            modelConfig: {generateContentConfig: {temperature: "{{ temperature }}"}}
    # Its own variable would replace the system prompt; this file is added to it.
    .gemini/GEMINI.md: "{{ system_prompt }}"
