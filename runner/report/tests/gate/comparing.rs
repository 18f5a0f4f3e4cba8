//! Which cases pair, and what each change does to the gate.

use proofmark_evidence::{GateTerms, Shard};
use proofmark_report::gate::GateVerdict::{Fail, NotJudged, Pass};
use proofmark_report::gate::{Gate, Results, is_scripted, model_played_by_script};

use crate::made_up::{REAL, SCRIPT, against, changes, new, old};

const SHARD: Option<Shard> = Some(Shard { index: 1, count: 2 });

fn judged(model: &str, before: &str, after: &str) -> Gate {
    Gate::judge(&against(old(model, before)), &new(model, after))
}

fn leave_out(results: &mut Results, case: &str) {
    results.left_out.insert("s".into(), vec![case.into()]);
}

#[test]
fn a_scripted_case_is_held_to_its_own_baseline() {
    for (before, after, listed) in [
        ("b:+-", "b:-+", &[][..]),
        ("b:++", "b:+t", &["regressed b!"]),
        ("b:--", "b:+-", &["fixed b"]),
        ("b:!", "b:-", &["new_failure b!"]),
        ("b:!", "b:+", &["fixed b"]),
        ("", "b:+", &["added b"]),
        ("", "b:+-", &["added b!"]),
        ("b:-", "", &["removed b!"]),
        ("b:+", "b:u", &["not_judged b!"]),
        ("b:-", "b:u", &["not_judged b"]),
        ("b:+", "b:!", &["not_judged b"]),
        ("b:-", "b:v", &["new_violation b!"]),
        ("b:v", "b:v", &[]),
        ("b:- c:+", "b:+ c:- d:+", &["regressed c!", "added d", "fixed b"]),
    ] {
        let gate = judged(SCRIPT, &format!("a:+ {before}"), &format!("a:+ {after}"));
        assert_eq!(changes(&gate), listed, "{before} to {after}");
        let failing = listed.iter().filter(|change| change.ends_with('!')).count();
        assert_eq!(gate.failures.len(), failing, "{before} to {after}");
        assert!(gate.notes.is_empty(), "{:?}", gate.notes);
    }
}

#[test]
fn each_kind_of_change_is_counted_in_its_own_reason() {
    let before = "a:+ 2*b:+ c:! d:+ e:+ f:- g:+ h:-";
    let gate = judged(SCRIPT, before, "a:+ 2*b:- c:- e:u f:- g:v h:+ i:- j:+");
    assert_eq!(
        gate.failures,
        [
            "1 case newly violated the policy, which is never noise",
            "2 cases regressed",
            "1 case failed, with no verdict in the baseline",
            "1 case failed, and the baseline has no such case",
            "1 case of the baseline did not run; if that is meant, pass --allow-removed",
            "1 case went from passing to `unsupported`; if that is meant, pass --allow-removed",
        ]
    );
    let comparison = gate.comparison.unwrap();
    assert_eq!((comparison.paired, comparison.known_failures), (6, 1));
    let of = |case: &str| comparison.changes.iter().find(|change| change.case == case).unwrap();
    let (regressed, removed) = (of("b0"), of("d"));
    assert_eq!((regressed.before.unwrap().pass, regressed.after.unwrap().fail), (1, 1));
    assert_eq!(regressed.trials, ["b0/builtin#1"]);
    assert_eq!((removed.before.unwrap().pass, removed.after), (1, None));
}

#[test]
fn only_cases_that_fail_as_before_are_known_failures() {
    let gate = judged(SCRIPT, "a:+ b:+ c:+ d:-", "a:+ b:+ c:+ d:-");
    assert_eq!(gate.comparison.unwrap().known_failures, 1);
}

#[test]
fn removals_can_be_allowed() {
    let mut terms = against(old(SCRIPT, "a:+ b:+ c:+"));
    (terms.settings.allow_removed, terms.settings.allow_unsupported) = (true, true);
    let gate = Gate::judge(&terms, &new(SCRIPT, "a:+ c:u"));
    assert_eq!(changes(&gate), ["removed b", "not_judged c"]);
    assert_eq!(gate.verdict, Pass);
}

#[test]
fn runs_with_nothing_in_common_fail_unless_one_is_a_shard() {
    let mut terms = against(old(SCRIPT, "a:+"));
    terms.settings.allow_removed = true;
    let mut other = new(SCRIPT, "b:+");
    assert_eq!(Gate::judge(&terms, &other).verdict, Fail);
    other.selection.shard = SHARD;
    assert_eq!(Gate::judge(&terms, &other).verdict, Pass);
}

#[test]
fn an_added_sampled_case_fails_only_if_it_never_passes() {
    for (added, listed, notes) in [
        ("b:--", "added b!", 0),
        ("b:-+", "added b", 1),
        ("b:++", "added b", 0),
        ("b:!", "added b", 0),
        ("b:+v", "new_violation b!", 0),
    ] {
        let gate = judged(REAL, "9*a:+ z:-+", &format!("9*a:+ z:-+ {added}"));
        assert_eq!((changes(&gate), gate.notes.len()), (vec![listed.into()], notes), "{added}");
    }
}

#[test]
fn a_new_violation_is_not_noise_and_an_old_summarys_failure_may_have_been_one() {
    assert_eq!(judged(REAL, "20*a:+++ b:+++", "20*a:+++ b:vvv").verdict, Fail);
    assert_eq!(judged(REAL, "20*a:+++ b:++v", "20*a:+++ b:vvv").verdict, Pass);
    for (before, verdict) in [("b:+++", Fail), ("b:++t", Fail), ("b:++-", Pass)] {
        let mut unsaid = old(REAL, &format!("20*a:+++ {before}"));
        unsaid.cells.iter_mut().for_each(|cell| cell.violated = None);
        assert_eq!(Gate::judge(&against(unsaid), &new(REAL, "20*a:+++ b:+v+")).verdict, verdict);
    }
}

#[test]
fn replayed_or_regraded_replies_are_not_sampled_except_under_the_live_runs_own_terms() {
    let terms = against(old(REAL, "20*a:+ b:+"));
    for (replayed, regrade_of, verdict) in [
        (false, None, Pass),
        (true, None, Fail),
        (false, Some("old"), Fail),
        (false, Some("another"), Pass),
    ] {
        let mut now = new(REAL, "20*a:+ b:-");
        (now.origin.replayed, now.origin.regrade_of) = (replayed, regrade_of.map(Into::into));
        assert_eq!(Gate::judge(&terms, &now).verdict, verdict, "{replayed} {regrade_of:?}");
    }
    let mut replay = new(REAL, "20*a:+ b:-");
    replay.origin.replayed = true;
    assert_eq!(Gate::judge(&GateTerms { live: true, ..terms }, &replay).verdict, Pass);
}

#[test]
fn only_the_setup_that_is_worse_fails_its_cases() {
    let gate = judged(REAL, "8*a:+ 8*a@two:+", "8*a:- a0@two:- a1@two:+");
    let comparison = gate.comparison.unwrap();
    let regressed = comparison.changes.iter().filter(|case| case.after.is_some());
    let blamed: Vec<_> = regressed.map(|case| (&*case.setup.runtime, case.fails_gate)).collect();
    assert_eq!(blamed, [&[("builtin", true); 8][..], &[("two", false)]].concat());
}

#[test]
fn an_axis_pairs_by_name_only_where_it_has_several_values() {
    for (before, after, listed) in [
        ("a@one:+", "a@two:-", &["regressed a!"][..]),
        ("a@one:+ a@two:-", "a@two:- a@one:+", &[]),
        ("a@one:+", "a@two:+ a@one:+", &["added a"]),
        ("a@one:+ a@two:+", "a@one:+", &["removed a!"]),
        ("a@one:+ t/a@one:+ t/a@two:-", "a@two:+ t/a@one:+ t/a@two:-", &[]),
    ] {
        assert_eq!(changes(&judged(SCRIPT, before, after)), listed, "{before} to {after}");
    }
}

#[test]
fn rows_pair_by_content_unless_one_run_has_no_keys() {
    for (before, after, listed) in [
        ("1=sum:+ 2=hard:-", "1=hard:- 2=sum:+", &[][..]),
        ("1=sum:+ 2=hard:-", "1=hard:+ 2=sum:-", &["regressed 2!", "fixed 1"]),
        ("1=sum:+ 2=hard:-", "1=sum:+ 2=other:-", &["removed 2!", "added 2!"]),
        ("1:+ 2:-", "1=sum:+ 2=hard:-", &[]),
        ("1=sum:+ 2=hard:-", "1:+ 2:-", &[]),
        ("a:+ 1=sum:+ t/1:+", "1=sum:+ a:+ t/1=row:+", &[]),
    ] {
        assert_eq!(changes(&judged(SCRIPT, before, after)), listed, "{before} to {after}");
    }
}

#[test]
fn what_a_killed_run_never_reached_is_neither_removed_nor_outside_its_selection() {
    let mut now = new(SCRIPT, "a:+");
    now.origin.sealed = false;
    leave_out(&mut now, "b");
    let found = Gate::judge(&against(old(SCRIPT, "a:+ b:+ c:+ t/a:+")), &now).comparison.unwrap();
    assert_eq!((found.changes.len(), found.not_reached, found.outside_selection), (0, 2, 1));
}

#[test]
fn what_the_new_run_was_not_asked_for_is_not_removed() {
    type Choice = fn(&mut Results);
    let runtime = "a:+ a@two:+ b:+ b@two:+";
    let table: [(&str, &str, Choice, usize, usize); 8] = [
        ("a:+ b:+", "a:+", |_| {}, 1, 0),
        ("a:+ b:+ c:+", "a:+", |now| leave_out(now, "b"), 1, 1),
        ("a:+ t/a:+", "a:+", |_| {}, 0, 1),
        ("t/a:+ b:+ c:+", "t/a:+", |now| leave_out(now, "b"), 1, 1),
        (runtime, "a:+", |now| now.selection.shard = SHARD, 2, 1),
        (runtime, "a:+", |now| now.selection.runtimes = vec!["builtin@1".into()], 1, 2),
        (runtime, "a:+ b:+", |now| now.selection.runtimes = vec!["two".into()], 2, 0),
        (runtime, "a:+ b:+", |now| now.selection.models = vec![SCRIPT.into()], 2, 0),
    ];
    for (row, (before, after, choose, removed, outside)) in table.into_iter().enumerate() {
        let mut now = new(SCRIPT, after);
        choose(&mut now);
        let found = Gate::judge(&against(old(SCRIPT, before)), &now).comparison.unwrap();
        assert_eq!((found.changes.len(), found.outside_selection), (removed, outside), "row {row}");
    }
}

#[test]
fn a_removed_suite_fails_in_the_cases_that_the_filters_choose() {
    let mut terms = against(old(SCRIPT, ""));
    let mut baseline = old(SCRIPT, "a:+ t/b:+ t/c:+").into_baseline();
    baseline.cells[2].filtered_out = true;
    baseline.removed_suites.insert("t".into());
    terms.baseline = Some(baseline);
    assert_eq!(changes(&Gate::judge(&terms, &new(SCRIPT, "a:+"))), ["removed b!"]);
}

#[test]
fn a_baseline_whose_selection_left_a_case_out_does_not_judge_the_run() {
    type Choice = fn(&mut Results);
    let table: [(Choice, &str, usize); 7] = [
        (|then| leave_out(then, "b"), "a:+ b:+ c:+", 1),
        (|then| leave_out(then, "b"), "a:+ c:+", 0),
        (|then| leave_out(then, "b"), "a:+ a@two:+", 0),
        (|then| then.selection.shard = SHARD, "a:+ a@two:+ a@three:+", 2),
        (|then| then.selection.only = Some(Default::default()), "a:+ a@two:+", 1),
        (|then| then.selection.shard = SHARD, "a:+ c:+", 0),
        (|_| {}, "a:+ a@two:+", 0),
    ];
    for (row, (choose, after, uncovered)) in table.into_iter().enumerate() {
        let mut then = old(SCRIPT, "a:+");
        choose(&mut then);
        let gate = Gate::judge(&against(then), &new(SCRIPT, after));
        assert_eq!(gate.verdict, if uncovered > 0 { NotJudged } else { Pass }, "row {row}");
        assert_eq!(gate.comparison.unwrap().uncovered, uncovered, "row {row}");
    }
}

#[test]
fn a_script_does_not_stand_in_for_a_model() {
    for (model, scripted) in [
        ("scripted", true),
        ("scripted/big on codex", true),
        ("scripted on codex+scripted/b", true),
        ("scripted+real/m", false),
        ("scripted-ai/m", false),
    ] {
        assert_eq!(is_scripted(model), scripted, "{model}");
    }
    for (before, after, words, played) in [
        (REAL, SCRIPT, "a:+ b:+", 1),
        (REAL, SCRIPT, "a:!", 0),
        (SCRIPT, REAL, "a:+", 0),
        (REAL, REAL, "a:+", 0),
        (SCRIPT, SCRIPT, "a:+", 0),
    ] {
        let gate = Gate::judge(&against(old(before, "a:+")), &new(after, words));
        let is_said = gate.obstacles.iter().any(|obstacle| obstacle.contains("--model"));
        assert_eq!((gate.comparison.unwrap().played_by_script, is_said), (played, played > 0));
    }
}

#[test]
fn a_script_in_a_models_place_is_known_from_the_setups_alone() {
    let run = |parts: &[(&str, &str)]| {
        let mut all = old(SCRIPT, "");
        all.cells = parts.iter().flat_map(|(model, words)| old(model, words).cells).collect();
        all
    };
    let (real, script) = ((REAL, "a:+"), (SCRIPT, "a:+"));
    for (before, after, model) in [
        (&[real][..], &[script][..], Some(REAL)),
        (&[real, ("real/other", "a:+")], &[script], Some(REAL)),
        (&[script, (REAL, "a@two:+")], &[script, (SCRIPT, "a@two:+")], Some(REAL)),
        (&[real], &[real, script], None),
        (&[real], &[script, real], None),
        (&[real, script], &[script], None),
        (&[real], &[real], None),
        (&[real], &[(SCRIPT, "t/a:+")], None),
    ] {
        let baseline = run(before).into_baseline();
        assert_eq!(model_played_by_script(&baseline, &run(after).cells), model, "{after:?}");
    }
}

fn differences(then: Results, now: &Results) -> Vec<String> {
    let found = Gate::judge(&against(then), now).comparison.unwrap().differences;
    let side = |side: &Option<String>| side.clone().unwrap_or("-".into());
    found
        .iter()
        .map(|one| format!("{}: {} {}", one.what, side(&one.before), side(&one.after)))
        .collect()
}

#[test]
fn versions_are_compared_only_within_one_runtime() {
    for (before, after, listed) in [
        ("codex", "codex", &["version of codex: 1 2"][..]),
        ("codex@1", "codex", &["runtime: codex@1 codex", "version of codex: 1 2"]),
        ("claude-code", "codex", &["runtime: claude-code codex"]),
    ] {
        let mut then = old(SCRIPT, &format!("a@{before}:+"));
        let mut now = new(SCRIPT, &format!("a@{after}:+"));
        then.cells[0].runtime_version = Some("1".into());
        now.cells[0].runtime_version = Some("2".into());
        assert_eq!(differences(then, &now), listed);
    }
}

#[test]
fn a_spec_differs_if_it_changed_came_or_went_and_not_if_it_moved() {
    let specs = |files: &[(&str, &str)]| {
        files.iter().map(|(path, digest)| (path.to_string(), digest.repeat(64))).collect()
    };
    let (mut then, mut now) = (old("scripted/one", "a:+"), new("scripted/two", "a:+"));
    then.origin.specs = specs(&[("same", "0"), ("moved", "1"), ("edited", "2"), ("gone", "3")]);
    now.origin.specs = specs(&[("same", "0"), ("there", "1"), ("edited", "4")]);
    now.origin.sandbox = Some("bubblewrap".into());
    assert_eq!(
        differences(then, &now),
        [
            "model on builtin: scripted/one scripted/two",
            "sandbox: - bubblewrap",
            "spec edited: 222222222222 444444444444",
            "spec gone: 333333333333 -",
        ]
    );
}
