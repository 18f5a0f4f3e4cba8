title: Cursor CLI
unverified: true
install_hint: install it from https://cursor.com/docs/cli/installation
program: cursor-agent
# It speaks only to Cursor's own service, so it cannot use the gateway.
wires: []
capabilities: [resume, interrupt, images]
# No controls: it reads and edits unasked, and a workspace's `.cursor/cli.json` can allow commands.
instruction_files: [AGENTS.md, CLAUDE.md]
login:
  files: [.config/cursor/auth.json]
  variables: [CURSOR_API_KEY, CURSOR_AUTH_TOKEN]
  hosts: ["*.cursor.sh:443"]
acp:
  late_arguments: true
launch:
  args: [--trust, --model, "{{ model }}", acp]
  settings_file: .cursor/cli-config.json
  env:
    CURSOR_CONFIG_DIR: "{{ home }}/.cursor"
  files:
    .cursor/cli-config.json:
      version: 1
      approvalMode: allowlist
