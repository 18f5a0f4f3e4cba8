title: Claude Agent over ACP
package: {npm: "@agentclientprotocol/claude-agent-acp", version: "0.101.0"}
program: claude-agent-acp
node: 22
wires: [anthropic]
