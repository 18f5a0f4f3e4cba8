title: OpenCode
package: {npm: opencode-ai, version: "1.19.5"}
program: opencode
wires: [chat, anthropic, responses, gemini]
capabilities: [resume, fork, interrupt, compact, configure, history, permissions, images, detach]
controls:
  removes: [read, write, edit, search, shell, web, mcp, subagent, other]
  asks: [read, write, edit, search, shell, web, subagent, other]
  # Its plan mode stops the file tools, and lets the shell write.
  disproved: [allow_write]
  applies: [system_prompt, temperature]
tools:
  read: [read]
  write: [write]
  edit: [edit, apply_patch]
  search: [grep, glob]
  shell: [bash]
  web: [webfetch, websearch]
  subagent: [task]
  other: [todowrite, skill]
calls:
  read: [{name: read, arguments: {filePath: "{{ path }}"}}]
  write:
    - {name: write, arguments: {filePath: "{{ path }}", content: "{{ content }}"}}
    - &patch {name: apply_patch, arguments: {patchText: "{{ patch }}"}}
  edit:
    - {name: edit, arguments: {filePath: "{{ path }}", oldString: "{{ old }}", newString: "{{ new }}"}}
    - *patch
  search: [{name: grep, arguments: {pattern: "{{ pattern }}"}}]
  shell: [{name: bash, arguments: {command: "{{ command }}", description: Run a command}}]
  skill: [{name: skill, arguments: {name: "{{ name }}"}}]
actions:
  subagent: [{name: task, arguments: {description: Scripted task, prompt: "{{ prompt }}", subagent_type: general}}]
skills: .agents/skills
workspace_skills: [.agents/skills, .claude/skills, .opencode/skills]
instruction_files: [AGENTS.md, CLAUDE.md]
litter: [.git/opencode, .opencode/.gitignore]
login:
  files: [.local/share/opencode/auth.json]
  hosts:
    - opencode.ai:443
    - api.opencode.ai:443
    - api.anthropic.com:443
    - api.openai.com:443
    - auth.openai.com:443
    - chatgpt.com:443
    - generativelanguage.googleapis.com:443
    - api.githubcopilot.com:443
    - api.x.ai:443
mcp:
  in_session: true
  names: ["{{ server }}_{{ tool }}"]
acp:
  late_arguments: true
  hides_user_blocks: true
  failure_titles: [Invalid Tool]
  model_prefix: proofmark/
  compact_command: /compact
launch:
  args: [acp]
  # Without these it installs its plugin package in the background, in every fresh home.
  files:
    .config/opencode/node_modules/.keep: unused
    .config/opencode/package-lock.json:
      packages: {"": {dependencies: {"@opencode-ai/plugin": "*"}}}
  env:
    OPENCODE_DISABLE_AUTOUPDATE: "1"
    OPENCODE_DISABLE_MODELS_FETCH: "1"
    OPENCODE_DISABLE_LSP_DOWNLOAD: "1"
    OPENCODE_DISABLE_DEFAULT_PLUGINS: "{{ '1' if gateway }}"
    OPENCODE_DISABLE_SHARE: "1"
    # Configuration in this variable wins over the workspace's.
    OPENCODE_CONFIG_CONTENT:
      model: "{{ 'proofmark' if gateway else provider }}/{{ model }}"
      default_agent: build
      instructions: ["{{ system_prompt_file }}"]
      ...gateway:
        when: "{{ gateway }}"
        enabled_providers: [proofmark]
        provider:
          proofmark:
            npm: >-
              {{ {'chat': '@ai-sdk/openai-compatible', 'anthropic': '@ai-sdk/anthropic',
              'responses': '@ai-sdk/openai', 'gemini': '@ai-sdk/google'}[wire] }}
            options:
              baseURL: "{{ url }}/{{ 'v1beta' if wire == 'gemini' else 'v1' }}"
              apiKey: "{{ key }}"
            models: >-
              {{ models | mapped_to({'temperature': true, 'limit': {'context': 200000, 'output': 16000},
              'modalities': {'input': ['text', 'image'], 'output': ['text']} }) }}
      # Writing and editing share the permission `edit`, so where they differ the gate decides.
      permission: &permissions
        "*": "{{ 'deny' if not other_servers }}"
        ...served: "{{ mcp_tools | mapped_to('allow') }}"
        ...allowed: "{{ unscreened | mapped_to('allow') }}"
        ...asked: "{{ screened | mapped_to('ask') }}"
        ...denied: "{{ denied | mapped_to('deny') }}"
        edit: >-
          {{ 'deny' if not (offers.write or offers.edit)
          else 'ask' if screens.write or screens.edit or offers.write != offers.edit else 'allow' }}
        external_directory: "{{ 'deny' if confines else 'allow' }}"
        doom_loop: allow
      agent:
        title: {disable: true}
        build:
          temperature: "{{ temperature }}"
          permission: *permissions
  settings_file: .config/opencode/opencode.json
  after_open:
    - when: "{{ probing and offers.shell and not policy.write and not sandboxed }}"
      method: session/set_config_option
      params: {configId: mode, value: plan}
