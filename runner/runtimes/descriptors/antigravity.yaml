title: Antigravity
protocol: antigravity-stream-json
unverified: true
install_hint: install it from https://antigravity.google/docs/cli/install
program: agy
wires: [gemini]
capabilities: [resume, interrupt, images]
# No controls: it cannot ask for approval, and its deny rules have not been seen to hold.
tools:
  read: [view_file, list_dir]
  write: [write_to_file]
  edit: [replace_file_content, multi_replace_file_content]
  search: [grep_search, find_by_name]
  shell: [run_command, send_command_input]
  web: [read_url_content, search_web]
  mcp: [call_mcp_tool]
  subagent: [invoke_subagent]
instruction_files: [AGENTS.md, GEMINI.md]
login:
  files: [.gemini/antigravity-cli/antigravity-oauth-token]
  hosts:
    - cloudcode-pa.googleapis.com:443
    - daily-cloudcode-pa.googleapis.com:443
    - oauth2.googleapis.com:443
    - www.googleapis.com:443
launch:
  args:
    - --input-format=stream-json
    - --output-format=stream-json
    - --model={{ model }}
    # Otherwise it denies whatever it would have asked about.
    - --dangerously-skip-permissions
    # The trial's own timeout governs; the default is five minutes.
    - --print-timeout=24h
    - "{{ '--conversation=' ~ resume if resume }}"
  env:
    ...gateway:
      when: "{{ gateway }}"
      GEMINI_API_KEY: "{{ key }}"
      GOOGLE_GEMINI_BASE_URL: "{{ url }}"
    AGY_CLI_DISABLE_AUTO_UPDATE: "true"
  settings_file: .gemini/antigravity-cli/settings.json
  files:
    .gemini/antigravity-cli/settings.json:
      modelProvider: "{{ 'gemini' if gateway }}"
