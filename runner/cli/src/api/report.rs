//! What came of a run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use proofmark_evidence::{StoredTrial, last_answer};
use proofmark_report::RunReport;
use proofmark_report::render::figures;

use super::execute::Finished;
use crate::exit::{Exit, Stop};

/// A run's results, read back from its evidence.
#[derive(Debug, Clone)]
#[must_use]
#[non_exhaustive]
pub struct Report {
    /// The run's id.
    pub id: String,
    /// The run's directory.
    pub evidence: PathBuf,
    /// The last attempt of each, in the order of the plan, and then of any added rounds.
    pub trials: Vec<Trial>,
    /// The gate's judgement, for a run with a baseline or a rate to keep.
    pub gate: Option<Gate>,
    /// It was cancelled, and has no seal.
    pub interrupted: bool,
    /// What the trials' [`Usage`] stands for.
    pub cost_basis: CostBasis,
    /// What is doubtful in the specs.
    pub warnings: Vec<String>,
    passed: bool,
}

/// What a run's tokens and cost stand for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum CostBasis {
    /// This run spent them.
    Spent,
    /// An earlier run did. This one replays it, and spent nothing.
    Recorded,
}

/// Whether a run is worse than its baseline, or than the rates that it must keep.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Gate {
    /// The answer.
    pub verdict: GateVerdict,
    /// Why the run cannot be judged as a whole.
    pub obstacles: Vec<String>,
    /// Why it fails.
    pub failures: Vec<String>,
    /// Each drop that cannot be judged, and what a reader of a green gate should still know.
    pub notes: Vec<String>,
    /// The ids of the trials whose cases fail against the baseline.
    pub worse_trials: Vec<String>,
}

/// A gate's answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum GateVerdict {
    /// Nothing is worse.
    Pass,
    /// A sampled setup dropped, and the test cannot tell whether that is noise. It does not pass.
    Inconclusive,
    /// Something is worse.
    Fail,
    /// Too much broke, or did not run, to tell.
    NotJudged,
}

/// One case on one harness, runtime and model.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Trial {
    /// The same from run to run.
    pub id: String,
    /// Its case's id.
    pub case: String,
    /// Its variant, in a suite that has some.
    pub variant: Option<String>,
    /// What its checks scored, by name.
    pub scores: BTreeMap<String, f64>,
    /// The runtime that really ran.
    pub runtime: String,
    /// The model that really ran.
    pub model: String,
    /// How it ended.
    pub status: Status,
    /// Why it did not pass.
    pub reason: Option<String>,
    /// The whole answer to one prompt; in a suite, its first 4 KiB.
    pub output: String,
    /// Of its agents together. In a replay it is [as recorded](Report::cost_basis).
    pub usage: Usage,
    /// For one that was carried over: the run in which its agent did the work.
    pub reused_from: Option<String>,
    /// The first few of its `warning` events.
    pub warnings: Vec<String>,
}

/// How a trial ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// The turn completed and every check held.
    Pass,
    /// A check failed, or the policy was violated.
    Fail,
    /// The agent ran out of time or of its budget.
    Timeout,
    /// Not judged: something other than the agent broke.
    Error,
    /// The runtime is missing or cannot honour the harness.
    Unsupported,
    /// Interrupted, or never started.
    Cancelled,
}

/// `None` is unknown, which is not zero.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Usage {
    /// With cached tokens.
    pub input_tokens: Option<u64>,
    /// With reasoning tokens.
    pub output_tokens: Option<u64>,
    /// By the suite's prices, or else by list prices.
    pub cost_usd: Option<f64>,
}

impl Usage {
    pub(super) fn of(
        proofmark_evidence::Usage { input_tokens, output_tokens, cost_usd, .. }: proofmark_evidence::Usage,
    ) -> Self {
        Self { input_tokens, output_tokens, cost_usd }
    }
}

impl Report {
    /// Whether the command would have exited 0.
    pub fn passed(&self) -> bool {
        self.passed
    }

    pub(crate) fn of(finished: Finished, warnings: Vec<String>) -> Result<Self, Stop> {
        let passed = finished.exit() == Exit::Success;
        let Finished { directory, report: RunReport { run, gate, .. }, interrupted, .. } = finished;
        let cost_basis = match figures::CostBasis::of(&run) {
            figures::CostBasis::Spent => CostBasis::Spent,
            figures::CostBasis::Recorded => CostBasis::Recorded,
        };
        let mut trials: Vec<Trial> =
            run.trials.each().map(|it| Trial::of(it.into_owned())).collect();
        if run.manifest.prompt.is_some()
            && let Some(only) = trials.first_mut()
        {
            only.output = last_answer(&directory, &only.id)?;
        }
        let (evidence, gate) = (directory.path().to_owned(), gate.map(Gate::of));
        Ok(Self { id: run.id, evidence, trials, gate, interrupted, cost_basis, warnings, passed })
    }
}

impl Gate {
    fn of(gate: proofmark_report::gate::Gate) -> Self {
        use proofmark_report::gate::GateVerdict as Judged;
        let verdict = match gate.verdict {
            Judged::Pass => GateVerdict::Pass,
            Judged::Inconclusive => GateVerdict::Inconclusive,
            Judged::Fail => GateVerdict::Fail,
            Judged::NotJudged => GateVerdict::NotJudged,
        };
        let changes = gate.comparison.into_iter().flat_map(|comparison| comparison.changes);
        let worse_trials =
            changes.filter(|case| case.fails_gate).flat_map(|case| case.trials).collect();
        Self {
            verdict,
            obstacles: gate.obstacles,
            failures: gate.failures,
            notes: gate.notes,
            worse_trials,
        }
    }
}

impl Trial {
    fn of(StoredTrial { id, start, end, warnings, .. }: StoredTrial) -> Self {
        let (status, usage) = (Status::of(end.status), Usage::of(end.usage));
        Self {
            id,
            case: start.case,
            variant: start.variant,
            scores: end.scores,
            runtime: start.runtime,
            model: end.model,
            status,
            reason: end.reason,
            output: end.output,
            usage,
            reused_from: start.reused_from,
            warnings,
        }
    }
}

impl Status {
    pub(crate) fn of(status: proofmark_evidence::Status) -> Self {
        use proofmark_evidence::Status as Stored;
        match status {
            Stored::Pass => Self::Pass,
            Stored::Fail => Self::Fail,
            Stored::Timeout => Self::Timeout,
            Stored::Error => Self::Error,
            Stored::Unsupported => Self::Unsupported,
            Stored::Cancelled => Self::Cancelled,
        }
    }
}
