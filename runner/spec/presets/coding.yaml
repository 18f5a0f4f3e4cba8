version: 1
name: coding
description: Read, write and shell, with no network. Writes and commands need approval.
execution_policy:
  approval_profile: balanced
  allow_read: true
  allow_write: true
  allow_shell: true
  allow_network: false
