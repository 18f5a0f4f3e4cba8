title: Qwen Code
package: {npm: "@qwen-code/qwen-code", version: "0.24.4"}
program: qwen
node: 22
wires: [chat]
