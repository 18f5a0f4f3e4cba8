//! Whether a drop in sampled cases is more than noise.

use proofmark_evidence::Setup;
use serde::Serialize;

use crate::stats::{Pair, Score, chance_of_so_few_passes, grouped, mean_rate};

/// Whether one setup's sampled cases have dropped by more than noise.
#[derive(Debug, Serialize)]
pub struct PairedTest {
    #[serde(flatten)]
    pub setup: Setup,
    /// The denominator of both pass rates.
    pub cases: usize,
    pub rate_before: f64,
    pub rate_after: f64,
    /// One-sided.
    pub p_value: f64,
    /// By Holm's method, over all of the run's tests. This is what is held to the level.
    pub adjusted_p_value: f64,
    pub is_worse: bool,
    /// Not even the failure of every new trial would have been more than noise.
    pub too_few: bool,
}

/// Tests each setup, so that the chance of any false alarm among them is at most `level`.
pub fn test_each(pairs: &[(&Setup, Pair)], level: f64) -> Vec<PairedTest> {
    let groups = grouped(pairs, |(setup, _)| *setup);
    let count = groups.len();
    let unadjusted = groups.into_iter().map(|group| {
        let pairs: Vec<Pair> = group.iter().map(|(_, pair)| *pair).collect();
        PairedTest::of(group[0].0, &pairs, level / count as f64)
    });
    let mut tests: Vec<PairedTest> = unadjusted.collect();
    let mut ranked: Vec<&mut PairedTest> = tests.iter_mut().collect();
    ranked.sort_by(|a, b| a.p_value.total_cmp(&b.p_value));
    let mut adjusted = 0.0;
    for (rank, test) in ranked.into_iter().enumerate() {
        adjusted = (test.p_value * (count - rank) as f64).clamp(adjusted, 1.0);
        test.adjusted_p_value = adjusted;
        test.is_worse = reaches(adjusted, level);
        test.too_few &= !test.is_worse;
    }
    tests
}

/// An exact chance can equal the level, as 1 in 20 does, and rounding must not decide that.
fn reaches(chance: f64, level: f64) -> bool {
    chance <= level * (1.0 + 1e-9)
}

impl PairedTest {
    fn of(setup: &Setup, pairs: &[Pair], strictest_level: f64) -> Self {
        let rate = |side: fn(&Pair) -> Score| {
            mean_rate(&pairs.iter().map(side).collect::<Vec<_>>()).unwrap_or_default()
        };
        let all_failing = |pair: &Pair| Pair { after: Score { passed: 0, ..pair.after }, ..*pair };
        let worst: Vec<Pair> = pairs.iter().map(all_failing).collect();
        let p_value = chance_of_so_few_passes(pairs);
        Self {
            setup: setup.clone(),
            cases: pairs.len(),
            rate_before: rate(|pair| pair.before),
            rate_after: rate(|pair| pair.after),
            p_value,
            adjusted_p_value: p_value,
            is_worse: false,
            too_few: !reaches(chance_of_so_few_passes(&worst), strictest_level),
        }
    }
}
