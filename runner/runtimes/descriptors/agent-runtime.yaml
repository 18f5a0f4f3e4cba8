like: framework
title: Clear Ideas Agent Runtime
bridge: agent_runtime_bridge.mjs
package: {npm: "@clearideas/agent-runtime", version: "0.9.0"}
takes_manifest: true
program: node
node: 22
launch:
  scripts: [bridge.mjs]
  env:
    PROOFMARK_PACKAGE_ROOT: "{{ install }}"
