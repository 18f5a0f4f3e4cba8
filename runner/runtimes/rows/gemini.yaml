title: Gemini CLI
package: {npm: "@google/gemini-cli", version: "0.72.0"}
program: gemini
node: 20
wires: [gemini]
