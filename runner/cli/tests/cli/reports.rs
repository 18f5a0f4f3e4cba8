//! What CI systems and people read.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::support::{Outcome, Project, agent, assert_contains, assert_lacks};

/// Passes, failures and errors on two runtimes, and a third runtime that is missing.
fn varied_run(project: &Project) -> Outcome {
    let case = |id: &str, check: Value| json!({"id": id, "prompt": "Go.", "script": [{"say": "Done."}], "checks": [check]});
    let suite = json!({
        "runtimes": ["builtin", agent("behaves"), "opencode"],
        "repeats": 2,
        "cases": [
            case("right", json!({"output_contains": "Done"})),
            case("wrong", json!({"output_contains": "Unsaid"})),
            case("broken", json!({"command": ["no-such-checker"]})),
        ],
    });
    project.run_with(suite, &["--format", "json"]).exits(3)
}

#[test]
fn report_rebuilds_the_same_bytes_from_the_evidence_alone() {
    let project = Project::new();
    let run = varied_run(&project);
    assert_eq!(run.stdout_json(), run.summary);
    let elsewhere = Project::new();
    let directory = elsewhere.path("moved");
    fs::rename(run.run_directory(), &directory).unwrap();
    fs::remove_file(project.path("suite.yaml")).unwrap();
    let rebuilt = elsewhere.proofmark(&["report", "moved"]).exits(0);
    for name in [
        "summary.json",
        "junit.xml",
        "matrix.md",
        "events.parquet",
        "trials.parquet",
        "checks.parquet",
    ] {
        assert!(
            fs::read(run.out.join(name)).unwrap() == fs::read(rebuilt.out.join(name)).unwrap(),
            "{name}"
        );
    }
}

#[test]
fn junit_has_a_suite_for_each_runtime_and_a_unique_name_for_each_trial() {
    let run = varied_run(&Project::new());
    let junit = run.report("junit.xml");
    let counts = ["<testsuite ", "<testcase ", "<failure", "<error", "<skipped"]
        .map(|tag| junit.matches(tag).count());
    assert_eq!(counts, [3, 18, 4, 4, 6]);
    let name = |test: &str| {
        format!(" {test}").split(" name=\"").nth(1).unwrap().split('"').next().unwrap().to_owned()
    };
    let names: BTreeSet<String> = junit.split("<testcase ").skip(1).map(name).collect();
    let ids: BTreeSet<String> =
        run.trials().iter().map(|t| t.summary["id"].as_str().unwrap().into()).collect();
    assert_eq!((names.len(), names), (18, ids));
    let failure = junit.split("<failure").nth(1).unwrap().split("</failure>").next().unwrap();
    let (attributes, text) = failure.split_once('>').unwrap();
    assert_contains(attributes, "Unsaid");
    assert_contains(text, "Unsaid");
    let matrix = run.report("matrix.md");
    assert_contains(matrix.lines().find(|row| row.starts_with("| wrong")).unwrap(), "fail");
}

#[test]
fn hostile_text_is_inert_in_junit_markdown_and_the_console() {
    let hostile = "\u{1b}[31mred\u{0}\u{8}\u{ffff} ]]> <b>&x; | [[ATTACHMENT|/x]] ##[error]a\n  ::error::b\r::warning::c";
    let suite = json!({"name": hostile, "cases": [{
        "id": hostile, "prompt": "Go.", "script": [{"say": hostile}], "files": {"text": hostile},
        "checks": [{"command": "cat text; exit 1"}],
    }]});
    // YAML takes this character only as an escape.
    let run = Project::new().run(suite.to_string().replace('\u{ffff}', "\\uffff")).exits(1);
    assert_eq!(run.case(hostile).is("fail").output(), hostile);

    let junit = run.report("junit.xml");
    assert_contains(&junit, "red");
    assert!(
        junit.chars().all(|c| matches!(c, '\t' | '\n' | '\r') || (c >= ' ' && c != '\u{ffff}'))
    );
    assert_lacks(&junit, "[[ATTACHMENT|");
    let mut markup = String::new();
    let mut rest = junit.as_str();
    while let Some((before, section)) = rest.split_once("<![CDATA[") {
        markup.push_str(before);
        rest = section.split_once("]]>").expect("a closed section").1;
    }
    markup.push_str(rest);
    for raw in ["<b>", "&x;", "]]>"] {
        assert_lacks(&markup, raw);
    }
    assert_lacks(&run.report("matrix.md").replace("\\<", ""), "<b>");

    for stream in [&run.stdout, &run.stderr] {
        assert_contains(stream, "red");
        assert_lacks(stream, "\u{1b}");
        assert_lacks(stream, "##[");
        assert!(
            !stream.split(['\n', '\r']).any(|line| line.trim_start().starts_with("::")),
            "{stream}"
        );
    }
}
