//! What the grader does to a workspace before a check looks at it.

mod additions;
mod caches;
mod copy;
mod hidden;
mod inner_commands;
mod installs;
mod runners;
mod scripts;
mod starting;
mod test_edits;

pub use caches::is_cache;
pub(crate) use caches::remove_caches;
pub(crate) use copy::WorkspaceCopy;
pub(crate) use hidden::reveal;
#[cfg(fuzzing)]
pub use inner_commands::fuzz_script;
pub use starting::Listings;
pub(crate) use starting::StartingFiles;
pub(crate) use test_edits::TestEdits;
pub use test_edits::is_test;
#[cfg(fuzzing)]
pub(crate) use {additions::fuzz_settings, installs::fuzz_package};
