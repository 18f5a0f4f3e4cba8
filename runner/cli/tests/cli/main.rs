//! The first test tier: the real binary, on `builtin` and on the agents in `fixtures/agents`.
//! It needs no key, no network and no installed runtime.

#[path = "../support/mod.rs"]
mod support;

mod broken_machinery;
mod checks;
mod commands;
mod confinement;
mod dataset_formats;
mod datasets;
mod derived_runs;
mod docs;
mod driving;
mod evidence;
mod fair_tasks;
mod fallbacks;
mod false_passes;
mod fields;
mod fingerprints;
mod gate;
mod gate_coverage;
mod gate_rounds;
mod gateway;
mod github;
mod judging;
mod library;
mod library_runs;
mod load;
mod mcp;
mod merging;
mod moved_projects;
mod network;
mod outputs;
mod policy;
mod protocols;
mod reading;
mod refusals;
mod regrading;
mod released_stores;
mod replaying;
mod reports;
mod resuming;
mod scratch;
mod secrets;
mod sessions;
mod setup;
mod snapshots;
mod specs;
mod spending;
mod store;
mod toolchains;
mod verdicts;
mod workflows;
mod workspace_answers;
mod workspace_repositories;
mod workspaces;
