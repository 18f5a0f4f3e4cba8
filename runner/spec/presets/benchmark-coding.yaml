version: 1
name: benchmark-coding
description: As coding, for runs that nobody attends. Nothing needs approval.
inherits: coding
execution_policy:
  approval_profile: none
agents:
  - id: coder
    tools: [read, write, edit, search, bash, todo_read, todo_write]
    system_prompt: >-
      Nobody can answer questions during this task, so decide for yourself. Look through the
      workspace before you conclude that something is missing, always attempt a fix, and run
      whatever shows that it works.
