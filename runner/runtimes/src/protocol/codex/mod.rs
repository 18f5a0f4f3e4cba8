//! Codex's app-server, which is also what the Codex SDK speaks.

mod client;
mod items;

pub(super) use client::Codex;
