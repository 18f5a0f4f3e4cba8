//! Applies a suite's checks to a stored run, without running an agent.
//!
//! `stored` reads the facts of a trial out of its events. `trial` hands them to the same grader and
//! the same decision as a live trial, and `run` does that for each trial of a run.

mod blobs;
mod container;
mod parallel;
mod run;
mod setup;
mod stored;
mod trial;

pub(crate) use parallel::each_in_parallel;
pub use run::regrade;
pub(crate) use trial::{Regrader, Target};
