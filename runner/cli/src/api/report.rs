//! What came of a run.

use std::path::{Path, PathBuf};

use proofmark_engine::Outcome;
use proofmark_evidence::{Run, StoredTrial};
use proofmark_report::RunReport;

use super::error::{Error, public};
use crate::exit::Exit;

/// A run's results, read back from its evidence.
#[derive(Debug, Clone)]
#[must_use]
#[non_exhaustive]
pub struct Report {
    /// The run's id.
    pub id: String,
    /// The run's directory.
    pub evidence: PathBuf,
    /// The last attempt of each, in the order of the plan.
    pub trials: Vec<Trial>,
    /// It was cancelled, and has no seal.
    pub interrupted: bool,
    /// What is doubtful in the specs.
    pub warnings: Vec<String>,
    passed: bool,
}

/// One case on one harness, runtime and model.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Trial {
    /// The same from run to run.
    pub id: String,
    /// Its case's id.
    pub case: String,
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
    /// Of its agents together.
    pub usage: Usage,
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
    /// By the suite's prices.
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

    pub(super) fn read(
        outcome: &Outcome,
        out: Option<&Path>,
        warnings: Vec<String>,
    ) -> Result<Self, Error> {
        let Outcome { run: directory, interrupted, .. } = outcome;
        let report = out
            .map_or_else(
                || Run::read(directory).and_then(RunReport::of),
                |out| proofmark_report::write_all(directory, out),
            )
            .map_err(public)?;
        let passed = Exit::of_run(&report, *interrupted, false) == Exit::Success;
        let run = report.run;
        let mut trials: Vec<Trial> = run.trials.into_iter().map(Trial::of).collect();
        if let Some(only) = trials.first_mut().filter(|_| run.options["prompt"].is_string()) {
            only.output = proofmark_evidence::last_answer(directory, &only.id).map_err(public)?;
        }
        Ok(Self {
            id: run.id,
            evidence: directory.path().to_owned(),
            trials,
            interrupted: *interrupted,
            warnings,
            passed,
        })
    }
}

impl Trial {
    fn of(StoredTrial { id, start, end, warnings, .. }: StoredTrial) -> Self {
        let (status, usage) = (Status::of(end.status), Usage::of(end.usage));
        Self {
            id,
            case: start.case,
            runtime: start.runtime,
            model: end.model,
            status,
            reason: end.reason,
            output: end.output,
            usage,
            warnings,
        }
    }
}

impl Status {
    pub(super) fn of(status: proofmark_evidence::Status) -> Self {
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
