//! What a run is held to. Only the terms are stored: the report crate judges a run by them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::blob::Digest;
use super::vocabulary::{Status, Totals};

/// A gate's limits and its baseline, as a run's manifest keeps them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GateTerms {
    /// The limits.
    #[serde(flatten)]
    pub settings: GateSettings,
    /// The earlier results, copied whole so that the run can be judged without the other.
    pub baseline: Option<Baseline>,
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
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CaseResults {
    /// The suite's name.
    pub suite: String,
    /// The case's id.
    pub case: String,
    /// With the model that was asked for.
    #[serde(flatten)]
    pub setup: Setup,
    /// One for each repeat.
    pub statuses: Vec<Status>,
    /// The runtime's version, where it is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime_version: Option<String>,
    /// What answered, where that was another model or runtime.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub served_by: Option<String>,
    /// For a baseline: the new run's filters or tags would not have chosen it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub filtered_out: bool,
    /// The trials' ids, which are not stored.
    #[serde(skip)]
    pub trials: Vec<String>,
    /// The case's tags, which are not stored.
    #[serde(skip)]
    pub tags: Vec<String>,
}

impl CaseResults {
    /// How many repeats ended with each status.
    pub fn totals(&self) -> Totals {
        self.statuses.iter().copied().collect()
    }
}

/// What ran a case.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Setup {
    /// The harness's name.
    pub harness: String,
    /// The runtime's name.
    pub runtime: String,
    /// The model's name.
    pub model: String,
}
