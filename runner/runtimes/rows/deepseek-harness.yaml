title: DeepSeek Harness
protocol: deepseek-json-rpc
package:
  pypi: deepseek-harness-runtime-bin
  version: "0.2.1rc2"
  executable: lib/python*/site-packages/deepseek_harness_runtime/runtime/deepseek-harness-sdk-runtime-*64
program: dsh
wires: [anthropic]
