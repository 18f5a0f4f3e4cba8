//! A harness's MCP servers. Proofmark alone connects to them, and rules on every call.
//!
//! [`Servers`] starts and stops a trial's connections. Their allowed tools are the [`ServedTools`],
//! which `builtin` and the bridges borrow. Other agents reach the same tools through an endpoint.

mod connection;
mod endpoint;
mod served;
mod servers;
mod tool;

pub(crate) use served::ServedTools;
pub(crate) use servers::Servers;
pub(crate) use tool::text_of;
