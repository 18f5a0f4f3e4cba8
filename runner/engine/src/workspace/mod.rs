//! A trial's workspace, from its source to its diff.
//!
//! [`Sources`] copies each source once a run, and gives a case its [`Start`]. [`record_changes`] holds
//! the workspace against that once the agent is gone, and [`rebuild`] makes it again from evidence.
//! [`Spares`] hands what one trial left untouched to the next.

mod after_setup;
mod build_output;
mod compare;
mod deadline;
mod demand;
mod diff;
mod git;
mod git_objects;
mod hand_over;
mod original;
mod planted;
mod rebuild;
mod snapshot;
mod source;
mod sources;
mod spares;
mod start;
mod stored;
mod taken;
mod tampering;
mod tree;

pub(crate) use diff::{Diff, DiffRules, litter, record_changes};
pub(crate) use git::Git;
#[cfg(fuzzing)]
pub(crate) use git::{fuzz_git, fuzz_object, fuzz_submodule};
pub(crate) use git_objects::{is_object, stored_with_secrets};
pub(crate) use original::LiveStart;
pub(crate) use planted::Intent;
pub(crate) use rebuild::rebuild;
pub(crate) use source::Copy as SourceCopy;
#[cfg(fuzzing)]
pub use source::fuzz_script;
pub(crate) use sources::Sources;
pub(crate) use spares::{Spares, Stamped};
pub(crate) use start::Start;
pub use stored::StoredWorkspace;
pub(crate) use taken::without_user;
#[cfg(fuzzing)]
pub(crate) use tampering::fuzz_configuration;
pub(crate) use tree::set_modified;
