//! What a sample says of the cases, and trials, that it was drawn from.

use proofmark_evidence::Totals;
use serde::Serialize;
use statrs::function::beta::beta_reg;

/// What a 95% interval leaves out on each side.
const TAIL: f64 = 0.025;

/// Beside the number of repeats itself.
const USUAL_K: [u64; 9] = [1, 2, 3, 4, 5, 10, 20, 50, 100];

/// How one case did over its repeats.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Score {
    pub passed: u64,
    pub judged: u64,
}

impl Score {
    /// The score of one case's trials.
    pub fn of(totals: Totals) -> Self {
        Self { passed: totals.pass, judged: totals.judged() }
    }

    /// How many judged trials did not pass.
    pub fn failed(self) -> u64 {
        self.judged - self.passed
    }

    /// The share that passed; NaN if none was judged.
    pub fn rate(self) -> f64 {
        self.passed as f64 / self.judged as f64
    }
}

pub(crate) fn mean_rate(scores: &[Score]) -> Option<f64> {
    mean(scores.iter().map(|score| score.rate()))
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> Option<f64> {
    let count = values.len();
    (count > 0).then(|| values.sum::<f64>() / count as f64)
}

/// A 95% confidence interval of a pass rate, or of a change in one.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    /// Clopper and Pearson's, with each case as one observation that counts for its own pass rate.
    /// An interval from the sample's variance would shrink to nothing when the cases agree, though
    /// the next case may be of a kind that the sample lacks.
    pub fn of(scores: &[Score]) -> Option<Self> {
        let cases = scores.len() as f64;
        let passed = mean_rate(scores)? * cases;
        Some(Self {
            low: lower_bound(passed, cases),
            high: 1.0 - lower_bound(cases - passed, cases),
        })
    }
}

/// By bisection, since the library's own inverse is coarse for shapes far from 1.
fn lower_bound(successes: f64, observations: f64) -> f64 {
    if successes <= 0.0 {
        return 0.0;
    }
    let (mut below, mut above) = (0.0, successes / observations);
    for _ in 0..50 {
        let middle = (below + above) / 2.0;
        if beta_reg(successes, observations - successes + 1.0, middle) < TAIL {
            below = middle;
        } else {
            above = middle;
        }
    }
    below
}

/// What `k` tries at each case would give.
#[derive(Debug, Clone, Serialize)]
pub struct PassAtK {
    pub k: u64,
    /// Those with at least `k` judged trials: the denominator of both rates.
    pub cases: usize,
    /// pass@k: the chance that some one of `k` tries passes.
    pub pass_at_k: f64,
    /// pass^k: the chance that all of `k` tries pass.
    pub pass_all_k: f64,
}

impl PassAtK {
    pub(crate) fn series(scores: &[Score]) -> Vec<Self> {
        let most = scores.iter().map(|score| score.judged).max();
        let fewer = USUAL_K.into_iter().filter(|k| Some(*k) < most);
        fewer.chain(most).filter_map(|k| Self::of(scores, k)).collect()
    }

    fn of(scores: &[Score], k: u64) -> Option<Self> {
        let enough: Vec<&Score> = scores.iter().filter(|score| score.judged >= k).collect();
        let all_fail = mean(enough.iter().map(|s| all_drawn_from(s.failed(), s.judged, k)))?;
        let all_pass = mean(enough.iter().map(|s| all_drawn_from(s.passed, s.judged, k)))?;
        Some(Self { k, cases: enough.len(), pass_at_k: 1.0 - all_fail, pass_all_k: all_pass })
    }
}

/// The chance that `draws` of `whole` things, drawn without replacement, all belong to `part`.
fn all_drawn_from(part: u64, whole: u64, draws: u64) -> f64 {
    (0..draws).map(|drawn| part.saturating_sub(drawn) as f64 / (whole - drawn) as f64).product()
}

/// One quantity over many trials.
#[derive(Debug, Clone, Serialize)]
pub struct Spread {
    pub trials: usize,
    /// How many of those trials lack the quantity. The percentiles are of the rest.
    pub unknown: usize,
    /// Unknown if any part of it is, and so is the mean.
    pub total: Option<f64>,
    /// Where the total is unknown, the sum of the parts that are not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at_least: Option<f64>,
    pub mean: Option<f64>,
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p95: Option<f64>,
    pub p99: Option<f64>,
}

/// One quantity of the trials so far.
#[derive(Default)]
pub(super) struct Amounts {
    trials: usize,
    known: Vec<f64>,
    so_far: f64,
}

impl Amounts {
    /// Takes the quantity of each attempt at one trial.
    pub fn add(&mut self, attempts: impl IntoIterator<Item = Option<f64>>) {
        let attempts = Vec::from_iter(attempts);
        if !attempts.is_empty() {
            self.trials += 1;
            self.so_far += attempts.iter().flatten().sum::<f64>();
            self.known.extend(attempts.into_iter().sum::<Option<f64>>());
        }
    }

    pub fn spread(self) -> Spread {
        let Self { trials, mut known, so_far } = self;
        known.sort_by(f64::total_cmp);
        let total = (trials > 0 && known.len() == trials).then(|| known.iter().sum::<f64>());
        Spread {
            trials,
            unknown: trials - known.len(),
            total,
            at_least: (total.is_none() && so_far > 0.0).then_some(so_far),
            mean: total.map(|total| total / trials as f64),
            p50: quantile(&known, 0.5),
            p90: quantile(&known, 0.9),
            p95: quantile(&known, 0.95),
            p99: quantile(&known, 0.99),
        }
    }
}

/// Linear between the two nearest values, as in NumPy and DuckDB's `quantile_cont`.
fn quantile(sorted: &[f64], fraction: f64) -> Option<f64> {
    let place = sorted.len().checked_sub(1)? as f64 * fraction;
    let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
    Some(below + (above - below) * place.fract())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_is_wide_where_the_cases_agree_and_repeats_do_not_narrow_it() {
        let all_pass = |cases, judged| Interval::of(&vec![Score { passed: judged, judged }; cases]);
        for cases in [1, 10, 100_000] {
            let interval = all_pass(cases, 1).unwrap();
            assert!((interval.low - TAIL.powf(1.0 / cases as f64)).abs() < 1e-9, "{interval:?}");
            assert_eq!(interval.high, 1.0);
            assert_eq!(all_pass(cases, 50), Some(interval));
        }
        assert_eq!(all_pass(0, 1), None);
    }

    #[test]
    fn a_total_with_an_unknown_part_is_unknown() {
        let mut amounts = Amounts::default();
        [Some(1.0), None, Some(3.0)].into_iter().for_each(|one| amounts.add([one]));
        amounts.add([]);
        let spread = amounts.spread();
        assert_eq!((spread.total, spread.mean, spread.p50), (None, None, Some(2.0)));
        assert_eq!((spread.trials, spread.unknown), (3, 1));
        assert_eq!(Amounts::default().spread().total, None);
    }
}
