version: 1
name: no-tool
description: The model alone, with no tools.
flavor: no_tool
execution_policy:
  approval_profile: deny
  allow_read: false
  allow_write: false
  allow_shell: false
  allow_network: false
