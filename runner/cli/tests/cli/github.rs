//! What a run shows inside GitHub Actions.

use serde_json::json;

use crate::support::{Outcome, Project, assert_contains};

fn in_actions() -> Project {
    let project = Project::new().env("GITHUB_ACTIONS", "true");
    let (summary, checkout) = (project.path("../summary.md"), project.path("../"));
    project.env("GITHUB_STEP_SUMMARY", summary).env("GITHUB_WORKSPACE", checkout)
}

/// The lines that GitHub would obey.
fn commands(outcome: &Outcome) -> Vec<&str> {
    let lines =
        [&outcome.stdout, &outcome.stderr].into_iter().flat_map(|text| text.split(['\r', '\n']));
    lines.filter(|line| line.trim_start().starts_with("::") || line.contains("##[")).collect()
}

fn failing(count: usize, answer: &str) -> String {
    let case = |index| json!({"id": format!("c{index}, 50%"), "prompt": "Go.", "script": [{"say": answer}], "checks": [{"output_equals": "yes"}]});
    (0..count).fold("cases:\n".to_owned(), |suite, index| format!("{suite}  - {}\n", case(index)))
}

#[test]
fn failures_are_annotated_at_their_lines_within_githubs_limits() {
    let project = in_actions();
    let outcome = project.run_with(failing(25, &"no\n".repeat(5000)), &["--repeats", "4"]).exits(1);
    let lines = commands(&outcome);
    assert_eq!(lines.len(), 10);
    assert!(
        lines[1].starts_with("::error file=project/suite.yaml,line=3,title=c1%2C 50%25::fail "),
        "{}",
        lines[1]
    );
    assert!(lines.iter().all(|line| line.len() <= 4096));
    assert_contains(lines[9], "16 more cases");
}

#[test]
fn agent_text_is_never_a_workflow_command() {
    let project = in_actions();
    let text = "a\n  ::set-env name=A::b\r::stop-commands::x ##[error]y %0A::error::z";
    let suite = json!({"cases": [{"id": text, "prompt": "Go.", "script": [{"say": text}], "checks": [{"command": "cat \"$PROOFMARK_ANSWER_FILE\"; false"}]}]});
    for format in ["table", "markdown", "json"] {
        let outcome = project.run_with(&suite, &["--format", format]).exits(1);
        let lines = commands(&outcome);
        assert!(
            lines.len() == 1 && lines[0].starts_with("::error file=") && !lines[0].contains("##["),
            "{lines:?}"
        );
    }
    assert!(commands(&project.proofmark(&["show", "latest", "suite/"]).exits(0)).is_empty());
}

#[test]
fn a_known_failure_is_not_annotated_and_the_summary_has_the_change() {
    let project = in_actions();
    project.run(failing(1, "no")).exits(1);
    let outcome = project
        .write("../summary.md", "Earlier.\n")
        .run_with(failing(2, "no"), &["--baseline", "latest"])
        .exits(1);
    let lines = commands(&outcome);
    assert!(
        lines.len() == 2 && lines[0].contains("Gate%3A failed") && lines[1].contains("line=3"),
        "{lines:?}"
    );
    let summary = project.read("../summary.md");
    ["Earlier.\n", "0 pass, 2 fail", "1 added", "| case |"]
        .iter()
        .for_each(|part| assert_contains(&summary, part));
}

#[test]
#[ignore = "a sweep of .ci/full"]
fn ten_thousand_failures_fit_every_limit() {
    let project = in_actions();
    let rows: String =
        (0..10_000).map(|row| format!("{row}{}\n", "-long-name".repeat(8))).collect();
    let suite = json!({"harness": "no-tool", "cases": [{
        "dataset": "rows.csv", "id": "{{ id }}", "prompt": "Go.", "script": [{"say": "<&>".repeat(700)}], "checks": [{"output_equals": "yes"}],
    }]});
    project.write("../summary.md", "x".repeat(900_000)).write("rows.csv", format!("id\n{rows}"));
    let outcome = project.run_with(suite, &["--jobs", "16"]).exits(1);
    let summary = project.read("../summary.md");
    assert!(summary.len() < 1 << 20);
    assert_contains(&summary[900_000..900_200], "10000 fail");
    let (junit, page) = (outcome.report("junit.xml"), outcome.report("report.html"));
    assert!(
        junit.len() < 30_000_000 && page.len() < 20_000_000,
        "{} and {}",
        junit.len(),
        page.len()
    );
    assert_eq!(junit.matches("<failure").count(), 10_000);
    assert_contains(&page, "transcripts are cut short");
}

#[test]
fn init_writes_a_workflow_beside_a_suite_that_passes() {
    let project = Project::new();
    project.proofmark(&["init", "--workflow"]).exits(0);
    assert_contains(&project.read(".github/workflows/proofmark.yml"), "paths: \"proofmark.yaml\"");
    project.proofmark(&["run"]).exits(0);
    project.proofmark(&["init", "--workflow"]).exits(2);
}
