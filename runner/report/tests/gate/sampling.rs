//! The test of sampled cases, and the rounds that it asks for.
//!
//! A case that passed its one old trial and fails all `n` new ones has the chance `1 / (n + 1)`,
//! and the chances of such cases multiply. That gives the exact figures here.

use proofmark_evidence::GateTerms;
use proofmark_report::gate::Finding::{Better, Higher, Noise, TooFew, Unchanged, Undecided, Worse};
use proofmark_report::gate::GateVerdict::{Fail, Inconclusive, Pass};
use proofmark_report::gate::{DueRound, Gate, PairedTest, Results, due_round};

use crate::made_up::{REAL, against, assert_near, new, old, with_rounds};

fn judged(before: &str, now: &Results) -> Gate {
    Gate::judge(&against(old(REAL, before)), now)
}

fn tests(before: &str, now: &Results) -> Vec<PairedTest> {
    judged(before, now).comparison.unwrap().tests
}

fn test(before: &str, now: &Results) -> PairedTest {
    tests(before, now).remove(0)
}

fn due(terms: GateTerms, mut so_far: Results) -> Option<DueRound> {
    so_far.origin.sealed = false;
    let max_rounds = so_far.rounds.as_ref().map(|rounds| rounds.max);
    due_round(&GateTerms { max_rounds, ..terms }, so_far)
}

#[test]
fn a_run_that_can_add_nothing_is_judged_on_what_it_has() {
    for (before, after, finding, verdict, repeats) in [
        ("5*a:+", "5*a:-", Worse, Fail, None),
        ("4*a:+", "4*a:-", TooFew, Inconclusive, Some(3)),
        ("a:+ b:+", "a:+ b:-", TooFew, Inconclusive, Some(4)),
        ("a:+", "a:-", TooFew, Inconclusive, Some(19)),
        ("a:+", "a:-------------------", Worse, Fail, None),
        ("a:+", "a:+", Unchanged, Pass, None),
        ("a:-", "a:-", Unchanged, Pass, None),
        ("a:+ b:-", "a:- b:+", Unchanged, Pass, None),
        ("17*a:+ 3*b:+", "17*a:+ 3*b:-", Undecided, Inconclusive, Some(3)),
        ("17*a:+ 2*b:+", "17*a:+ 2*b:-", Noise, Pass, None),
        ("17*a:+ 2*b:+", "17*a:++ 2*b:--", Undecided, Inconclusive, Some(3)),
        ("17*a:+ 2*b:+", "17*a:+++ 2*b:---", Noise, Pass, None),
        ("9*a:+ 3*b:+ c:-", "9*a:+ 3*b:- c:+", Noise, Pass, None),
        ("9*a:+ 5*b:+ c:-", "9*a:+ 5*b:- c:+", Undecided, Inconclusive, Some(3)),
        ("9*a:+ 4*b:+", "9*a:++ 4*b:+-", Noise, Pass, None),
        ("6*a:-", "6*a:+", Better, Pass, None),
        ("4*a:-", "4*a:+", Higher, Pass, None),
        ("a:-", "a:+++++++++++++++++++", Better, Pass, None),
        ("5*a:!", "5*a:- b:+", Worse, Fail, None),
    ] {
        let gate = judged(&format!("{before} b9:-"), &new(REAL, &format!("{after} b9:-")));
        let test = &gate.comparison.as_ref().unwrap().tests[0];
        assert_eq!(
            (test.finding, gate.verdict, test.repeats_to_settle, test.next_round),
            (finding, verdict, repeats, None),
            "{before} to {after}"
        );
        assert_eq!((test.is_worse, test.rounds_added), (finding == Worse, 0));
    }
}

#[test]
fn each_finding_is_put_in_words() {
    let went = "builtin (real/m): the pass rate went from";
    for (before, after, expected) in [
        ("5*a:+", "5*a:-", "100.0% to 0.0% over 5 sampled cases, which is more than noise"),
        (
            "4*a:+",
            "4*a:-",
            "100.0% to 0.0% over 4 sampled cases, which are too few to tell whether that is noise; --repeats 3 would settle it",
        ),
        (
            "6*a:+ 4*b:+",
            "6*a:+ 4*b:-",
            "100.0% to 60.0% over 10 sampled cases, and it takes more trials to tell whether that is noise; --repeats 3 would settle it",
        ),
        (
            "9*a:+ b:+",
            "9*a:+ b:-",
            "100.0% to 90.0% over 10 sampled cases, which is within noise; the change is -36.2 to +19.6 points at 95%",
        ),
        ("6*a:-", "6*a:+", "0.0% to 100.0% over 6 sampled cases, which is better"),
    ] {
        let gate = judged(before, &new(REAL, after));
        let said = gate.failures.iter().chain(&gate.notes).next_back().unwrap();
        assert_eq!(*said, format!("{went} {expected}"));
    }
    let mut terms = against(old(REAL, "a:+"));
    terms.settings.level = 1e-6;
    assert!(Gate::judge(&terms, &new(REAL, "a:-")).notes[0].ends_with("; add cases"));
}

#[test]
fn a_rise_is_tested_as_a_drop_is() {
    let before = "209*a:- 150*b:+ 306*c:+ 654*d:-";
    let rise = test(before, &new(REAL, "209*a:+ 150*b:- 306*c:+ 654*d:-"));
    assert_eq!((rise.finding, rise.cases), (Better, 1319));
    assert_near(rise.rate_before, 456.0 / 1319.0);
    assert_near(rise.rate_after, 515.0 / 1319.0);
    assert_near(test("6*a:-", &new(REAL, "6*a:+")).p_value_of_rise.unwrap(), 1.0 / 64.0);
    assert_eq!(test("6*a:+", &new(REAL, "6*a:+")).p_value_of_rise, None);
}

#[test]
fn too_few_cases_are_a_note_with_no_drop_and_fail_on_request() {
    for (before, after, notes, strictly) in [
        ("4*a:+", "4*a:+", 1, Fail),
        ("a:+ b:-", "a:+ b:+", 1, Fail),
        ("4*a:+", "4*a:-", 1, Fail),
        ("5*a:+", "5*a:+", 0, Pass),
        ("6*a:-", "6*a:+", 1, Pass),
    ] {
        let mut terms = against(old(REAL, before));
        assert_eq!(Gate::judge(&terms, &new(REAL, after)).notes.len(), notes, "{after}");
        terms.settings.fail_inconclusive = true;
        assert_eq!(Gate::judge(&terms, &new(REAL, after)).verdict, strictly, "{after}");
    }
}

#[test]
fn setups_share_the_level_by_holms_method() {
    let before = "5*a:+ 7*a@two:+ 6*a@three:+";
    let all = tests(before, &new(REAL, "5*a:- 7*a@two:- 6*a@three:-"));
    for (test, adjusted) in all.iter().zip([1.0 / 32.0, 3.0 / 128.0, 2.0 / 64.0]) {
        assert_near(test.adjusted_p_value, adjusted);
        assert_eq!((test.finding, test.too_few), (Worse, false));
    }
    let tied = tests("5*a:+ 5*a@two:+", &new(REAL, "5*a:- 5*a@two:-"));
    for test in tied {
        assert_near(test.p_value, 1.0 / 32.0);
        assert_near(test.adjusted_p_value, 1.0 / 16.0);
        assert_eq!(test.finding, TooFew);
    }
    let two = test("2*a:+ 2*a@two:+", &new(REAL, "2*a:- 2*a@two:+"));
    assert_eq!(two.repeats_to_settle, Some(6));
}

#[test]
fn each_look_has_its_share_of_the_level() {
    for (max, after, finding, chance, adjusted, next_round) in [
        (3, "8*a:-", Worse, 1.0 / 256.0, 10.0 / 256.0, None),
        (3, "7*a:-", Undecided, 1.0 / 128.0, 10.0 / 128.0, Some(1)),
        (2, "7*a:-", Worse, 1.0 / 128.0, 5.0 / 128.0, None),
        (3, "4*a:--", Undecided, 1.0 / 81.0, 10.0 / 81.0, Some(2)),
        (3, "4*a:---", Worse, 1.0 / 256.0, 1.25 / 256.0, None),
        (2, "4*a:--", Worse, 1.0 / 81.0, 1.25 / 81.0, None),
        (1, "5*a:-", Worse, 1.0 / 32.0, 1.0 / 32.0, None),
        (0, "5*a:-", Worse, 1.0 / 32.0, 1.0 / 32.0, None),
        (3, "8*a:-++", Worse, 0.75_f64.powi(8), 10.0 / 256.0, None),
        (3, "2*a:-", TooFew, 0.25, 1.0, None),
        (3, "3*a:-", Undecided, 0.125, 1.0, Some(1)),
        (4, "2*a:-", Undecided, 0.25, 1.0, Some(1)),
        (19, "1*a:-", TooFew, 0.5, 1.0, None),
        (24, "1*a:-", Undecided, 0.5, 1.0, Some(1)),
    ] {
        let before = format!("{}:+", after.split(':').next().unwrap());
        let test = test(&before, &with_rounds(1, max, after));
        assert_eq!((test.finding, test.next_round), (finding, next_round), "{after} of {max}");
        assert_near(test.p_value, chance);
        assert_near(test.adjusted_p_value, adjusted);
    }
}

#[test]
fn a_drop_is_noise_only_once_its_last_whole_round_is_in() {
    for (after, finding, rounds, rate) in [
        ("9*a:+ b:-", Undecided, 0, 0.9),
        ("9*a:++ b:-", Undecided, 0, 0.9),
        ("9*a:++ b:-+", Undecided, 1, 0.95),
        ("9*a:+++ b:-!+", Noise, 2, 0.95),
        ("9*a:+ b:+", Unchanged, 0, 1.0),
    ] {
        let test = test("9*a:+ b:+", &with_rounds(1, 3, after));
        assert_eq!((test.finding, test.rounds_added), (finding, rounds), "{after}");
        assert_near(test.rate_after, rate);
    }
    // Its chance of 3 in 64 is within the level, and not within the last look's share.
    assert_eq!(test("2*a:+ b:+", &with_rounds(1, 3, "2*a:--- b:++-")).finding, Noise);
    assert_eq!(test("9*a:+ b:+", &with_rounds(2, 7, "9*a:++ b:--")).repeats_to_settle, Some(7));
    assert_eq!(test("9*a:+ b:+", &with_rounds(1, 3, "9*a:+ b:!")).cases, 9);
}

#[test]
fn added_trials_are_no_part_of_a_baseline_and_are_plain_trials_against_another() {
    let mut then = with_rounds(1, 3, "4*a:+--");
    then.origin.run = "other".into();
    let gate = Gate::judge(&against(then), &with_rounds(1, 3, "4*a:---"));
    let test = &gate.comparison.unwrap().tests[0];
    assert_eq!((test.rate_before, test.rounds_added), (1.0, 0));
    assert_near(test.adjusted_p_value, 1.0 / 256.0);
}

#[test]
fn a_round_is_one_more_trial_of_each_case_of_the_setups_that_are_undecided() {
    let terms = || against(old(REAL, "4*a:+ 4*a@two:+"));
    let repeats = |planned, max, words: &str| -> Vec<String> {
        let round = due(terms(), with_rounds(planned, max, &format!("{words} 4*a@two:+")));
        let repeats = round.into_iter().flat_map(|round| round.repeats);
        repeats.map(|(first, repeat)| format!("{first} {repeat}")).collect()
    };
    let each = |repeat| [0, 1, 2, 3].map(|case| format!("a{case}/builtin#1 {repeat}"));
    assert_eq!(repeats(1, 3, "4*a:-"), each(2));
    assert_eq!(repeats(1, 3, "4*a:--"), each(3));
    assert_eq!(repeats(2, 3, "4*a:+-"), each(3));
    assert_eq!(repeats(3, 5, "4*a:++-"), each(4));
    assert_eq!(repeats(1, 3, "3*a:-- a3:-"), ["a3/builtin#1 2"]);
    for settled in ["4*a:+", "4*a:---", "4*a:-++", "3*a:- a3:!", "3*a:- a3:v"] {
        assert_eq!(repeats(1, 3, settled), [""; 0], "{settled}");
    }
    assert_eq!(due(terms(), with_rounds(1, 1, "4*a:- 4*a@two:+")), None);

    let mut strict = terms();
    strict.settings.fail_inconclusive = true;
    assert_eq!(
        due(strict, with_rounds(1, 3, "4*a:- 4*a@two:+")).unwrap().reason,
        "builtin (real/m): the pass rate went from 100.0% to 0.0% over 4 sampled cases, which may be noise. Added round 1 tries each again, up to 3 trials a case (--max-rounds)"
    );
}

#[test]
fn a_suite_that_planned_enough_repeats_sits_out_the_rounds_of_its_setup() {
    let mut now = with_rounds(1, 3, "4*a:- t/b:+++");
    now.rounds.as_mut().unwrap().planned.insert("t".into(), 3);
    let round = due(against(old(REAL, "4*a:+ t/b:+")), now).unwrap();
    assert_eq!(round.repeats.len(), 4);
}
