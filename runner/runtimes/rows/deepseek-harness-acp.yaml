like: deepseek-harness
name: deepseek-harness
protocol: acp
