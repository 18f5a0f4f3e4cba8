//! Agents' protocols and MCP, against their specifications.
