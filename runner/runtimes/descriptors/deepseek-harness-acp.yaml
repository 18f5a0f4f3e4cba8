# Chosen by `profile: acp` under runtime.config.deepseek_harness, which the launch also reads.
like: deepseek-harness
name: deepseek-harness
protocol: acp
capabilities: [resume, interrupt, permissions, images, detach]
controls:
  asks: [read, write, edit, search, shell, web, subagent, other]
acp:
  escape_arguments: [sandbox_permissions]
launch:
  session: null
