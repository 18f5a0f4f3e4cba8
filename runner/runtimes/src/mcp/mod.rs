//! A harness's MCP servers.

#[derive(Default)]
pub struct Servers;
