version: 1
name: permissive
description: Read, write, shell and network, with no approvals.
execution_policy:
  approval_profile: none
  allow_read: true
  allow_write: true
  allow_shell: true
  allow_network: true
