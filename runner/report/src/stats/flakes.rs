//! Tells a case that is flaky from one that broke, or was fixed.

use super::estimates::Score;

/// A streak of this many runs or fewer may be chance.
const SHORT: usize = 3;

/// A case's runs, split wherever it went from passing to failing or back. Each has a judged trial.
pub(crate) fn streaks(runs: &[Score]) -> impl DoubleEndedIterator<Item = &[Score]> {
    runs.chunk_by(|one, next| (one.passed > 0) == (next.passed > 0))
}

/// Whether it both passed and failed in one run, changed for a single run, or changed twice for a
/// short while. A break and its fix do none of these.
pub(crate) fn is_flaky(runs: &[Score]) -> bool {
    let lengths = Vec::from_iter(streaks(runs).map(<[Score]>::len));
    let inner = lengths.get(1..lengths.len().saturating_sub(1)).unwrap_or_default();
    runs.iter().any(|run| 0 < run.passed && run.passed < run.judged)
        || inner.contains(&1)
        || inner.iter().filter(|length| **length <= SHORT).count() > 1
}
