like: framework
title: Deep Agents
bridge: deepagents_bridge.py
package:
  pypi: deepagents
  version: "0.7.32"
  with:
    - langchain==1.7.1
    - langchain-openai==1.8.11
    - langgraph==1.3.6
    - langgraph-checkpoint-sqlite==3.1.2
    - aiosqlite==0.22.1
    - openai==3.76.1
tools: {subagent: [task]}
