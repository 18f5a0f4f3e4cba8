//! What the grader does to a workspace before a check looks at it.

mod caches;
mod copy;
mod hidden;
mod starting;

pub use caches::is_cache;
pub(crate) use caches::remove_caches;
pub(crate) use copy::copy_for_check;
pub(crate) use hidden::reveal;
pub(crate) use starting::{StartingFiles, StartingTest};
