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
use proofmark_evidence::{Run, Setup, StoredTrial, Totals, Usage};
use serde::Serialize;
pub use triggers::Triggers;

/// The figures of one harness on one runtime and model.
#[derive(Debug, Serialize)]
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
#[derive(Debug, Serialize)]
pub struct MeanScore {
    /// Of the cases' own means.
    pub mean: f64,
    /// At 95%.
    pub interval: Option<Interval>,
    pub cases: usize,
    pub trials: usize,
}

/// A case that both passed and failed.
#[derive(Debug, Serialize)]
pub struct Flaky {
    pub suite: String,
    pub case: String,
    #[serde(flatten)]
    pub score: Score,
}

/// Each setup's figures, in the order of the plan.
pub fn of(run: &Run) -> Vec<Statistics> {
    let setups = grouped(&run.trials, |t| {
        (&t.start.harness, &t.start.variant, &t.start.runtime, &t.end.model)
    });
    setups.iter().map(|trials| Statistics::of(trials)).collect()
}

impl Statistics {
    fn of(trials: &[&StoredTrial]) -> Self {
        let mut scores = Vec::new();
        let mut flaky = Vec::new();
        for repeats in grouped(trials.iter().copied(), |t| (&t.start.suite, &t.start.case)) {
            let score = Score::of(repeats.iter().map(|trial| trial.end.status).collect());
            if score.judged > 0 {
                scores.push(score);
            }
            if 0 < score.passed && score.passed < score.judged {
                let start = &repeats[0].start;
                flaky.push(Flaky { suite: start.suite.clone(), case: start.case.clone(), score });
            }
        }
        let totals: Totals = trials.iter().map(|trial| trial.end.status).collect();
        let spent = |quantity: fn(Usage) -> Option<f64>| {
            let parts = |usage: Usage| {
                [quantity(usage)].into_iter().chain(usage.is_partial.then_some(None))
            };
            Spread::of(trials.iter().map(|trial| trial.usages().flat_map(parts)))
        };
        let judged = trials.iter().filter(|trial| trial.end.status.is_judged());
        let StoredTrial { start, end, .. } = trials[0];
        Self {
            setup: Setup {
                harness: start.harness.clone(),
                runtime: start.runtime.clone(),
                model: end.model.clone(),
                variant: start.variant.clone(),
            },
            totals,
            judged: totals.judged(),
            not_judged: totals.trials() - totals.judged(),
            cases: scores.len(),
            pass_rate: mean_rate(&scores),
            interval: Interval::of(&scores),
            pass_at_k: PassAtK::series(&scores),
            flaky,
            scores: mean_scores(trials),
            triggers: Triggers::of(trials),
            input_tokens: spent(|usage| Some(usage.input_tokens? as f64)),
            output_tokens: spent(|usage| Some(usage.output_tokens? as f64)),
            cost_usd: spent(|usage| usage.cost_usd),
            duration_ms: Spread::of(judged.map(|trial| [Some(trial.end.duration_ms as f64)])),
        }
    }
}

fn mean_scores(trials: &[&StoredTrial]) -> BTreeMap<String, MeanScore> {
    let judged = trials.iter().filter(|trial| trial.end.status.is_judged());
    let given = judged.flat_map(|trial| {
        trial.end.scores.iter().map(|(name, value)| (name, &trial.start, *value))
    });
    let each = grouped(given, |(name, ..)| name).into_iter().map(|given| {
        let cases = grouped(given.iter(), |(_, start, _)| (&start.suite, &start.case));
        let means = Vec::from_iter(
            cases.iter().map(|own| mean_of(&Vec::from_iter(own.iter().map(|it| it.2)))),
        );
        let score = MeanScore {
            mean: mean_of(&means),
            interval: interval_of_mean(&means),
            cases: cases.len(),
            trials: given.len(),
        };
        (given[0].0.clone(), score)
    });
    each.collect()
}
