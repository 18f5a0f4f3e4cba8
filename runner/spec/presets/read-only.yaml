version: 1
name: read-only
description: Reads the workspace and nothing more.
execution_policy:
  allow_read: true
  allow_write: false
  allow_shell: false
  allow_network: false
