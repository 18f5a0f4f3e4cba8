//! Each case's results from run to run.
//!
//! A [`RunRecord`] is the little that this needs of one run, and is what the store's index keeps.
//! A [`Timeline`] is made of many.

mod record;
mod timeline;

pub use record::RunRecord;
pub use timeline::{CaseHistory, CaseState, RunPoint, Timeline};
