like: framework
title: Pydantic AI
vendor: pydanticai
bridge: pydanticai_bridge.py
package:
  pypi: "pydantic-ai-slim[openai,logfire,dbos,prefect]"
  version: "2.82.0"
  with: [openai==3.76.1, logfire==6.2.0, dbos==3.9.0, prefect==3.9.8]
launch:
  scripts: [bridge.py, pydanticai_extras.py]
