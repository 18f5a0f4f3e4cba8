//! Whether a run is worse than its baseline, or than the rates that it must keep.
//!
//! [`Gate::judge`] holds a run's [`Results`] to the terms that the run stored. With a baseline, a
//! [`Comparison`] pairs the cases and names each [`Change`]. Cases whose model is sampled fail only
//! together, by their setup's [`PairedTest`]. While that is undecided, [`due_round`] says which
//! trials a live run should add. An [`Experiment`] compares the setups of one run in the same way.
//! Against a [`pool()`] of runs, a single case can also fail by its own [`CaseTest`].

mod breaks;
mod comparison;
mod contrast;
mod costs;
mod differences;
mod experiment;
mod footing;
mod judgement;
mod pairing;
mod pool;
mod results;
mod rounds;
mod scores;
mod significance;

pub use breaks::CaseTest;
pub use comparison::{CaseChange, Change, Comparison};
pub use contrast::{Answer, Contrast, Measure, Quantity};
pub use costs::{CostChange, Sums};
pub use differences::Difference;
pub use experiment::{Axis, Experiment};
pub use footing::scripts_vary;
pub use judgement::{Gate, GateVerdict};
pub use pairing::{is_scripted, model_played_by_script};
pub(crate) use pairing::{partners, unversioned};
pub use pool::pool;
pub use proofmark_evidence::DEFAULT_LEVEL;
pub(crate) use results::SUMMARY_FORMAT;
pub use results::{BadSummary, Results, Rounds};
pub use rounds::{DueRound, due_round};
pub use scores::ScoreTest;
pub use significance::{DEFAULT_MAX_ROUNDS, Finding, PairedTest, SampledCase, test_each};
