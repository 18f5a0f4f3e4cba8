//! A run beside its baseline.

use std::collections::HashSet;

use proofmark_evidence::{Baseline, CaseResults, Digest, GateTerms, Setup, Status, Totals, words};
use serde::Serialize;

use super::breaks::{CaseTest, test_cases};
use super::costs::{CostChange, cost_changes};
use super::differences::{Difference, differences};
use super::footing::{Footing, footings, is_known_flake, newest, was_scripted};
use super::pairing::pair;
use super::results::{Results, Rounds};
use super::scores::{ScoreTest, lost_scores, test_scores};
use super::significance::{Finding, PairedTest, SampledCase, test_each};
use crate::stats::{Pair, Score};

/// How a run differs from its baseline, case by case and in what went into it.
#[derive(Debug, Serialize)]
pub struct Comparison {
    pub baseline: String,
    /// The ids of the runs that it pools, newest first.
    pub pooled: Vec<String>,
    /// Known only where the baseline's evidence was verified.
    pub baseline_head: Option<Digest>,
    /// The SHA-256 of the baseline's `summary.json`, where no stored run bore that out.
    pub unverified_file: Option<Digest>,
    /// Cases that both runs judged. Here a case counts once for each setup that ran it.
    pub paired: usize,
    /// Paired cases that fail as often as they did.
    pub known_failures: usize,
    /// Cases of the baseline that the new run was not asked for.
    pub outside_selection: usize,
    /// Cases of the baseline that a run which did not finish has no trial of, though it may have been asked for them.
    pub not_reached: usize,
    /// Cases of the new run that the baseline was not asked for.
    pub uncovered: usize,
    /// Cases that a real model answered in the baseline, and a script now.
    pub played_by_script: usize,
    /// Those that fail the gate come first.
    pub changes: Vec<CaseChange>,
    /// One for each setup whose model is sampled.
    pub tests: Vec<PairedTest>,
    /// Against a pool: one for each case that used to pass, and whose new trials all failed.
    pub case_tests: Vec<CaseTest>,
    pub costs: Vec<CostChange>,
    /// One for each score that a setup has in both runs.
    pub scores: Vec<ScoreTest>,
    /// Scores of the baseline that a passing trial no longer gives.
    pub lost_scores: Vec<String>,
    /// What the pass rates are held to: the level, less the shares of sampled scores and of single cases.
    pub level: f64,
    /// What sampled scores are held to.
    #[serde(skip)]
    pub score_level: f64,
    pub differences: Vec<Difference>,
    /// The trials that undecided tests lack, each as the id of its case's first and a repeat.
    #[serde(skip)]
    pub(super) due: Vec<(String, u32)>,
}

words! {
    /// How a case's results differ from the baseline's.
    pub enum Change {
        /// It violates the policy, and did not.
        NewViolation = "new_violation",
        /// It passes less often than it did.
        Regressed = "regressed",
        /// It fails, and the baseline has no verdict on it, so the failure is not a known one.
        NewFailure = "new_failure",
        Removed = "removed",
        /// None of its new trials was judged.
        NotJudged = "not_judged",
        /// It failed, as it does at times in the pooled runs.
        KnownFlake = "known_flake",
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
    pub(super) fn of(baseline: &Baseline, new: &Results, terms: &GateTerms) -> Self {
        let settings = &terms.settings;
        let pairing = pair(baseline, new);
        let footings = footings(&pairing.current, (baseline, new), terms);
        let is_pooled = !baseline.pool.is_empty();

        // Against any baseline but its own, a run's added trials are simply more trials.
        let rounds = new.rounds.as_ref().filter(|own| own.baseline == baseline.origin.run);
        let (cells, mut sampled): (Vec<&CaseResults>, Vec<SampledCase<'_>>) = (footings.iter())
            .filter(|it| it.sampled)
            .filter_map(|it| Some((&*it.now, sampled_case(it.then.as_ref()?, &it.now, rounds)?)))
            .unzip();
        let sides =
            footings.iter().filter_map(|it| Some(([it.then.as_deref()?, &*it.now], it.sampled)));
        let sides = Vec::from_iter(sides);
        // Against a pool, single cases have half the level, and rounds are added for them alone.
        let of_setups = settings.level / if is_pooled { 2.0 } else { 1.0 };
        let scores = test_scores(&sides, of_setups / 2.0);
        let level = of_setups / if scores.iter().any(|test| test.sampled) { 2.0 } else { 1.0 };
        let mut case_tests = Vec::new();
        if is_pooled {
            case_tests = test_cases(&footings, rounds, settings.level / 2.0);
            sampled.iter_mut().for_each(|case| case.rounds = 0);
        }
        let mut tests = test_each(&sampled, level);
        for test in tests.iter_mut().filter(|_| is_pooled) {
            if matches!(test.finding, Finding::TooFew | Finding::Undecided) {
                (test.finding, test.repeats_to_settle) = (Finding::Noise, None);
            }
            test.too_few = false;
        }
        let due = cells.iter().zip(&sampled).filter_map(|(cell, case)| {
            let round = tests.iter().find(|test| test.setup == cell.setup)?.next_round?;
            let repeat = rounds?.planned.get(&cell.suite)? + round as u32;
            case.lacks(round).then_some((cell.trials.first()?.clone(), repeat))
        });
        let due = due.chain(case_tests.iter().filter_map(|test| test.due.clone())).collect();
        let broken = case_tests.iter().filter(|test| test.finding == Finding::Worse);
        let broken = HashSet::<_>::from_iter(broken.map(|it| (&it.suite, &it.case, &it.setup)));
        let played_by_script = pairing.current.iter().filter(|(now, then)| {
            was_judged(now) && was_scripted(now) && then.is_some_and(|then| !was_scripted(then))
        });

        let paired = pairing
            .current
            .iter()
            .filter(|(now, then)| was_judged(now) && then.is_some_and(was_judged))
            .count();
        let (mut known_failures, mut changes) = (0, Vec::new());
        for Footing { now, then, sampled } in &footings {
            let (then, sampled) = (then.as_deref(), *sampled);
            let Some(mut change) = change(then, now) else {
                known_failures += usize::from(Score::of(now.totals()).failed() > 0);
                continue;
            };
            let is_broken = broken.contains(&(&now.suite, &now.case, &now.setup));
            if let Some(then) = then.filter(|then| then.pooled.is_some() && sampled && !is_broken) {
                let was_failing = newest(then).totals().pass == 0 && !is_known_flake(then);
                match change {
                    Change::Regressed if is_known_flake(then) => change = Change::KnownFlake,
                    Change::Regressed if was_failing => {
                        known_failures += 1;
                        continue;
                    }
                    Change::Fixed if !was_failing => continue,
                    _ => {}
                }
            }
            let fails_gate = match change {
                Change::NewViolation => true,
                Change::Regressed | Change::NewFailure | Change::KnownFlake => {
                    let is_worse =
                        tests.iter().any(|test| test.setup == now.setup && test.is_worse);
                    !sampled || is_broken || is_worse
                }
                Change::Added if sampled => was_judged(now) && now.totals().pass == 0,
                Change::Added => Score::of(now.totals()).failed() > 0,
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
            ..CaseChange::of(Change::Removed, then, !was_scripted(then), !settings.allow_removed)
        }));
        changes.sort_by_key(|case| (!case.fails_gate, case.change));
        Self {
            baseline: baseline.origin.run.clone(),
            baseline_head: baseline.origin.head,
            unverified_file: baseline.unverified_file,
            paired,
            known_failures,
            outside_selection: pairing.outside,
            not_reached: pairing.unreached,
            uncovered: pairing.uncovered,
            played_by_script: played_by_script.count(),
            changes,
            tests,
            scores,
            lost_scores: lost_scores(sides.iter().map(|(sides, _)| sides)).into_iter().collect(),
            pooled: baseline.pool.iter().map(|cited| cited.run.clone()).collect(),
            costs: cost_changes(&pairing.current),
            case_tests,
            score_level: of_setups / 2.0,
            level,
            due,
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

/// Where a baseline does not say, any of its failures may have been a violation.
fn may_have_violated(cell: &CaseResults) -> bool {
    match cell.violated {
        Some(violated) => violated,
        None => cell.totals().fail > 0,
    }
}

fn was_judged(cell: &CaseResults) -> bool {
    Score::of(cell.totals()).judged > 0
}

fn change(then: Option<&CaseResults>, now: &CaseResults) -> Option<Change> {
    if now.violated == Some(true) && !then.is_some_and(may_have_violated) {
        return Some(Change::NewViolation);
    }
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

fn score(statuses: &[Status]) -> Score {
    Score::of(statuses.iter().copied().collect())
}

/// A pair of cells as the test takes it, unless no planned trial of the new one was judged.
///
/// The baseline's own added rounds are left out: they were run because its first trials were poor,
/// so they are no fair sample. A case that the baseline could not judge is taken to have passed, so
/// that an error there never excuses a failure here.
fn sampled_case<'a>(
    then: &CaseResults,
    now: &'a CaseResults,
    rounds: Option<&Rounds>,
) -> Option<SampledCase<'a>> {
    let allowed =
        rounds.and_then(|all| Some(all.max.saturating_sub(*all.planned.get(&now.suite)?)));
    let (planned, added) = match allowed {
        Some(_) => now.planned_and_added(),
        None => (&now.statuses[..], &[][..]),
    };
    let after = score(planned);
    let before = match score(then.planned_and_added().0) {
        Score { judged: 0, .. } => Score { passed: after.judged, judged: after.judged },
        judged => judged,
    };
    (after.judged > 0).then(|| SampledCase {
        setup: &now.setup,
        planned: Pair { before, after },
        added: added.chunks(1).map(score).collect(),
        rounds: allowed.unwrap_or(0) as usize,
    })
}
