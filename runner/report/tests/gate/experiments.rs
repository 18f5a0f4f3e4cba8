//! Experiments and scores on made-up agents: their false alarms, their power and their intervals.

use proofmark_evidence::{CaseResults, GateTerms, Setup, Status};
use proofmark_report::gate::{Answer, Axis, Experiment, Gate, GateVerdict, Results};
use proofmark_report::stats::{Samples, chances_of_change, interval_of_mean};

use crate::made_up::{REAL, new, no_limits};
use crate::simulation::Dice;

const RUNS: usize = 1000;

/// A run of two variants on two runtimes. Cases differ, scores are skewed, and `gain` is the second's.
fn run(dice: &mut Dice, cases: usize, repeats: usize, gain: f64) -> Results {
    let mut results = new(REAL, "");
    for (case, runtime) in (0..cases).flat_map(|case| ["a", "b"].map(|runtime| (case, runtime))) {
        let ease = 0.2 + 0.5 * dice.roll();
        for (variant, gain) in [("old", 0.0), ("new", gain)] {
            let status = |_| if dice.roll() < ease + gain { Status::Pass } else { Status::Fail };
            let statuses = (0..repeats).map(status).collect();
            let score = |_| [("s".to_owned(), (ease + gain) * -dice.roll().ln())].into();
            let setup = Setup {
                harness: "h".into(),
                runtime: runtime.into(),
                model: REAL.into(),
                variant: Some(variant.into()),
            };
            results.cells.push(CaseResults {
                case: case.to_string(),
                setup,
                statuses,
                scores: (0..repeats).map(score).collect(),
                ..CaseResults::default()
            });
        }
    }
    results
}

fn judge(results: &Results) -> Experiment {
    Experiment::judge(results, Axis::Variant, None, no_limits().settings).unwrap()
}

fn share(mut happens: impl FnMut(&mut Dice) -> bool) -> f64 {
    let mut dice = Dice(18);
    (0..RUNS).filter(|_| happens(&mut dice)).count() as f64 / RUNS as f64
}

#[test]
fn equal_variants_are_told_apart_no_more_often_than_the_level_and_a_gain_is_found() {
    for (cases, repeats) in [(4, 1), (2, 2), (1, 3)] {
        let alarms = share(|dice| {
            judge(&run(dice, cases, repeats, 0.0))
                .contrasts
                .iter()
                .any(|it| it.answer != Answer::CannotTell)
        });
        assert!(alarms <= 0.05, "{cases} cases, {repeats} repeats: {alarms}");
    }
    assert_eq!(judge(&run(&mut Dice(1), 20, 3, 0.3)).contrasts[0].answer, Answer::Better);
}

#[test]
fn the_gate_keeps_its_level_with_scores() {
    let alarms = share(|dice| {
        let (mut before, mut after) = (run(dice, 8, 1, 0.0), new(REAL, ""));
        after.cells = before
            .cells
            .extract_if(.., |cell| cell.setup.variant.take().as_deref() == Some("new"))
            .collect();
        before.origin.run = "old".into();
        let terms = GateTerms { baseline: Some(before.into_baseline()), ..no_limits() };
        Gate::judge(&terms, &after).verdict == GateVerdict::Fail
    });
    assert!(0.0 < alarms && alarms <= 0.05, "{alarms}");
}

#[test]
fn the_permutation_test_keeps_its_level_when_it_counts_draws_or_approximates() {
    for (cases, runs) in [(4, 400), (10, 100), (600, 400)] {
        let mut dice = Dice(cases);
        let mut is_alarm = |_: &usize| {
            let mut skewed = |count| (0..count).map(|_| -dice.roll().ln()).collect();
            let cases =
                Vec::from_iter((0..cases).map(|_| Samples { before: skewed(1), after: skewed(3) }));
            chances_of_change(&cases).of_drop <= 0.05
        };
        let alarms = (0..runs).filter(&mut is_alarm).count() as f64 / runs as f64;
        let margin = 2.5 * (0.05 * 0.95 / runs as f64).sqrt();
        assert!(0.0 < alarms && alarms <= 0.05 + margin, "{cases}: {alarms}");
    }
}

#[test]
fn the_interval_of_a_mean_holds_the_truth_as_often_as_it_says() {
    for cases in [3, 30] {
        let held = share(|dice| {
            let changes = Vec::from_iter(
                (0..cases).map(|_| dice.roll() + dice.roll() - dice.roll() - dice.roll()),
            );
            interval_of_mean(&changes).is_some_and(|it| it.low <= 0.0 && 0.0 <= it.high)
        });
        assert!((0.93..=0.97).contains(&held), "{cases}: {held}");
    }
}

#[test]
fn failing_before_a_score_is_given_does_not_raise_the_mean() {
    let mut results = run(&mut Dice(1), 1, 2, 0.0);
    for (cell, second) in results.cells.iter_mut().zip([Some(0.2), None].into_iter().cycle()) {
        cell.statuses = vec![Status::Pass, Status::Timeout];
        cell.scores = [Some(0.8), second]
            .map(|score| score.map(|it| ("s".to_owned(), it)).into_iter().collect())
            .into();
    }
    assert_eq!(judge(&results).contrasts[0].measures[1].change, 0.0);
}
