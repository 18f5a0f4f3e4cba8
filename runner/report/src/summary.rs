//! `summary.json`.

use std::io::{self, Write};

use proofmark_evidence::{Source, Status, Totals, Usage};
use serde::Serialize;

use crate::{Run, TrialRecord};

/// The version of this file's own format.
const FORMAT: u32 = 1;

#[derive(Serialize)]
struct Summary<'a> {
    format: u32,
    run: &'a str,
    started: &'a str,
    /// False for a run that was interrupted or killed.
    sealed: bool,
    /// The SHA-256 of the log's last line.
    head: String,
    planned: u64,
    totals: Totals,
    trials: Vec<Trial<'a>>,
}

#[derive(Serialize)]
struct Trial<'a> {
    id: &'a str,
    suite: &'a str,
    case: &'a str,
    harness: &'a str,
    runtime: &'a str,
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
    model_requests: u64,
    tool_calls: u64,
    duration_ms: u64,
    warnings: &'a [String],
}

impl<'a> From<&'a TrialRecord> for Trial<'a> {
    fn from(TrialRecord { id, start, end, warnings, .. }: &'a TrialRecord) -> Self {
        Self {
            id,
            suite: &start.suite,
            case: &start.case,
            harness: &start.harness,
            runtime: &start.runtime,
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
            model_requests: end.model_requests,
            tool_calls: end.tool_calls,
            duration_ms: end.duration_ms,
            warnings,
        }
    }
}

pub fn write(run: &Run, file: &mut dyn Write) -> io::Result<()> {
    let summary = Summary {
        format: FORMAT,
        run: &run.id,
        started: &run.started,
        sealed: run.is_sealed(),
        head: run.scan.head.to_string(),
        planned: run.planned,
        totals: run.totals,
        trials: run.trials.iter().map(Trial::from).collect(),
    };
    serde_json::to_writer_pretty(&mut *file, &summary)?;
    file.write_all(b"\n")
}
