//! Figures from a run's trials.
//!
//! [`Statistics`] has the rates, intervals and percentiles of one setup. They rest on a [`Score`]
//! for each case, so repeats of one case never count as more cases. A [`Pair`] of scores is what the
//! gate's test takes. [`probes`] turns a probe run's trials into verdicts.

mod agreement;
mod estimates;
mod flakes;
mod grouping;
mod means;
mod paired;
pub mod probes;
mod tally;
mod triggers;

use std::collections::BTreeMap;

pub use agreement::Agreement;
pub(crate) use estimates::mean_rate;
pub use estimates::{Interval, PassAtK, Score, Spread};
pub(crate) use flakes::{is_flaky, streaks};
pub(crate) use grouping::grouped;
pub(crate) use means::mean_of;
pub use means::{Chances, Samples, chances_of_change, interval_of_mean, least_chance};
pub(crate) use paired::interval_of_rates;
pub use paired::{Pair, chance_of_so_few_passes, interval_of_change};
use proofmark_evidence::{Setup, Totals};
use serde::Serialize;
pub(crate) use tally::of;
pub use triggers::Triggers;

/// The figures of one harness on one runtime and model.
#[derive(Debug, Clone, Serialize)]
pub struct Statistics {
    #[serde(flatten)]
    pub setup: Setup,
    pub totals: Totals,
    /// Trials that are `pass`, `fail` or `timeout`. No other trial is in any rate.
    pub judged: u64,
    pub not_judged: u64,
    /// Cases with a judged trial: the denominator of `pass_rate`.
    pub cases: usize,
    /// The mean of the cases' own pass rates.
    pub pass_rate: Option<f64>,
    /// At 95%.
    pub interval: Option<Interval>,
    pub pass_at_k: Vec<PassAtK>,
    pub flaky: Vec<Flaky>,
    /// By name, of the judged trials that have one.
    pub scores: BTreeMap<String, MeanScore>,
    /// For the cases of a skill's trigger set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub triggers: Option<Triggers>,
    pub input_tokens: Spread,
    pub output_tokens: Spread,
    pub cost_usd: Spread,
    /// Of judged trials only, since one that broke says nothing of how long the work takes.
    pub duration_ms: Spread,
}

/// One score over a setup's cases.
#[derive(Debug, Clone, Serialize)]
pub struct MeanScore {
    /// Of the cases' own means.
    pub mean: f64,
    /// At 95%.
    pub interval: Option<Interval>,
    pub cases: usize,
    pub trials: usize,
}

/// A case that both passed and failed.
#[derive(Debug, Clone, Serialize)]
pub struct Flaky {
    pub suite: String,
    pub case: String,
    #[serde(flatten)]
    pub score: Score,
}
