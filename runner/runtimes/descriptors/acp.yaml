title: Any ACP command
generic: true
install_hint: name its command in a suite's `config.command`
wires: [chat, anthropic, responses, gemini]
# Each is tried only if the agent's handshake offers it.
capabilities: [resume, fork, interrupt, configure, history, images, detach]
mcp:
  in_session: true
  names: ["mcp__{{ server }}__{{ tool }}", "mcp_{{ server }}_{{ tool }}", "{{ server }}__{{ tool }}", "{{ server }}_{{ tool }}"]
acp:
  child_sessions: true
  cumulative_usage: true
launch:
  env:
    OPENAI_BASE_URL: "{{ url }}/v1"
    OPENAI_API_KEY: "{{ key }}"
    OPENAI_MODEL: "{{ model }}"
    ANTHROPIC_BASE_URL: "{{ url }}"
    ANTHROPIC_API_KEY: "{{ key }}"
    ANTHROPIC_MODEL: "{{ model }}"
    GOOGLE_GEMINI_BASE_URL: "{{ url }}"
    GEMINI_API_KEY: "{{ key }}"
    GEMINI_MODEL: "{{ model }}"
    DEEPSEEK_BASE_URL: "{{ url }}"
    DEEPSEEK_API_KEY: "{{ key }}"
    PROOFMARK_MODEL: "{{ model }}"
    PROOFMARK_SYSTEM_PROMPT_FILE: "{{ system_prompt_file }}"
