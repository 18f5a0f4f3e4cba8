//! A harness's MCP servers. Proofmark alone connects to them, and rules on every call.
//!
//! [`Servers`] starts and stops a trial's connections. Their allowed tools are the [`ServedTools`],
//! which `builtin` and the bridges borrow. Other agents reach the same tools through an endpoint,
//! at its [`Address`]. A server that breaks ends the trial as an error, whatever the agent makes of it.

mod child;
mod client;
mod connection;
mod endpoint;
mod handler;
mod outage;
mod relay;
mod relisting;
mod served;
mod servers;
mod sse;
mod tool;

pub(crate) use endpoint::Address;
pub(crate) use served::ServedTools;
pub(crate) use servers::Servers;
pub(crate) use tool::text_of;
