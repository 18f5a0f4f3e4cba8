//! A run beside its baseline.

use proofmark_evidence::{Baseline, CaseResults, Digest, GateSettings, Setup, Totals, words};
use serde::Serialize;

use super::differences::{Difference, differences};
use super::pairing::pair;
use super::results::Results;
use super::significance::{PairedTest, test_each};
use crate::stats::{Pair, Score};

/// How a run differs from its baseline, case by case and in what went into it.
#[derive(Debug, Serialize)]
pub struct Comparison {
    pub baseline: String,
    pub baseline_head: Option<Digest>,
    /// Cases that both runs judged. Here a case counts once for each setup that ran it.
    pub paired: usize,
    /// Paired cases that fail as often as they did.
    pub known_failures: usize,
    /// Cases of the baseline that the new run was not asked for.
    pub outside_selection: usize,
    /// Those that fail the gate come first.
    pub changes: Vec<CaseChange>,
    /// One for each setup whose model is sampled.
    pub tests: Vec<PairedTest>,
    pub differences: Vec<Difference>,
}

words! {
    /// How a case's results differ from the baseline's.
    pub enum Change {
        /// It passes less often than it did.
        Regressed = "regressed",
        /// It fails, and the baseline has no verdict on it, so the failure is not a known one.
        NewFailure = "new_failure",
        Removed = "removed",
        /// None of its new trials was judged.
        NotJudged = "not_judged",
        Added = "added",
        /// It passes more often than it did.
        Fixed = "fixed",
    }
}

/// One case on one setup whose results differ from the baseline's.
#[derive(Debug, Serialize)]
pub struct CaseChange {
    pub change: Change,
    pub suite: String,
    pub case: String,
    #[serde(flatten)]
    pub setup: Setup,
    pub before: Option<Totals>,
    pub after: Option<Totals>,
    /// Its model's replies vary from run to run, so only its setup's test can say that it is worse.
    pub sampled: bool,
    pub fails_gate: bool,
    /// The ids of its trials in the new run.
    pub trials: Vec<String>,
}

impl Comparison {
    pub(super) fn of(baseline: &Baseline, new: &Results, settings: &GateSettings) -> Self {
        let pairing = pair(baseline, new);
        let same_replies =
            new.origin.replayed || new.origin.regrade_of.as_ref() == Some(&baseline.origin.run);
        let is_sampled = |cell: &CaseResults| {
            !same_replies && !is_scripted(cell.served_by.as_ref().unwrap_or(&cell.setup.model))
        };
        let sampled: Vec<(&Setup, Pair)> = pairing
            .current
            .iter()
            .filter(|(now, _)| is_sampled(now))
            .filter_map(|(now, then)| Some((&now.setup, tested_pair((*then)?, now)?)))
            .collect();
        let tests = test_each(&sampled, settings.level);

        let (mut paired, mut known_failures, mut changes) = (0, 0, Vec::new());
        for &(now, then) in &pairing.current {
            paired +=
                usize::from(Score::of(now.totals()).judged > 0 && then.is_some_and(was_judged));
            let Some(change) = change(then, now) else {
                known_failures += usize::from(Score::of(now.totals()).failed() > 0);
                continue;
            };
            let sampled = is_sampled(now);
            let fails_gate = match change {
                Change::Regressed | Change::NewFailure => {
                    !sampled || tests.iter().any(|test| test.setup == now.setup && test.is_worse)
                }
                Change::Added => !sampled && Score::of(now.totals()).failed() > 0,
                // Excusing `unsupported` trials must not silently give up a case that used to pass.
                Change::NotJudged => {
                    now.totals().unsupported > 0
                        && then.is_some_and(|then| Score::of(then.totals()).passed > 0)
                        && !settings.allow_removed
                }
                Change::Removed | Change::Fixed => false,
            };
            changes.push(CaseChange {
                before: then.map(CaseResults::totals),
                after: Some(now.totals()),
                trials: now.trials.clone(),
                ..CaseChange::of(change, now, sampled, fails_gate)
            });
        }
        changes.extend(pairing.removed.iter().map(|then| CaseChange {
            before: Some(then.totals()),
            ..CaseChange::of(Change::Removed, then, is_sampled(then), !settings.allow_removed)
        }));
        changes.sort_by_key(|case| (!case.fails_gate, case.change));
        Self {
            baseline: baseline.origin.run.clone(),
            baseline_head: baseline.origin.head,
            paired,
            known_failures,
            outside_selection: pairing.outside,
            changes,
            tests,
            differences: differences(&baseline.origin, &new.origin, &pairing.current),
        }
    }

    /// How many changes are of the wanted sort.
    pub fn count(&self, wanted: impl Fn(&CaseChange) -> bool) -> usize {
        self.changes.iter().filter(|case| wanted(case)).count()
    }
}

impl CaseChange {
    fn of(change: Change, cell: &CaseResults, sampled: bool, fails_gate: bool) -> Self {
        Self {
            change,
            suite: cell.suite.clone(),
            case: cell.case.clone(),
            setup: cell.setup.clone(),
            before: None,
            after: None,
            sampled,
            fails_gate,
            trials: Vec::new(),
        }
    }
}

/// A workflow's models are joined by `+`.
fn is_scripted(served_by: &str) -> bool {
    served_by.split('+').all(|model| model.split(['/', ' ']).next() == Some("scripted"))
}

fn was_judged(cell: &CaseResults) -> bool {
    Score::of(cell.totals()).judged > 0
}

fn change(then: Option<&CaseResults>, now: &CaseResults) -> Option<Change> {
    let Some(then) = then else { return Some(Change::Added) };
    let (before, after) = (Score::of(then.totals()), Score::of(now.totals()));
    if after.judged == 0 {
        Some(Change::NotJudged)
    } else if before.judged == 0 {
        Some(if after.failed() > 0 { Change::NewFailure } else { Change::Fixed })
    } else if after.rate() < before.rate() {
        Some(Change::Regressed)
    } else {
        (after.rate() > before.rate()).then_some(Change::Fixed)
    }
}

/// A case that the baseline could not judge is taken to have passed, so that an error there never
/// excuses a failure here.
fn tested_pair(then: &CaseResults, now: &CaseResults) -> Option<Pair> {
    let after = Score::of(now.totals());
    let before = match was_judged(then) {
        true => Score::of(then.totals()),
        false => Score { passed: after.judged, judged: after.judged },
    };
    (after.judged > 0).then_some(Pair { before, after })
}
