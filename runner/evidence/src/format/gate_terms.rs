//! What a run is held to. Only the terms are stored: the report crate judges a run by them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::blob::Digest;
use super::manifest::Citation;
use super::payload::Scores;
use super::vocabulary::{Status, Totals};

/// The greatest chance of a false alarm, unless the caller gives another.
pub const DEFAULT_LEVEL: f64 = 0.05;

/// A gate's limits and its baseline, as a run's manifest keeps them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GateTerms {
    /// The limits.
    #[serde(flatten)]
    pub settings: GateSettings,
    /// The earlier results, copied whole so that the run can be judged without the other.
    pub baseline: Option<Baseline>,
    /// The terms were set for a run that asked its models anew. A replay that keeps them has that
    /// run's sample of replies, and so is tested as that run was.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub live: bool,
    /// The most trials that added rounds may bring a sampled case to, with its planned ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_rounds: Option<u32>,
    /// For a run that may add rounds: by suite, the repeats that were planned. A trial with a higher
    /// `repeat` was added, and the difference is the number of its round.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub planned_repeats: BTreeMap<String, u32>,
}

/// A gate's limits. Rates are from 0 to 1.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GateSettings {
    /// The greatest chance that sampled cases fail the gate by noise alone.
    pub level: f64,
    /// The lowest pass rate that any setup may have.
    pub min_pass_rate: Option<f64>,
    /// The greatest share of `error` trials that any setup may have.
    pub max_error_rate: Option<f64>,
    /// The most by which any setup's cost may rise over the baseline's, as a share of that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_cost_increase: Option<f64>,
    /// Cases of the baseline may be missing.
    pub allow_removed: bool,
    /// Trials may be `unsupported`.
    pub allow_unsupported: bool,
    /// Too few sampled cases to tell is a failure.
    pub fail_inconclusive: bool,
}

/// The results of an earlier run, which a new one must not fall below.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    /// Which run it was.
    #[serde(flatten)]
    pub origin: Origin,
    /// One entry for each case on each setup.
    pub cells: Vec<CaseResults>,
    /// The SHA-256 of the `summary.json` that it was read from, where no stored run bore that out.
    /// The origin then has no head, and is not called sealed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unverified_file: Option<Digest>,
    /// By suite, the cases that existed and that its selection had no trial of.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub left_out: BTreeMap<String, Vec<String>>,
    /// It is a shard or a rerun, and so has some cases on only some of their setups.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_partial: bool,
    /// Its suites that the new run has no trial of, other than those that it chose not to run.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub removed_suites: BTreeSet<String>,
    /// The runs that it pools, newest first. The origin is then that of the newest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pool: Vec<Citation>,
}

/// Which run it was, and what went into it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// Its id.
    pub run: String,
    /// False for a run that was interrupted or killed.
    pub sealed: bool,
    /// The SHA-256 of the log's last line.
    pub head: Option<Digest>,
    /// The version of Proofmark that made it.
    pub runner_version: Option<String>,
    /// The sandbox that its caller chose.
    pub sandbox: Option<String>,
    /// Its model replies were those of an earlier run.
    #[serde(default)]
    pub replayed: bool,
    /// The run whose stored answers it judged again.
    pub regrade_of: Option<String>,
    /// The SHA-256 of each spec, by its path from where the run was started.
    #[serde(default)]
    pub specs: BTreeMap<String, String>,
}

/// The repeats of one case on one setup.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CaseResults {
    /// The suite's name.
    pub suite: String,
    /// The case's id.
    pub case: String,
    /// For a dataset's row that has no `id`: a digest of its content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row_key: Option<Digest>,
    /// With the model that was asked for.
    #[serde(flatten)]
    pub setup: Setup,
    /// One for each repeat.
    pub statuses: Vec<Status>,
    /// One for each repeat, unless none has any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scores: Vec<Scores>,
    /// How many of the last repeats were added by rounds.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub added: usize,
    /// Whether some repeat violated the policy. An old summary does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub violated: Option<bool>,
    /// The runtime's version, where it is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime_version: Option<String>,
    /// What answered, where that was another model or runtime.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub served_by: Option<String>,
    /// For a baseline: the new run's filters or tags would not have chosen it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub filtered_out: bool,
    /// Each repeat as `RUN#REPEAT`, by the run in which its model answered. Empty where they are
    /// its own run's repeats, from the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<String>,
    /// Of its judged repeats.
    #[serde(default, skip_serializing_if = "MeanCost::is_unknown")]
    pub cost: MeanCost,
    /// For a baseline that pools runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pooled: Option<Pooled>,
    /// The trials' ids, which are not stored.
    #[serde(skip)]
    pub trials: Vec<String>,
    /// The case's tags, which are not stored.
    #[serde(skip)]
    pub tags: Vec<String>,
    /// One for each repeat. They are not stored.
    #[serde(skip)]
    pub efforts: Vec<Effort>,
}

/// What a case's agent takes for one trial, on average. `None` is unknown.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct MeanCost {
    /// Input and output together.
    pub tokens: Option<f64>,
    pub cost_usd: Option<f64>,
}

impl MeanCost {
    fn is_unknown(&self) -> bool {
        *self == Self::default()
    }
}

/// How a case did over the runs of a pool.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Pooled {
    /// It both passed and failed, in a way that one break and one fix do not explain.
    pub flaky: bool,
    /// How many of its last repeats are of the newest run that has it.
    pub newest: usize,
}

/// What one trial's agent was first sent, and what it took. `None` is unknown.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Effort {
    /// A digest of its first request.
    pub opening: Option<Digest>,
    /// A digest of its fingerprint.
    pub inputs: Option<Digest>,
    /// Whether a judge or a simulated user was asked.
    pub consulted: bool,
    /// Input and output together.
    pub tokens: Option<u64>,
    /// In US dollars.
    pub cost_usd: Option<f64>,
    /// The time of its turns.
    pub agent_ms: Option<u64>,
}

impl CaseResults {
    /// Each repeat as `RUN#REPEAT`, for a case of the run with this id.
    pub fn samples_in(&self, run: &str) -> Vec<String> {
        if !self.samples.is_empty() {
            return self.samples.clone();
        }
        (1..=self.statuses.len()).map(|repeat| format!("{run}#{repeat}")).collect()
    }

    /// The same case with only the repeats whose places are kept.
    pub fn keeping(&self, is_kept: impl Fn(usize) -> bool) -> Self {
        fn kept<T: Clone>(all: &[T], is_kept: impl Fn(usize) -> bool) -> Vec<T> {
            (0..all.len()).filter(|place| is_kept(*place)).map(|place| all[place].clone()).collect()
        }
        let added = self.planned_and_added().0.len()..self.statuses.len();
        Self {
            statuses: kept(&self.statuses, &is_kept),
            scores: kept(&self.scores, &is_kept),
            samples: kept(&self.samples, &is_kept),
            efforts: kept(&self.efforts, &is_kept),
            added: added.filter(|place| is_kept(*place)).count(),
            ..self.clone()
        }
    }

    /// How many repeats ended with each status.
    pub fn totals(&self) -> Totals {
        self.statuses.iter().copied().collect()
    }

    /// The statuses of the planned repeats, and then of the added ones.
    pub fn planned_and_added(&self) -> (&[Status], &[Status]) {
        self.statuses.split_at(self.statuses.len().saturating_sub(self.added))
    }
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// What ran a case.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Setup {
    /// The harness's name.
    pub harness: String,
    /// The runtime's name.
    pub runtime: String,
    /// The model's name.
    pub model: String,
    /// The variant's name, in a suite that has some.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
}
