//! Against a pool of runs: whether one case has broken, though its setup as a whole has not.
//!
//! A case is suspect while all its new trials have failed. Fisher's test says how likely that is if
//! nothing has changed. The chance is then multiplied by one more than the number of other flaky
//! cases, since the more of those a pool shows, the more it hides that have not failed yet.

use proofmark_evidence::Setup;
use serde::Serialize;

use super::footing::{Footing, is_known_flake, newest, was_scripted};
use super::results::Rounds;
use super::significance::{Finding, is_within};
use crate::stats::{Pair, Score, chance_of_so_few_passes};
use crate::wording::counted;

/// No more trials than this are advised.
const MOST_TRIALS: u64 = 100;

/// One case whose new trials have all failed.
#[derive(Debug, Serialize)]
pub struct CaseTest {
    pub suite: String,
    pub case: String,
    #[serde(flatten)]
    pub setup: Setup,
    pub before: Score,
    pub after: Score,
    pub adjusted_p_value: f64,
    /// `worse`, `undecided`, or for a known flake `noise`.
    pub finding: Finding,
    /// For one that is undecided: how many failures would settle it.
    pub trials_to_settle: Option<u64>,
    /// The id of its first trial and the repeat to add, if one may still be added.
    #[serde(skip)]
    pub(super) due: Option<(String, u32)>,
}

/// Tests each suspect case.
pub(super) fn test_cases(
    footings: &[Footing<'_>],
    rounds: Option<&Rounds>,
    level: f64,
) -> Vec<CaseTest> {
    let flakes =
        footings.iter().flat_map(|it| &it.then).filter(|then| is_known_flake(then)).count();
    let test = |footing: &Footing<'_>| {
        let (now, then) = (&footing.now, footing.then.as_ref().filter(|_| footing.sampled)?);
        let [before, after, last] = [then, now, &newest(then)].map(|cell| Score::of(cell.totals()));
        let failed_last = last.passed == 0 && last.judged > 0 && !is_known_flake(then);
        let was_failing = before.passed == 0 || failed_last;
        if after.judged == 0 || after.passed > 0 || was_failing {
            return None;
        }
        let weight = (1 + flakes - usize::from(is_known_flake(then))) as f64;
        let chance = |judged| {
            (chance_of_so_few_passes(&[Pair { before, after: Score { passed: 0, judged } }])
                * weight)
                .min(1.0)
        };
        let next = rounds.and_then(|all| Some(all.planned.get(&now.suite)? + now.added as u32 + 1));
        let left = next.zip(rounds).map_or(0, |(next, all)| (all.max + 1).saturating_sub(next));
        let is_steady = before.failed() == 0;
        let is_due =
            left > 0 && (is_steady || is_within(chance(after.judged + u64::from(left)), level));
        let finding = if is_within(chance(after.judged), level) {
            Finding::Worse
        } else if is_due {
            Finding::Undecided
        } else if !is_steady {
            Finding::Noise
        } else if was_scripted(now) {
            // Against one run this would fail, and nothing has shown the case to vary.
            Finding::Worse
        } else {
            Finding::Undecided
        };
        let is_open = finding == Finding::Undecided;
        let mut more = (after.judged..=MOST_TRIALS).filter(|_| is_open);
        Some(CaseTest {
            suite: now.suite.clone(),
            case: now.case.clone(),
            setup: now.setup.clone(),
            before,
            after,
            adjusted_p_value: chance(after.judged),
            finding,
            trials_to_settle: more.find(|trials| is_within(chance(*trials), level)),
            due: now.trials.first().cloned().zip(next).filter(|_| is_open && is_due),
        })
    };
    footings.iter().filter_map(test).collect()
}

impl CaseTest {
    /// Such as "s/a on codex passed 10 of 10 pooled trials, and has now failed 1 trial".
    pub(super) fn in_words(&self) -> String {
        let Self { suite, case, setup, before, after, .. } = self;
        format!(
            "{suite}/{case} on {} passed {} of {}, and has now failed {}",
            setup.runtime,
            before.passed,
            counted(before.judged, "pooled trial"),
            counted(after.judged, "trial")
        )
    }
}
