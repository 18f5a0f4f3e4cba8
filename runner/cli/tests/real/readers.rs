//! The reports, as DuckDB, pyarrow, junitparser and jsonschema read them.

use serde_json::{Value, json};

use crate::project;
use crate::support::{Project, repository};

pub fn read_with_others(project: &Project, arguments: &[&str]) -> Value {
    crate::python(project, "readers.py", arguments)
}

#[test]
fn other_readers_count_what_the_summary_counts() {
    const HOSTILE: &str = "]]> <a> \u{1b}[31m \u{0} \u{ffff} [[ATTACHMENT|x]]";
    let project = project();
    let suite = json!({
        "runtimes": ["builtin", "cursor"],
        "repeats": 2,
        "cases": [
            {"id": "passes", "prompt": "Go.", "script": [{"shell": "true"}, {"say": "Yes."}], "checks": [{"output_contains": "Yes"}]},
            {"id": HOSTILE, "prompt": "Go.", "script": [{"say": HOSTILE}], "checks": [{"output_contains": "Yes"}]},
            {"id": "breaks", "prompt": "Go.", "script": [{"fault": {"http": 500}}]},
            {"id": "hangs", "prompt": "Go.", "timeout": "1s", "script": [{"shell": "sleep 60"}]},
        ],
    });
    // YAML, and so a spec, can hold this character only as an escape.
    let suite = suite.to_string().replace('\u{ffff}', "\\uffff");
    let full = project.run_with(&suite, &["--out", "out/full"]).exits(3);
    let totals =
        json!({"pass": 2, "fail": 2, "timeout": 2, "error": 2, "unsupported": 8, "cancelled": 0});
    assert_eq!(full.summary["totals"], totals);
    let read = read_with_others(&project, &["reports", "out/full"]);
    let statuses = json!({"error": 2, "fail": 2, "pass": 2, "timeout": 2, "unsupported": 8});
    for reader in ["duckdb", "pyarrow"] {
        assert_eq!(
            read[reader],
            json!({"statuses": statuses, "events": full.events().len(), "checks": 4, "time": "UTC microseconds"})
        );
    }
    let junit = json!({"suites": ["builtin", "cursor"], "names": 16, "passed": 2, "Failure": 4, "Error": 2, "Skipped": 8});
    assert_eq!(read["junit"], junit);

    // A run with no usage and no checks, and one with no trial at all, share the schemas.
    let bare = project
        .run_with(&suite, &["--out", "out/bare", "--runtime", "cursor", "--store", "bare"])
        .exits(3);
    let log = std::fs::read_to_string(bare.run_directory().join("events.jsonl")).unwrap();
    project.write("empty/events.jsonl", log.split_inclusive('\n').next().unwrap());
    std::fs::rename(bare.run_directory().join("blobs"), project.path("empty/blobs")).unwrap();
    project.proofmark(&["report", "empty", "--out", "out/empty"]).exits(0);
    let together = read_with_others(&project, &["reports", "out/*"]);
    for reader in ["duckdb", "pyarrow"] {
        assert_eq!(together[reader]["statuses"]["unsupported"], 16);
    }
}

#[test]
fn the_committed_schemas_are_current_and_accept_the_shipped_specs() {
    let project = project();
    for kind in ["suite", "harness"] {
        let committed =
            std::fs::read_to_string(repository(&format!("specs/{kind}.schema.json"))).unwrap();
        assert_eq!(
            project.proofmark(&["schema", kind]).stdout,
            committed,
            "run `proofmark schema {kind}` again"
        );
    }
    let read = read_with_others(&project, &["schemas", &repository(".")]);
    assert_eq!(read["rejected"], json!(["misspelt"]));
    assert!(read["accepted"].as_u64().unwrap() >= 9);
}

#[test]
fn the_table_of_runtimes_in_the_docs_is_current() {
    let table =
        project().proofmark(&["runtimes", "capabilities", "--format", "markdown"]).exits(0).stdout;
    let page = std::fs::read_to_string(repository("docs/runtimes.md")).unwrap();
    assert!(page.contains(&table), "docs/runtimes.md should hold:\n{table}");
}

#[test]
fn in_totos_libraries_accept_a_signed_statement_and_duckdb_joins_a_data_set() {
    let project = project();
    let case = |word: &str| json!({"id": word, "prompt": "Go.", "script": [{"say": word}], "checks": [{"output_equals": "yes"}]});
    let commit =
        project.commit(&[("suite.yaml", &json!({"cases": [case("yes"), case("no")]}).to_string())]);
    let keys = "openssl genpkey -algorithm ed25519 -out key.pem && openssl pkey -in key.pem -pubout -out public.pem &&";
    project.proofmark_under(keys, &["run", "repo/suite.yaml", "--label", "night=1"]).exits(1);
    let signed = ["--label", "night=2", "--baseline", "latest", "--sign-key", "key.pem"];
    project.proofmark(&[&["run", "repo/suite.yaml"], &signed[..]].concat()).exits(0);
    project
        .proofmark(&[
            "export",
            "latest",
            "--format",
            "in-toto",
            "--sign-key",
            "key.pem",
            "--out",
            "out",
        ])
        .exits(0);
    project.proofmark(&["export", "--all", "--out", "all"]).exits(0);
    let mut read = crate::python(&project, "attestation.py", &["out"]);
    project.proofmark(&["audit"]).exits(0).says(read["key"].take().as_str().unwrap());
    let rows = json!([["1", commit, 2], ["2", commit, 2]]);
    assert_eq!(
        read,
        json!({"key": null, "signed": [true, false], "commit": commit, "result": ["WARNED", 1, 1], "rows": rows})
    );
}
