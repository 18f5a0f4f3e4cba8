//! Real MCP servers, called from real runtimes.
