like: framework
title: Google ADK
bridge: adk_bridge.py
package: {pypi: google-adk, version: "2.17.1", with: [google-genai==3.12.0, openai==3.76.1]}
wires: [gemini, chat, responses]
scripted_model: gemini-2.5-flash
