version: 1
name: core
description: As coding, with only the tools that read, write, edit and run commands.
inherits: coding
agents:
  - id: coder
    tools: [read, write, edit, bash]
