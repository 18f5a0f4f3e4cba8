//! Codex's app-server, which is also what the Codex SDK speaks.

mod client;
mod items;
mod subagents;

pub(super) use client::Codex;
