title: Codex over ACP
package: {npm: "@agentclientprotocol/codex-acp", version: "2.13.0"}
program: codex-acp
node: 22
wires: [responses]
