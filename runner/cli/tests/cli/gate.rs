//! `compare`, and `run` against a baseline.

use serde_json::{Value, json};

use crate::support::{Outcome, Project, Provider, Response};

/// Such as `a+ b- c!`, for a case that passes, one that fails and one that breaks.
fn suite(cases: &str) -> Value {
    let case = |word: &str| {
        let (id, fate) = word.split_at(word.len() - 1);
        let step = if fate == "!" { json!({"fault": {"http": 400}}) } else { json!({"say": fate}) };
        json!({"id": id, "tags": [id], "prompt": "Go.", "script": [step], "checks": [{"output_equals": "+"}]})
    };
    json!({"cases": cases.split(' ').map(case).collect::<Vec<_>>()})
}

fn with_baseline(suite: &Value, options: &[&str]) -> Project {
    let project = Project::new();
    let summary = project.run_with(suite, options).report("summary.json");
    project.write("base.json", format!("\u{feff}{}", summary.replace('\n', "\r\n")));
    project
}

fn gated(project: &Project, suite: &Value, options: &[&str]) -> Outcome {
    project.run_with(suite, &[&["--baseline", "base.json"], options].concat())
}

fn changes(outcome: &Outcome) -> Vec<String> {
    let changes = outcome.summary["gate"]["comparison"]["changes"].as_array().unwrap().iter();
    changes
        .map(|case| {
            format!("{} {}", case["change"].as_str().unwrap(), case["case"].as_str().unwrap())
        })
        .collect()
}

#[test]
fn scripted_cases_gate_exactly() {
    let project = with_baseline(&suite("a+ b- c+"), &[]);
    for (now, options, code, listed) in [
        ("a+ b- c+", &[][..], 0, &[][..]),
        ("a- b+ c+", &[], 1, &["regressed a", "fixed b"]),
        ("a+ b- c+ d+", &[], 0, &["added d"]),
        ("a+ b- c+ d-", &[], 1, &["added d"]),
        ("a+ b-", &[], 1, &["removed c"]),
        ("a+ b-", &["--allow-removed"], 0, &["removed c"]),
        ("a+ b- c-", &["--filter", "a"], 0, &[]),
        ("a+", &["--tag", "a"], 0, &[]),
        ("a+ b- c!", &[], 3, &["not_judged c"]),
        ("a+ b! c+", &[], 3, &["not_judged b"]),
        ("a+ b- c!", &["--max-error-rate", "34%"], 0, &["not_judged c"]),
        ("a+ b- c+", &["--min-pass-rate", "0.7"], 1, &[]),
    ] {
        let outcome = gated(&project, &suite(now), options).exits(code);
        assert_eq!(changes(&outcome), listed, "{now} {options:?}");
        let compared = [
            &["compare", "base.json", "latest"][..],
            if options.contains(&"a") { &[] } else { options },
        ]
        .concat();
        project.proofmark(&compared).exits(code);
    }
}

#[test]
fn excluding_a_case_or_an_error_in_the_baseline_hides_no_failure() {
    let mut excluding = suite("a+ b-");
    excluding["exclude"] = json!([{"case": "b"}]);
    assert_eq!(
        changes(&gated(&with_baseline(&suite("a+ b+"), &[]), &excluding, &[]).exits(1)),
        ["removed b"]
    );
    assert_eq!(
        changes(&gated(&with_baseline(&suite("a+ b!"), &[]), &suite("a+ b-"), &[]).exits(1)),
        ["new_failure b"]
    );
}

#[test]
fn rates_gate_without_a_baseline() {
    let project = Project::new();
    for (cases, options, code) in [
        ("a+ b-", ["--min-pass-rate", "50%"], 0),
        ("a+ b-", ["--min-pass-rate", "0.51"], 1),
        ("a+ b!", ["--min-pass-rate", "0.5"], 3),
        ("a+ b!", ["--max-error-rate", "0.5"], 0),
        ("a+ b!", ["--max-error-rate", "0.4"], 3),
        ("a- b!", ["--max-error-rate", "0.5"], 1),
        ("a! b!", ["--max-error-rate", "1"], 3),
        ("a+ b+", ["--min-pass-rate", "90"], 2),
    ] {
        project.run_with(suite(cases), &options).exits(code);
    }
}

#[test]
fn a_changed_model_pairs_like_with_like_and_is_listed() {
    let project = with_baseline(&suite("a+ b+"), &["--model", "scripted/one"]);
    let outcome = gated(&project, &suite("a+ b-"), &["--model", "scripted/two"]).exits(1);
    assert_eq!(changes(&outcome), ["regressed b"]);
    let listed = outcome.report("matrix.md");
    outcome.says("spec suite.yaml").says("model on builtin");
    assert_eq!(project.proofmark(&["report", "latest"]).exits(0).report("matrix.md"), listed);
}

#[test]
fn sampled_cases_fail_only_past_the_level_unless_they_are_replayed() {
    let provider = Provider::start(|request| Response::text(request.wire(), &[request.prompt()]));
    let sampled = |cases: usize, failing: usize| {
        let case = |index| json!({"id": format!("c{index}"), "prompt": if index < failing { "no" } else { "yes" }, "checks": [{"output_equals": "yes"}]});
        provider.suite((0..cases).map(case).collect())
    };
    let project = with_baseline(&sampled(20, 0), &[]);
    gated(&project, &sampled(20, 2), &[]).exits(0).says("within noise");
    gated(&project, &sampled(20, 2), &["--level", "0.1"]).exits(1).says("more than noise");
    gated(&project, &sampled(20, 1), &[]).exits(0);
    gated(&project, &sampled(20, 1), &["--replay", "latest"]).exits(1);
}

#[test]
fn a_baseline_that_is_missing_edited_or_unrelated_is_never_green() {
    let project = with_baseline(&suite("a+ b+"), &[]);
    let mut renamed = suite("a- b-");
    renamed["name"] = json!("other");
    gated(&project, &renamed, &["--allow-removed"]).exits(1).says("nothing was compared");
    project.write(
        "base.json",
        project.read("base.json").replacen("\"status\": \"pass\"", "\"status\": \"fail\"", 1),
    );
    gated(&project, &suite("a- b+"), &[]).exits(4);
    project.run_with(suite("a+"), &["--baseline", "none.json"]).exits(2);
}
