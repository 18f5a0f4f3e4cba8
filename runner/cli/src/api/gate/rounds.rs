//! Lets the gate tell the engine which rounds a run should add.

use std::sync::Arc;

use proofmark_engine::{NextRound, Round};
use proofmark_evidence::{Run, RunManifest};
use proofmark_report::gate::{DueRound, Results, due_round};

/// What the engine is to ask for more trials, if the run's terms allow any.
///
/// A replay needs nothing of its own: given the same results, its gate asks for the recorded rounds.
pub fn next_round(manifest: &RunManifest) -> Option<NextRound> {
    manifest.gate.as_ref()?.max_rounds?;
    Some(Arc::new(|run: &Run| {
        let terms = run.manifest.gate.as_ref()?;
        let DueRound { reason, repeats } = due_round(terms, Results::of_run(run))?;
        Some(Round { reason, repeats })
    }))
}
