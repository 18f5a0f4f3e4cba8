//! A trial's workspace, from its source to its diff.
//!
//! [`Sources`] reads each source once a run, and gives a case its [`Start`]. [`record_changes`] holds
//! the workspace against that once the agent is gone, and [`rebuild`] makes it again from evidence.

mod compare;
mod diff;
mod rebuild;
mod revision;
mod snapshot;
mod start;
mod tree;

pub(crate) use diff::{Diff, DiffRules, litter, record_changes};
pub(crate) use rebuild::rebuild;
pub(crate) use start::{Sources, Start};
