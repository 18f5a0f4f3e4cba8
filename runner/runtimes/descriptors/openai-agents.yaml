like: framework
title: OpenAI Agents SDK
bridge: openai_agents_bridge.py
package: {pypi: openai-agents, version: "0.28.0", with: [openai==3.76.1]}
