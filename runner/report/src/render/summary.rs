//! `summary.json`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use proofmark_evidence::payload::{RecordedUse, Scores};
use proofmark_evidence::{
    Digest, Labels, Origin, Provenance, Shard, Source, Status, StoredTrial, Totals, Trials, Usage,
};
use serde::ser::SerializeSeq;
use serde::{Serialize, Serializer};

use super::figures::CostBasis;
use crate::gate::{Experiment, Gate, SUMMARY_FORMAT};
use crate::run_report::RunReport;
use crate::stats::Statistics;

#[derive(Serialize)]
struct Summary<'a> {
    format: u32,
    #[serde(flatten)]
    origin: Origin,
    command: &'a str,
    started: &'a str,
    /// Null where the release that made the run took none.
    provenance: Option<ProvenanceSummary<'a>>,
    labels: &'a Labels,
    selection: SelectionSummary<'a>,
    planned: u64,
    totals: Totals,
    warnings: &'a [String],
    cost_basis: CostBasis,
    statistics: &'a [Statistics],
    gate: Option<&'a Gate>,
    experiment: Option<&'a Experiment>,
    #[serde(serialize_with = "one_by_one")]
    trials: &'a Trials,
}

#[derive(Serialize)]
struct ProvenanceSummary<'a> {
    #[serde(flatten)]
    stored: &'a Provenance,
    revisions: BTreeMap<String, String>,
}

/// What a gate needs of a run's selection, to tell a case that was left out from one that is gone.
#[derive(Serialize)]
struct SelectionSummary<'a> {
    harnesses: &'a [String],
    runtimes: &'a [String],
    models: &'a [String],
    variants: &'a [String],
    filters: &'a [String],
    tags: &'a [String],
    shard: Option<Shard>,
    only: Option<&'a BTreeSet<String>>,
    left_out: &'a BTreeMap<String, Vec<String>>,
}

fn one_by_one<S: Serializer>(trials: &Trials, serializer: S) -> Result<S::Ok, S::Error> {
    let mut list = serializer.serialize_seq(Some(trials.len()))?;
    trials.each().try_for_each(|trial| list.serialize_element(&TrialSummary::from(&*trial)))?;
    list.end()
}

#[derive(Serialize)]
struct TrialSummary<'a> {
    id: &'a str,
    suite: &'a str,
    case: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    row_key: Option<Digest>,
    tags: &'a [String],
    variant: Option<&'a str>,
    harness: &'a str,
    runtime: &'a str,
    requested_runtime: &'a str,
    runtime_version: Option<&'a str>,
    model: &'a str,
    requested_model: &'a str,
    repeat: u32,
    attempt: u32,
    status: Status,
    violated: bool,
    reason: Option<&'a str>,
    output: &'a str,
    scores: &'a Scores,
    usage: Usage,
    usage_source: Option<Source>,
    judge_usage: Option<Usage>,
    user_usage: Option<&'a Usage>,
    opening: Option<Digest>,
    translated: Option<&'a str>,
    model_requests: u64,
    tool_calls: u64,
    duration_ms: u64,
    agent_ms: Option<u64>,
    reused_from: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    replayed_from: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    recorded: Option<&'a RecordedUse>,
    warnings: &'a [String],
}

impl<'a> From<&'a StoredTrial> for TrialSummary<'a> {
    fn from(
        StoredTrial { id, start, end, warnings, requested_runtime, violated, .. }: &'a StoredTrial,
    ) -> Self {
        Self {
            id,
            suite: &start.suite,
            case: &start.case,
            row_key: start.row_key,
            tags: &start.tags,
            variant: start.variant.as_deref(),
            harness: &start.harness,
            runtime: &start.runtime,
            requested_runtime: requested_runtime.as_deref().unwrap_or(&start.runtime),
            runtime_version: end.runtime_version.as_deref(),
            model: &end.model,
            requested_model: &start.model,
            repeat: start.repeat,
            attempt: end.attempt,
            status: end.status,
            violated: *violated,
            reason: end.reason.as_deref(),
            output: &end.output,
            scores: &end.scores,
            usage: end.usage,
            usage_source: end.usage_source,
            judge_usage: end.judge_usage,
            user_usage: end.user_usage.as_deref(),
            opening: end.opening,
            translated: end.translated.as_deref(),
            model_requests: end.model_requests,
            tool_calls: end.tool_calls,
            duration_ms: end.duration_ms,
            agent_ms: end.agent_ms,
            reused_from: start.reused_from.as_deref(),
            replayed_from: start.replayed_from.as_deref(),
            recorded: end.recorded.as_deref(),
            warnings,
        }
    }
}

/// Writes a run's summary, one trial at a time.
pub fn write(
    report @ RunReport { run, gate, experiment, .. }: &RunReport,
    file: &mut dyn Write,
) -> io::Result<()> {
    let chosen = &run.manifest.selection;
    let summary = Summary {
        format: SUMMARY_FORMAT,
        origin: run.origin(),
        command: &run.command,
        started: &run.started,
        provenance: (run.provenance.as_ref())
            .map(|stored| ProvenanceSummary { stored, revisions: run.revisions() }),
        labels: &run.manifest.labels,
        selection: SelectionSummary {
            harnesses: &chosen.harnesses,
            runtimes: &chosen.runtimes,
            models: &chosen.models,
            variants: &chosen.variants,
            filters: &chosen.filters,
            tags: &chosen.tags,
            shard: chosen.shard,
            only: chosen.only.as_ref(),
            left_out: &run.left_out,
        },
        planned: run.planned,
        totals: run.totals,
        warnings: &run.warnings,
        cost_basis: CostBasis::of(run),
        statistics: report.statistics(),
        gate: gate.as_ref(),
        experiment: experiment.as_ref(),
        trials: &run.trials,
    };
    serde_json::to_writer_pretty(&mut *file, &summary)?;
    file.write_all(b"\n")
}
