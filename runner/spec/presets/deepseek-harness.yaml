version: 1
name: deepseek-harness
description: DeepSeek Harness, free to work inside its workspace.
inherits: permissive
runtime:
  backend: deepseek-harness
  config:
    deepseek_harness:
      env:
        DSH_PERMISSION_MODE: workspace-write
