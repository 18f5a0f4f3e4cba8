like: framework
title: Pydantic AI
bridge: pydanticai_bridge.py
package: {pypi: "pydantic-ai-slim[openai]", version: "2.82.0", with: [openai==3.76.1]}
