//! The first test tier: the real binary, on `builtin` and on the agents in `fixtures/agents`.
//! It needs no key, no network and no installed runtime.

#[path = "../support/mod.rs"]
mod support;

mod checks;
mod commands;
mod driving;
mod evidence;
mod false_passes;
mod gate;
mod gateway;
mod github;
mod html;
mod load;
mod mcp;
mod merging;
mod packaging;
mod policy;
mod reading;
mod reports;
mod resuming;
mod sessions;
mod specs;
mod workspaces;
