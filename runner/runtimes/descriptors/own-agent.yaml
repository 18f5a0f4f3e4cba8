# A framework's runtime, when it loads an agent of the user's.
like: command
protocol: acp
capabilities: [interrupt, detach]
launch:
  scripts: [bridge.py, own_agent.py]
  args: ["{{ home }}/.proofmark/own_agent.py", "{{ runtime }}", "{{ agent }}"]
  env:
    PYTHONDONTWRITEBYTECODE: "1"
  session:
    _meta:
      proofmark: >-
        {{ {'wire': wire, 'baseUrl': base_url, 'apiKey': key, 'model': model, 'systemPrompt': none,
        'temperature': none, 'reasoning': none, 'stateDir': home ~ '/.proofmark/state', 'tools': [],
        'extras': {} } }}
