//! The first test tier: the real binary, on `builtin` and on the agents in `fixtures/agents`.
//! It needs no key, no network and no installed runtime.

#[path = "../support/mod.rs"]
mod support;

mod checks;
mod commands;
mod datasets;
mod docs;
mod driving;
mod evidence;
mod fair_tasks;
mod false_passes;
mod gate;
mod gateway;
mod github;
mod judging;
mod spending;

mod fallbacks;
mod fields;
mod library;
mod library_runs;
mod load;
mod mcp;
mod merging;
mod workflows;

mod policy;
mod reading;
mod released_stores;
mod reports;
mod resuming;
mod sessions;
mod snapshots;
mod specs;
mod workspaces;
