title: DeepSeek Harness
protocol: deepseek-json-rpc
vendor: deepseek_harness
package:
  pypi: deepseek-harness-runtime-bin
  version: "0.2.1rc2"
  executable: lib/python*/site-packages/deepseek_harness_runtime/runtime/deepseek-harness-sdk-runtime-*64
program: dsh
platforms: [linux-x86_64, linux-aarch64, macos-x86_64, macos-aarch64]
wires: [anthropic, chat]
scripted_model: deepseek-v4-flash
capabilities: [resume, images, detach]
controls:
  removes: [read, write, edit, search, shell, web, mcp, subagent, other]
  # Its sandbox leaves the network open.
  shell_sandbox: [allow_write]
  applies: [system_prompt, temperature, reasoning]
tools:
  read: [read, read_image]
  write: [write]
  edit: [edit]
  search: [grep, glob]
  shell: [bash]
  web: [web_fetch, web_search]
  subagent: [subagent, subagent_fork, workflow, list_agents, send_message, interrupt_agent]
  other: [todo_write, skill, create_goal, get_goal, update_goal, exit_plan_mode, working_directory]
calls:
  read: [{name: read, arguments: {file_path: "{{ path }}"}}]
  write: [{name: write, arguments: {file_path: "{{ path }}", content: "{{ content }}"}}]
  edit: [{name: edit, arguments: {file_path: "{{ path }}", old_string: "{{ old }}", new_string: "{{ new }}"}}]
  search: [{name: grep, arguments: {pattern: "{{ pattern }}"}}]
  shell: [{name: bash, arguments: {command: "{{ command }}", description: Run a command}}]
mcp:
  names: ["mcp__{{ server }}__{{ tool }}"]
  connects_in_background: true
reads_before_changing: true
whole_messages: true
instruction_files: [AGENTS.md, CLAUDE.md]
actions:
  subagent: [{name: subagent, arguments: {description: Scripted task, prompt: "{{ prompt }}"}}]
launch:
  scripts: [deepseek_policy.mjs]
  args:
    - --profile={{ 'acp' if deepseek.profile == 'acp' else 'sdk' }}
    # A later patch wins, so the harness's policy comes last.
    - --patch={{ home }}/.proofmark/defaults.json
    - "{{ '--patch=' ~ deepseek.cordis if deepseek.cordis }}"
    - --patch={{ home }}/.proofmark/policy.json
  env:
    DSH_HOME: "{{ home }}/.dsh"
    DEEPSEEK_BASE_URL: "{{ url }}"
    DEEPSEEK_API_KEY: "{{ key }}"
    DSH_TELEMETRY_DISABLED: "1"
    DSH_TELEMETRY_MODE: DISABLED
    # The narrower of the policy's mode and the user's. Its sandbox cannot start inside
    # bubblewrap, which keeps writes to the workspace in its place.
    DSH_PERMISSION_MODE: &mode >-
      {{ deepseek.env.DSH_PERMISSION_MODE
      if deepseek.env.DSH_PERMISSION_MODE | default('workspace-write') not in ['workspace-write', 'danger-full-access']
      else 'danger-full-access' if sandboxed
      else 'read-only' if not policy.write
      else 'workspace-write' if confines or deepseek.env.DSH_PERMISSION_MODE == 'workspace-write'
      else 'danger-full-access' }}
  session:
    provider: &provider "{{ 'deepseek-official' if wire == 'anthropic' else 'proofmark' }}"
    model: "{{ model }}"
  files:
    .proofmark/defaults.json:
      # These two add the session's log and the list of plugins to each request.
      - {id: session-log-deepseek, disabled: true}
      - {id: plugin-package-inventory-deepseek, disabled: true}
      - id: llm-deepseek
        config:
          retryPolicy: &retries {mode: normal, maxRetries: 1}
          # It would drop an image in silence for a model that it does not know to take one.
          ...images:
            when: "{{ model != 'deepseek-flash' }}"
            models: [{id: "{{ model }}", inputModalities: [text, image]}]
          # Its default, 256000, is meant for DeepSeek's own models.
          maxTokens: "{{ 16000 if provider and provider != 'deepseek' }}"
      - when: "{{ wire == 'chat' }}"
        id: llm-pi-ai
        config:
          providers:
            proofmark:
              api: openai-completions
              baseURL: "{{ base_url }}"
              apiKeyEnv: DEEPSEEK_API_KEY
              retryPolicy: *retries
              models:
                - id: "{{ model }}"
                  contextWindow: 128000
                  maxTokens: "{{ deepseek.max_tokens or 16000 }}"
                  input: [text, image]
                  reasoningEfforts: "{{ {reasoning: reasoning} if reasoning }}"
    .proofmark/policy.json:
      - when: "{{ deepseek.session_root }}"
        id: session-persistence-jsonl
        config:
          root: "{{ home }}/{{ deepseek.session_root | replace('..', '_') }}"
      - id: sandbox-policy
        config: {mode: *mode, workspaceRoot: "{{ workspace }}"}
      # With full access it would otherwise reject every ask without passing it on.
      - {id: approval, config: {policy: ask}}
      - id: permission
        config:
          presets:
            read-only: {sandbox: read-only, approval: ask}
            workspace-write: {sandbox: workspace-write, approval: ask}
            danger-full-access: {sandbox: danger-full-access, approval: ask}
      # One runs the model's code, and the other moves what a relative path means, both past the policy.
      - {when: "{{ confines or screened or denied }}", id: tool-workflow, disabled: true}
      - {when: "{{ confines or screened }}", id: tool-working-directory, disabled: true}
      - insert:
          - id: proofmark
            name: "{{ home }}/.proofmark/deepseek_policy.mjs"
            config:
              mode: *mode
              offered: ["{{ offered }}"]
              denied: ["{{ denied }}"]
              screened: ["{{ screened }}"]
              offers: "{{ offers }}"
              screens: "{{ screens }}"
              asks: "{{ deepseek.profile == 'acp' }}"
              prompt: "{{ system_prompt }}"
              request:
                maxTokens: "{{ deepseek.max_tokens }}"
                temperature: "{{ temperature }}"
                reasoningEffort: "{{ reasoning }}"
          # Over ACP, the session names them.
          - each: "{{ mcp_servers | dictsort if deepseek.profile != 'acp' }}"
            id: "proofmark-mcp-{{ entry[0] }}"
            name: "@deepseek-ai/dsh-mcp-client"
            config:
              transport: streamable-http
              serverName: "{{ entry[0] }}"
              url: "{{ entry[1] }}"
              toolCallTimeoutMs: 86400000
      # The server waits for the plugin, so nothing runs if that fails to load.
      - when: "{{ deepseek.profile != 'acp' }}"
        id: sdk-jsonrpc-server
        inject: [sdkAppStartup, loader, proofmark]
      - when: "{{ deepseek.profile == 'acp' }}"
        id: acp
        inject: [acpAppStartup, proofmark]
        config: {provider: *provider, model: "{{ model }}"}
