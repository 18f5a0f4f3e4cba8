//! Results from a summary, and from a log.

use std::path::Path;

use proofmark_evidence::{Digest, Run, Store};
use proofmark_report::gate::{BadSummary, Results, Rounds};
use serde_json::json;

use crate::made_up::{REAL, against, old, read, summary, with_rounds};

#[test]
fn a_summary_that_is_newer_or_does_not_add_up_is_refused() {
    let edited = |pointer: &str, value| {
        let mut summary = summary("old", REAL, "a:+");
        *summary.pointer_mut(pointer).unwrap() = value;
        Results::of_summary(format!("\u{feff}{summary}").as_bytes())
    };
    assert!(edited("/format", json!(1)).is_ok());
    assert!(matches!(edited("/format", json!(2)), Err(BadSummary::Unreadable(_))));
    assert!(matches!(edited("/trials", json!(null)), Err(BadSummary::Unreadable(_))));
    assert!(matches!(edited("/trials/0/status", json!("fail")), Err(BadSummary::Inconsistent(_))));
}

#[test]
fn a_cell_is_what_was_asked_for_and_says_what_answered() {
    for (key, asked, served_by) in [
        ("requested_model", REAL, None),
        ("requested_model", "real/big", Some("real/m")),
        ("requested_runtime", "codex", Some("real/m on builtin")),
    ] {
        let mut summary = summary("old", REAL, "a:+");
        summary["trials"][0][key] = json!(asked);
        let cell = read(&summary).cells.remove(0);
        assert_eq!(cell.served_by.as_deref(), served_by);
        assert!([cell.setup.model, cell.setup.runtime].contains(&asked.to_owned()));
    }
}

#[test]
fn repeats_past_the_planned_ones_were_added() {
    let cells = with_rounds(2, 5, "a:++--- b:++ t/a:+++").cells;
    assert_eq!(cells.iter().map(|cell| cell.added).collect::<Vec<_>>(), [3, 0, 0]);
    let mut terms = against(old(REAL, "a:+"));
    assert_eq!(Rounds::of(&terms), None);
    (terms.max_rounds, terms.planned_repeats) = (Some(5), [("s".into(), 2)].into());
    assert_eq!(Rounds::of(&terms), with_rounds(2, 5, "").rounds);
}

#[test]
fn only_a_log_makes_a_sealed_baseline_and_its_summary_agrees_with_it_until_edited() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/stores/gated");
    let json = std::fs::read(folder.join("summaries/green.json")).unwrap();
    let stated = || Results::of_summary(&json).unwrap();
    let run = Run::read(&Store::new(&folder).find(&stated().origin.run).unwrap()).unwrap();
    let stored = Results::of_run(&run);
    assert_eq!(stored.totals(), run.totals);
    assert!(stated().agrees_with(&stored));
    let edits: [fn(&mut Results); 4] = [
        |results| results.origin.head = None,
        |results| results.cells[0].statuses.clear(),
        |results| results.cells[0].case.clear(),
        |results| drop(results.cells.pop()),
    ];
    for edit in edits {
        let mut edited = stated();
        edit(&mut edited);
        assert!(!edited.agrees_with(&stored));
    }

    let cited = |results: Results| {
        let baseline = results.into_baseline();
        (baseline.origin.sealed, baseline.origin.head, baseline.unverified_file)
    };
    assert_eq!(cited(stored), (true, Some(run.scan.head), None));
    assert_eq!(cited(stated()), (false, None, Some(Digest::of(&json))));
}
