title: Proofmark's own loop
protocol: builtin
wires: [chat, anthropic, gemini, responses]
capabilities: [resume, steer, fork, interrupt, compact, configure, history, permissions, images, detach]
controls:
  removes: [read, write, edit, search, shell, web, mcp, subagent, other]
  asks: [read, write, edit, search, shell]
  applies: [system_prompt, temperature, reasoning]
tools: {read: [read], write: [write], edit: [edit], search: [search], shell: [shell]}
