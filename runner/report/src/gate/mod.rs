//! Whether a run is worse than its baseline, or than the rates that it must keep.
//!
//! [`Gate::judge`] holds a run's [`Results`] to the terms that the run stored. With a baseline, a
//! [`Comparison`] pairs the cases and names each [`Change`]. Cases whose model is sampled fail only
//! together, by their setup's [`PairedTest`]. While that is undecided, [`due_round`] says which
//! trials a live run should add.

mod comparison;
mod differences;
mod judgement;
mod pairing;
mod results;
mod rounds;
mod significance;

pub use comparison::{CaseChange, Change, Comparison};
pub use differences::Difference;
pub use judgement::{DEFAULT_LEVEL, Gate, GateVerdict};
pub use pairing::{is_scripted, model_played_by_script};
pub(crate) use results::SUMMARY_FORMAT;
pub use results::{BadSummary, Results, Rounds};
pub use rounds::{DueRound, due_round};
pub use significance::{DEFAULT_MAX_ROUNDS, Finding, PairedTest, SampledCase, test_each};
