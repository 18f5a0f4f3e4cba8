//! `summary.json`.

use std::io::{self, Write};

use proofmark_evidence::{Source, Status, StoredTrial, Totals, Usage};
use serde::{Serialize, Serializer};

use crate::RunReport;
use crate::gate::{Gate, Origin, Selection};
use crate::statistics::{self, Statistics};

/// The version of this file's own format.
pub(crate) const FORMAT: u32 = 1;

#[derive(Serialize)]
struct Summary<'a> {
    format: u32,
    #[serde(flatten)]
    origin: Origin,
    command: &'a str,
    started: &'a str,
    selection: Selection,
    planned: u64,
    totals: Totals,
    statistics: Vec<Statistics>,
    gate: Option<&'a Gate>,
    #[serde(serialize_with = "one_by_one")]
    trials: &'a [StoredTrial],
}

fn one_by_one<S: Serializer>(trials: &[StoredTrial], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(trials.iter().map(TrialSummary::from))
}

#[derive(Serialize)]
struct TrialSummary<'a> {
    id: &'a str,
    suite: &'a str,
    case: &'a str,
    tags: &'a [String],
    harness: &'a str,
    runtime: &'a str,
    requested_runtime: &'a str,
    runtime_version: Option<&'a str>,
    model: &'a str,
    requested_model: &'a str,
    repeat: u32,
    attempt: u32,
    status: Status,
    reason: Option<&'a str>,
    output: &'a str,
    usage: Usage,
    usage_source: Option<Source>,
    judge_usage: Option<Usage>,
    model_requests: u64,
    tool_calls: u64,
    duration_ms: u64,
    warnings: &'a [String],
}

impl<'a> From<&'a StoredTrial> for TrialSummary<'a> {
    fn from(
        StoredTrial { id, start, end, warnings, requested_runtime, .. }: &'a StoredTrial,
    ) -> Self {
        Self {
            id,
            suite: &start.suite,
            case: &start.case,
            tags: &start.tags,
            harness: &start.harness,
            runtime: &start.runtime,
            requested_runtime: requested_runtime.as_deref().unwrap_or(&start.runtime),
            runtime_version: end.runtime_version.as_deref(),
            model: &end.model,
            requested_model: &start.model,
            repeat: start.repeat,
            attempt: end.attempt,
            status: end.status,
            reason: end.reason.as_deref(),
            output: &end.output,
            usage: end.usage,
            usage_source: end.usage_source,
            judge_usage: end.judge_usage,
            model_requests: end.model_requests,
            tool_calls: end.tool_calls,
            duration_ms: end.duration_ms,
            warnings,
        }
    }
}

pub fn write(RunReport { run, gate }: &RunReport, file: &mut dyn Write) -> io::Result<()> {
    let summary = Summary {
        format: FORMAT,
        origin: Origin::of(run),
        command: &run.command,
        started: &run.started,
        selection: Selection::of(run),
        planned: run.planned,
        totals: run.totals,
        statistics: statistics::of(run),
        gate: gate.as_ref(),
        trials: &run.trials,
    };
    serde_json::to_writer_pretty(&mut *file, &summary)?;
    file.write_all(b"\n")
}
