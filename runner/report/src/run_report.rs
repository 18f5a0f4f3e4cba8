//! A run together with its gate's judgement.

use std::sync::OnceLock;

use proofmark_evidence::Run;

use crate::gate::{Experiment, Gate, Results};
use crate::stats::{self, Statistics};

/// What every output of a run is made from, so that its gate is judged only once.
#[derive(Debug)]
pub struct RunReport {
    /// The run, as its log has it.
    pub run: Run,
    /// The judgement of a run that was given a baseline or a rate to keep.
    pub gate: Option<Gate>,
    /// How its variants compare. That does not decide its exit code.
    pub experiment: Option<Experiment>,
    statistics: OnceLock<Vec<Statistics>>,
}

impl RunReport {
    /// Judges the run by the terms that it stored.
    pub fn of(mut run: Run) -> Self {
        // Added rounds take a run past its plan, and no output should say "60 of 20".
        run.planned = run.planned.max(run.trials.len() as u64);
        let gate =
            run.manifest.gate.as_ref().map(|terms| Gate::judge(terms, &Results::of_run(&run)));
        Self { experiment: Experiment::of_variants(&run), run, gate, statistics: OnceLock::new() }
    }

    /// Each setup's figures, in the order of the plan.
    pub fn statistics(&self) -> &[Statistics] {
        self.statistics.get_or_init(|| stats::of(&self.run))
    }
}
