//! Provenance, `verify --reports` and `audit`.

use serde_json::{Value, json};

use crate::support::{Project, assert_contains, assert_has_all_of, assert_lacks};

fn suite() -> Value {
    json!({"harness": "read-only", "cases": [
        {"id": "a", "prompt": "Go.", "script": [{"say": "Yes."}], "checks": [{"command": ["sh", "./grade.sh"]}]},
        {"id": "b", "prompt": "Go.", "script": [{"say": "No."}], "checks": [{"output_contains": "Yes"}]},
    ]})
}

/// A repository with a suite, in a job of GitHub's. Also returns its commit.
fn checkout() -> (Project, String) {
    let variables = [
        ("ACTIONS", "true"),
        ("SERVER_URL", "https://git.example"),
        ("REPOSITORY", "o/r"),
        ("RUN_ID", "7"),
        ("JOB", "evals"),
    ];
    let project = variables.iter().fold(Project::new().with_program("git"), |it, (name, value)| {
        it.env(&format!("GITHUB_{name}"), value)
    });
    let commit = project.commit(&[("suite.yaml", &suite().to_string()), ("grade.sh", "true")]);
    let remote = "[remote \"origin\"]\nurl = https://me:hunter22@git.example/o/r.git\n";
    project.write("repo/.git/config", project.read("repo/.git/config") + remote);
    (project, commit)
}

#[test]
fn a_run_records_where_it_came_from_and_its_own_outputs_leave_that_clean() {
    let (project, commit) = checkout();
    let run = || {
        project
            .proofmark(&["run", "repo/suite.yaml", "--label", "kind=nightly", "--out", "repo/out"])
            .exits(1)
    };
    project.write("repo/out/note", "");
    let outcome = run();
    let ci = json!({"system": "github", "job": "evals", "url": "https://git.example/o/r/actions/runs/7"});
    let expected = json!({"labels": {"kind": "nightly"}, "provenance": {
        "commit": commit, "branch": "main", "repository": "https://git.example/o/r.git", "dirty": false, "ci": ci,
    }});
    assert_has_all_of(&outcome.summary, &expected, "summary");
    outcome.assert_nowhere("hunter22");
    project.write("repo/new.txt", "");
    assert_eq!(run().summary["provenance"]["dirty"], true);
    project.proofmark(&["export", "latest", "--format", "in-toto"]).exits(0);
    let statement: Value =
        serde_json::from_str(&project.read(".proofmark/reports/in-toto.json")).unwrap();
    assert_eq!(
        (statement["subject"].as_array().unwrap().len(), &statement["predicate"]["result"]),
        (1, &json!("FAILED"))
    );
}

#[test]
fn an_artifact_alone_names_its_commit_policy_and_graders_and_an_edited_report_is_caught() {
    let (project, commit) = checkout();
    let base =
        project.proofmark(&["run", "repo/suite.yaml", "--store", "base"]).exits(1).run_directory();
    project.proofmark(&["run", "repo/suite.yaml", "--baseline", base.to_str().unwrap()]).exits(0);
    let auditor = Project::new();
    auditor.copy(project.path(".proofmark").to_str().unwrap(), "artifact");
    let said = auditor.proofmark(&["audit", "artifact"]).exits(0).stdout;
    let baseline = base.file_name().unwrap().to_str().unwrap();
    for part in [
        &*commit,
        "allow_write=false",
        "grade.sh",
        "output_contains (1)",
        baseline,
        "from this evidence: junit.xml",
    ] {
        assert_contains(&said, part);
    }
    assert!(said.lines().count() <= 24, "{said}");

    let verify = || auditor.proofmark(&["verify", "artifact", "--reports", "artifact/reports"]);
    for name in [
        "junit.xml",
        "summary.json",
        "matrix.md",
        "report.html",
        "trials.parquet",
        "checks.parquet",
        "events.parquet",
    ] {
        let path = auditor.path(&format!("artifact/reports/{name}"));
        let whole = std::fs::read(&path).unwrap();
        let mut edited = whole.clone();
        edited[whole.len() * 2 / 3] ^= 0x40;
        std::fs::write(&path, edited).unwrap();
        verify().exits(4).says(name);
        auditor.proofmark(&["audit", "artifact"]).exits(4).says("NOT FROM THIS EVIDENCE");
        std::fs::write(&path, whole).unwrap();
    }
    verify().exits(0);
    auditor.proofmark(&["verify", "artifact", "--reports", "."]).exits(4).says("no report");
    project
        .proofmark(&["verify", base.to_str().unwrap(), "--reports", ".proofmark/reports"])
        .exits(4);
}

#[test]
fn shards_whose_agent_differs_are_not_merged_and_other_commits_are_unknown() {
    let (project, _) = checkout();
    let agent =
        json!({"name": "own", "backend": "command", "config": {"command": ["sh", "./agent.sh"]}});
    let suite = json!({"runtimes": [agent], "cases": [{"id": "a", "prompt": "Go."}, {"id": "b", "prompt": "Go."}]});
    project.commit(&[("suite.yaml", &suite.to_string()), ("agent.sh", "echo one")]);
    let shard = |part: &str| {
        project.proofmark(&[
            "run",
            "repo/suite.yaml",
            "--shard",
            part,
            "--label",
            &format!("part={part}"),
            "--label",
            "all=1",
        ])
    };
    assert_eq!(
        shard("1/2").summary["provenance"]["programs"]["own"]["sha256"].as_str().unwrap().len(),
        64
    );
    project.commit(&[("notes", "x")]);
    shard("2/2");
    let merged = project.proofmark(&["merge", "latest", "latest~1"]);
    assert_has_all_of(
        &merged.summary["provenance"],
        &json!({"commit": null, "branch": "main"}),
        "provenance",
    );
    assert_eq!(merged.summary["labels"], json!({"all": "1"}));
    project.write("repo/agent.sh", "echo two");
    shard("2/2");
    project
        .proofmark(&["merge", "latest", "label:part=1/2"])
        .exits(2)
        .says("agent.sh of the runtime own differs");
}

#[test]
fn nothing_vouches_for_a_commit_or_a_report_that_it_should_not() {
    let (project, commit) = checkout();
    let attest = || {
        project.proofmark(&["export", "latest", "--format", "in-toto"]).exits(0);
        project.read(".proofmark/reports/in-toto.json")
    };
    project.proofmark(&["run", "repo/suite.yaml", "--min-pass-rate", "0.5"]).exits(0);
    assert_contains(&attest(), &commit);
    assert_contains(&attest(), "--min-pass-rate 0.5");
    project.proofmark(&["regrade", "latest", "repo/suite.yaml", "--filter", "a"]).exits(0);
    assert!(!project.path(".proofmark/reports/in-toto.json").exists());
    assert_lacks(&attest(), &commit);
    assert_contains(&attest(), "--filter a");

    project.write(".proofmark/reports/junit.xml", "<testsuites/>");
    std::fs::remove_file(project.path(".proofmark/reports/summary.json")).unwrap();
    project.proofmark(&["audit"]).exits(4).says("junit.xml");

    project.commit(&[("data/rows", "1")]);
    project.write("repo/data/rows", "2");
    let outcome = project.proofmark(&["run", "repo/suite.yaml", "--out", "repo/data"]);
    assert_eq!(outcome.summary["provenance"]["dirty"], true);
}
