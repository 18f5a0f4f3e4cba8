//! Workflows. The engine runs each agent as a conversation of its own, in the one workspace.
//!
//! `team` has what the steps share, and `delegation` what one may ask of others. `step` runs one,
//! with the steps that it delegates, and `modes` says which run and in what order.

mod delegation;
mod modes;
mod step;
mod team;

pub(super) use team::Team;
