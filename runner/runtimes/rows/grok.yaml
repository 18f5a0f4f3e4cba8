title: Grok Build
package:
  npm: "@xai-official/grok"
  version: "1.0.41"
  # Its launcher would unpack the binary again into every fresh home.
  prepare:
    command: ["{{ install }}/node_modules/.bin/grok", --version]
    env: {GROK_HOME: "{{ install }}/unpacked", GROK_DISABLE_AUTOUPDATER: "1"}
  executable: unpacked/bin/grok-*
program: grok
wires: [chat]
