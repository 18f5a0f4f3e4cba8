//! Runs a plan: schedules its trials, gives each a workspace, and judges it.
//!
//! The engine lives inside other people's programs, so it sets no process-wide state.

pub mod doctor;
mod fallbacks;
mod fingerprint;
mod merge;
mod models;
mod probes;
mod regrade;
mod replay;
mod resume;
mod rounds;
mod run;
mod sandboxes;
mod schedule;
mod services;
mod trial;
mod workspace;

pub use merge::merge;
pub use probes::ProbeFiles;
pub use regrade::regrade;
pub use replay::Recordings;
pub use resume::Interrupted;
pub use rounds::{NextRound, Round};
pub use run::{Outcome, Progress, RunKind, RunOptions, run};
pub use trial::{Ask, Feed, Said};
