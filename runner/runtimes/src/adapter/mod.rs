//! Runs an agent, whatever kind of runtime it is.
//!
//! The engine holds an [`Agent`], and starts sessions from it. There is one kind of session for
//! each way of running: `stdio` supervises a process and feeds its frames to a protocol, `builtin`
//! is a loop of our own, and `hosted` calls the embedding program. `with_servers` wraps any of
//! them for a harness that has MCP servers.

mod agent;
mod builtin;
mod hosted;
mod rulings;
mod stdio;
mod with_servers;

pub use agent::Agent;
