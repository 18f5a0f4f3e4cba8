//! Reads a run's log, and verifies it on the way.
//!
//! [`scan`](crate::scan) hands over each event and checks the chain, the blobs and the seal. Every
//! other reader is built on it: [`Run`](crate::Run) keeps one [`StoredTrial`](crate::StoredTrial)
//! for each trial, and [`History`](crate::History) has one trial's events in full.

mod command_line;
pub mod fold;
pub mod history;
mod lines;
mod receive;
pub mod run;
pub mod skim;
pub mod trials;
pub mod verify;
mod warnings;
