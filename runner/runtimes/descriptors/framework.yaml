# What the five framework bridges share. They borrow the tools of `builtin`.
like: builtin
protocol: acp
program: python3
wires: [chat, responses]
capabilities: [resume, fork, interrupt, configure, history, permissions, images, detach]
launch:
  scripts: [bridge.py]
  env:
    PYTHONDONTWRITEBYTECODE: "1"
  session:
    _meta:
      proofmark: >-
        {{ {'wire': wire, 'baseUrl': base_url, 'apiKey': key, 'model': model,
        'systemPrompt': system_prompt, 'temperature': temperature, 'reasoning': reasoning,
        'stateDir': home ~ '/.proofmark/state', 'tools': lent_tools, 'manifest': manifest,
        'vars': vars, 'extras': extras or {} } }}
