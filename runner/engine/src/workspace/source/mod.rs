//! The run's own copy of a source: what is taken, what is left out, and its clean repository.

mod answers;
mod copy;
mod fix;
mod grader_data;
mod layers;
mod left_out;
mod selection;

pub(super) use copy::Copier;
pub(crate) use copy::Copy;
pub(super) use fix::FixCommit;
#[cfg(fuzzing)]
pub use grader_data::fuzz_script;
pub(super) use left_out::LeftOut;
pub(super) use selection::may_hold_keys;
