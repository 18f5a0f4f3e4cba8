//! One run, boiled down.

use std::collections::HashMap;

use proofmark_evidence::{Digest, Labels, Run, Setup, StoredTrial, Usage};
use serde::{Deserialize, Serialize};

use crate::gate::{GateVerdict, unversioned};
use crate::render::figures::CostBasis;
use crate::run_report::RunReport;
use crate::stats::{Score, grouped};

/// What history, and the choice of a baseline, need to know of a sealed run.
#[derive(Debug, Serialize, Deserialize)]
pub struct RunRecord {
    pub id: String,
    pub command: String,
    /// RFC 3339.
    pub started: String,
    pub commit: Option<String>,
    pub dirty: Option<bool>,
    pub labels: Labels,
    pub gate: Option<GateVerdict>,
    /// For a merge, the ids of its shards.
    pub shards: Vec<String>,
    /// As [`Run::is_of_suites`].
    pub is_of_suites: bool,
    /// The newest of the earlier runs whose trials it repeats.
    pub(super) repeats: Option<String>,
    pub suites: Vec<String>,
    pub(super) setups: Vec<Setup>,
    pub(super) cases: Vec<(CaseKey, CaseRecord)>,
}

/// A suite's place, a setup's place, a case's id, and for a numbered row its content.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct CaseKey(pub usize, pub usize, pub String, pub Option<Digest>);

/// One case's trials on one setup. An index holds very many, so the keys are short.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct CaseRecord {
    #[serde(rename = "p")]
    passed: u64,
    #[serde(rename = "j")]
    judged: u64,
    /// How many of those passed and were judged in an earlier run too, and are no new samples.
    #[serde(rename = "r", default, skip_serializing_if = "Option::is_none")]
    repeated: Option<(u64, u64)>,
    /// What this run spent on it.
    #[serde(rename = "c")]
    pub cost_usd: Option<f64>,
    /// Of its judged trials together.
    #[serde(rename = "t")]
    pub duration_ms: u64,
}

impl CaseRecord {
    /// The score of its new samples, unless it has none.
    pub fn fresh(&self) -> Option<Score> {
        let (passed, judged) = self.repeated.unwrap_or_default();
        let score = Score { passed: self.passed - passed, judged: self.judged - judged };
        (score.judged > 0).then_some(score)
    }

    pub fn score(&self) -> Score {
        Score { passed: self.passed, judged: self.judged }
    }
}

impl RunRecord {
    /// Changes whenever the fields or their meaning do, so that an index is made anew.
    pub const VERSION: u32 = 2;

    /// The record of a run that has been verified.
    pub fn of(RunReport { run, gate, .. }: &RunReport) -> Self {
        let mut record = Self {
            id: run.id.clone(),
            command: run.command.clone(),
            started: run.started.clone(),
            commit: run.provenance.as_ref().and_then(|it| it.commit.clone()),
            dirty: run.provenance.as_ref().and_then(|it| it.dirty),
            labels: run.manifest.labels.clone(),
            gate: gate.as_ref().map(|gate| gate.verdict),
            shards: run.manifest.shards.iter().map(|shard| shard.run.clone()).collect(),
            is_of_suites: run.is_of_suites(),
            repeats: run.trials.iter().filter_map(|it| run.sampled_in(it)).max().map(str::to_owned),
            suites: Vec::new(),
            setups: Vec::new(),
            cases: Vec::new(),
        };
        // A case's history outlives an upgrade, unless the run sets two versions side by side.
        let mut is_only_version = HashMap::new();
        for versions in grouped(run.trials.iter().map(asked_runtime), unversioned) {
            is_only_version
                .insert(unversioned(versions[0]), versions.iter().all(|it| *it == versions[0]));
        }
        let cells = grouped(&run.trials, |it| {
            let start = &it.start;
            (
                &start.suite,
                &start.case,
                &start.harness,
                &start.variant,
                asked_runtime(it),
                &start.model,
            )
        });
        for trials in cells {
            let (start, runtime) = (&trials[0].start, asked_runtime(trials[0]));
            let runtime =
                if is_only_version[unversioned(runtime)] { unversioned(runtime) } else { runtime };
            let setup = Setup {
                harness: start.harness.clone(),
                runtime: runtime.into(),
                model: start.model.clone(),
                variant: start.variant.clone(),
            };
            let (suite, setup) =
                (place(&mut record.suites, &start.suite), place(&mut record.setups, &setup));
            let key = CaseKey(suite, setup, start.case.clone(), start.row_key);
            record.cases.push((key, case_record(run, &trials)));
        }
        record
    }
}

fn asked_runtime(trial: &StoredTrial) -> &str {
    trial.requested_runtime.as_ref().unwrap_or(&trial.start.runtime)
}

fn place<T: Clone + PartialEq>(all: &mut Vec<T>, item: &T) -> usize {
    all.iter().position(|own| own == item).unwrap_or_else(|| {
        all.push(item.clone());
        all.len() - 1
    })
}

fn case_record(run: &Run, trials: &[&StoredTrial]) -> CaseRecord {
    let Score { passed, judged } = Score::of(trials.iter().map(|it| it.end.status).collect());
    let spent = trials
        .iter()
        .flat_map(|trial| trial.usages())
        .filter(|_| CostBasis::of(run) == CostBasis::Spent);
    let again = trials.iter().filter(|trial| run.sampled_in(trial).is_some());
    let again = Score::of(again.map(|it| it.end.status).collect());
    let timed = trials.iter().filter(|trial| trial.end.status.is_judged());
    CaseRecord {
        passed,
        judged,
        repeated: (again.judged > 0).then_some((again.passed, again.judged)),
        cost_usd: Usage::total(spent.chain([Usage::NOTHING])).cost_usd,
        duration_ms: timed.map(|trial| trial.end.duration_ms).sum(),
    }
}
