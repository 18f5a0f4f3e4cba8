//! A baseline that pools runs, on made-up nights.

use proofmark_evidence::{Digest, GateTerms};
use proofmark_report::gate::{Gate, GateVerdict, Results, due_round, pool};
use serde_json::json;

use crate::made_up::{REAL, SCRIPT, changes, no_limits, read, summary};

/// The terms of a run with three rounds, against these nights, oldest first.
fn terms(model: &str, nights: &[String]) -> GateTerms {
    let each = nights.iter().enumerate().rev().map(|(number, words)| {
        let mut results = read(&summary(&format!("n{number}"), model, words));
        (results.origin.head, results.file) = (Some(Digest::default()), None);
        results
    });
    let mut runs = Vec::from_iter(each);
    let baseline = Some(pool(runs.remove(0), &runs));
    GateTerms {
        baseline,
        max_rounds: Some(3),
        planned_repeats: [("s".into(), 1)].into(),
        ..no_limits()
    }
}

fn tonight(terms: &GateTerms, model: &str, words: &str) -> Results {
    let (mut summary, baseline) =
        (summary("new", model, words), &terms.baseline.as_ref().unwrap().origin.run);
    summary["gate"] = json!({"rounds": {"baseline": baseline, "max": 3, "planned": {"s": 1}}});
    read(&summary)
}

/// A night for each column of these cases' marks.
fn nights(cases: &[(&str, &str)]) -> Vec<String> {
    let night = |n: usize| {
        String::from_iter(cases.iter().map(|(case, marks)| format!("{case}:{} ", &marks[n..=n])))
    };
    (0..cases[0].1.len()).map(night).collect()
}

#[test]
fn a_steady_case_is_tried_again_and_then_red_and_a_known_flake_is_neither() {
    for model in [REAL, SCRIPT] {
        let terms = terms(
            model,
            &nights(&[("a", "++++++++++"), ("f", "+-++-+++-+"), ("fixed", "----++++++")]),
        );
        let judged = |words| Gate::judge(&terms, &tonight(&terms, model, words));
        let due =
            |words| due_round(&terms, tonight(&terms, model, words)).map(|round| round.repeats);
        assert_eq!(
            (judged("a:+ f:- fixed:+").verdict, due("a:+ f:- fixed:+")),
            (GateVerdict::Pass, None)
        );
        assert_eq!(changes(&judged("a:+ f:- fixed:+")), ["known_flake f"]);
        assert_eq!(due("a:- f:- fixed:+"), Some(vec![("a/builtin#1".into(), 2)]));
        assert_eq!(judged("a:- f:+ fixed:+").verdict, GateVerdict::Inconclusive);
        assert_eq!(judged("a:-+ f:+ fixed:+").verdict, GateVerdict::Pass);
        assert_eq!(changes(&judged("a:--- f:- fixed:+")), ["regressed a!", "known_flake f"]);
        assert_eq!(changes(&judged("a:+ f:+ fixed:---")), ["regressed fixed!"]);
    }
}

/// Plays nights on which nothing has changed, with rounds as a run adds them. Returns how many
/// were not green. `rates` are the cases' chances to fail.
fn alarms(rates: &[f64], count: usize) -> usize {
    let mut draws = (0u64..).map(|n| f64::from(Digest::of(&n.to_le_bytes()).bytes()[0]) / 256.0);
    let mut mark = |case: usize| if draws.next().unwrap() < rates[case] { '-' } else { '+' };
    let words = |marks: &[String]| {
        String::from_iter(marks.iter().enumerate().map(|(n, it)| format!("c{n}:{it} ")))
    };
    let (mut green, mut alarms) = (Vec::new(), 0);
    for night in 0..count + 10 {
        let mut marks = Vec::from_iter((0..rates.len()).map(|case| mark(case).to_string()));
        let planned = words(&marks);
        if night >= 10 {
            let terms = terms(REAL, &green[green.len() - 10..]);
            while let Some(round) = due_round(&terms, tonight(&terms, REAL, &words(&marks))) {
                for (id, _) in round.repeats {
                    let case: usize = id[1..id.find('/').unwrap()].parse().unwrap();
                    marks[case].push(mark(case));
                }
            }
            if Gate::judge(&terms, &tonight(&terms, REAL, &words(&marks))).verdict
                != GateVerdict::Pass
            {
                alarms += 1;
                continue;
            }
        }
        green.push(planned);
    }
    alarms
}

#[test]
fn unchanged_nights_are_red_no_more_often_than_the_level() {
    for (flakes, rate) in [(1, 0.2), (3, 0.3), (3, 0.1), (10, 0.23), (20, 0.05)] {
        let rates = Vec::from_iter((0..20).map(|case| if case < flakes { rate } else { 0.0 }));
        let count = alarms(&rates, 200);
        assert!(count <= 10, "{count} of 200, with {flakes} cases that fail at {rate}");
    }
}
