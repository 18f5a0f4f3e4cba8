//! Runs a plan: schedules its trials, gives each a workspace, and judges it.
//!
//! The engine lives inside other people's programs, so it sets no process-wide state.

mod checks;
pub mod doctor;
mod run;
mod trial;
mod verdict;
mod workspace;

pub use run::{Outcome, Progress, RunOptions, run};
