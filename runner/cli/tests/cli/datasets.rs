//! Cases from files of rows, and the ways to choose among them.

use serde_json::{Value, json};

use crate::support::Project;

fn echoing(dataset: &str) -> Value {
    json!({"cases": [{"dataset": dataset, "id": "{{ id }}", "prompt": "Say it.", "script": [{"say": "{{ text }}"}]}]})
}

#[test]
fn every_saved_form_gives_the_same_cases() {
    let project = Project::new();
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let lines = "{\"id\":\"007\",\"text\":\"1.10\"}\n{\"id\":\"b\",\"text\":\"é, \\\"x\\\"\"}\n";
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut zipped, lines.as_bytes()).unwrap();
    for (name, bytes) in [
        ("clean.csv", "id,text\n007,1.10\nb,\"é, \"\"x\"\"\"\n".into()),
        (
            "excel.CSV",
            "\u{feff}ID;Text;;\r\n007;1.10;;\r\n;;;\r\nb;\"é, \"\"x\"\"\";;\r\n\r\n".into(),
        ),
        ("titled.csv", "Evals for March\n\nid,text\n007,1.10\nb,\"é, \"\"x\"\"\"".into()),
        ("wide.tsv", utf16("\u{feff}id\ttext\r\n007\t1.10\r\nb\té, \"x\"\r\n")),
        ("clean.jsonl", lines.into()),
        ("spaced.jsonl", format!("\u{feff}\r\n{}", lines.replace('\n', "\r\n\r\n")).into()),
        ("list.json", r#"[{"id": "007", "text": 1.10}, {"id": "b", "text": "é, \"x\""}]"#.into()),
        ("rows.jsonl.gz", zipped.finish().unwrap()),
    ] {
        std::fs::write(project.path(name), bytes).unwrap();
        let outcome = project.run(echoing(name)).exits(0);
        assert_eq!(outcome.column("case"), ["007", "b"], "{name}");
        assert_eq!(outcome.column("output"), ["1.10", "é, \"x\""], "{name}");
    }
}

#[test]
fn a_bad_row_is_named_by_file_and_line_and_nothing_runs() {
    let project = Project::new();
    for (name, text, place, cause) in [
        ("a.csv", "id,text\na,\"two\nlines\"\nb\n", "a.csv:4", "1 columns"),
        ("b.csv", "id,text\na,1,2\n", "b.csv:2", "3 columns"),
        ("c.csv", "id,text\na,1\nb,2\na,3\n", "c.csv:4", "line 2"),
        ("d.csv", "id,words\na,1\n", "d.csv:2", "text"),
        ("e.csv", "id,text\na,\"open\nb,2\n", "e.csv:2", "never closed"),
        ("f.jsonl", "{\"id\":\"a\",\"text\":\"1\"}\n\n{\"id\":\"b\"}\n", "f.jsonl:3", "text"),
        ("g.jsonl", "{\"id\":\"a\",\"text\":\"1\"}\n{\"id\":\n", "g.jsonl:2", "not JSON"),
        ("i.csv", "id,text\n# Ours.\na,1\n", "i.csv:2", "a comment"),
        ("h.csv", "id,text\n", "h.csv", "no rows"),
    ] {
        project.write(name, text).run(echoing(name)).exits(2).says(place).says(cause);
    }
    assert!(!project.path(".proofmark/runs").exists());
}

#[test]
fn a_row_that_looks_like_code_arrives_unchanged() {
    const TEXT: &str = "{{ x }} {# {% $(touch marker) `touch marker` '; touch marker; ' .*";
    let project = Project::new();
    let mut suite = echoing("rows.jsonl");
    suite["cases"][0]["checks"] = json!([
        {"output_equals": "{{ text }}"}, {"output_matches": "^{{ text }}$"},
        {"command": "printf %s {{ text }} > said"}, {"file_equals": {"path": "said", "text": "{{ text }}"}}, {"file_absent": "marker"},
    ]);
    let outcome = project.write("rows.jsonl", json!({"id": "a", "text": TEXT})).run(suite).exits(0);
    assert_eq!(outcome.only().output(), TEXT);
}

#[test]
fn tags_and_samples_choose_stably_and_a_dry_run_starts_nothing() {
    let project = Project::new();
    let rows = |count: usize| {
        (0..count).fold("id,text\n".to_owned(), |rows, row| {
            format!("{rows}r{row},{}\n", ["even", "odd"][row % 2])
        })
    };
    let mut suite = echoing("rows.csv");
    suite["cases"][0]["tags"] = json!(["{{ text }}"]);
    let listed = |options: &[&str]| -> Vec<String> {
        let outcome = project.run_with(&suite, &[options, &["--dry-run"]].concat()).exits(0);
        outcome.stdout.lines().map(str::to_owned).collect()
    };
    project.write("rows.csv", rows(40));
    assert_eq!(listed(&["--tag", "odd"]).len(), 20);
    let sample = listed(&["--sample", "10"]);
    assert_eq!((sample.len(), &sample), (10, &listed(&["--sample", "10", "--seed", "0"])));
    assert_ne!(sample, listed(&["--sample", "10", "--seed", "1"]));
    project.write("rows.csv", rows(41));
    assert!(listed(&["--sample", "10"]).iter().filter(|id| !sample.contains(id)).count() <= 1);
    assert!(!project.path(".proofmark").exists());
    project.run_with(&suite, &["--tag", "od"]).exits(2).says("odd");
}

#[test]
fn a_task_file_runs_as_a_suite() {
    let provider = crate::support::Provider::saying("Paris, in France.");
    let project = Project::new().env("OLLAMA_BASE_URL", &provider.url);
    let tasks = json!({"metadata": {"id": "geography"}, "tasks": [
        {"id": "a", "prompt": "Where?", "split": "held-in", "expect_contains": ["Paris", "France"]},
        {"id": "b", "prompt": "Where?", "split": "held-out", "tags": ["italy"], "expect_contains": 504},
    ]});
    assert_eq!(
        project.run_with(&tasks, &["--model", "ollama/m"]).exits(1).column("status"),
        ["pass", "fail"]
    );
    project.run_with(&tasks, &["--model", "ollama/m", "--tag", "held-in"]).exits(0);
    project
        .run_with(&tasks, &["--model", "ollama/m", "--tag", "italy"])
        .exits(1)
        .only()
        .because("504");
}
