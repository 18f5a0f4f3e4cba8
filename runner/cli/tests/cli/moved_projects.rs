//! Runs that are taken up again after their project has moved.

use std::fs;

use serde_json::json;

use crate::support::{Outcome, Project};

/// Runs the binary in `../NAME/work`.
fn within(project: &Project, name: &str, arguments: &[&str]) -> Outcome {
    let [store, out] =
        [format!("../{name}/store"), "../out".into()].map(|path| project.path(&path));
    let places = ["--store", store.to_str().unwrap(), "--out", out.to_str().unwrap()];
    project.proofmark_under(&format!("cd ../{name}/work &&"), &[arguments, &places].concat())
}

/// A run in `../one`, of files that are named by absolute paths. The case `b` fails on its harness.
fn first_run(project: &Project) -> Outcome {
    let case = |id: &str, file: &str| json!({"id": id, "prompt": "Go.", "files": {file: ""}, "hidden": "hidden", "script": [{"say": "Done."}]});
    let steps = json!({"enabled": true, "fail_on_error": true, "custom_steps": [{"name": "tidy", "command": "test ! -e litter"}]});
    project
        .write("../one/work/suite.yaml", json!({"cases": [case("a", "x"), case("b", "litter")]}));
    project.write("../one/work/hidden/answer", "42");
    project.write("../one/base.yaml", "inherits: permissive");
    project.write(
        "../one/strict.yaml",
        json!({"name": "strict", "inherits": "./base.yaml", "checks": steps}),
    );
    let [suite, harness] =
        ["../one/work/suite.yaml", "../one/strict.yaml"].map(|path| project.path(path));
    let run =
        ["run", suite.to_str().unwrap(), "--harness", harness.to_str().unwrap(), "--jobs", "1"];
    within(project, "one", &run).exits(1)
}

fn rename(project: &Project, from: &str, to: &str) {
    fs::rename(project.path(&format!("../{from}")), project.path(&format!("../{to}"))).unwrap();
}

/// Leaves a run as a kill just after its first finished trial would.
fn cut_short(outcome: &Outcome) {
    let path = outcome.run_directory().join("events.jsonl");
    let log = fs::read_to_string(&path).unwrap();
    let finished = log.find(r#""kind":"trial.finished""#).unwrap();
    fs::write(&path, &log[..=finished + log[finished..].find('\n').unwrap()]).unwrap();
    fs::remove_file(path.with_file_name("seal.json")).unwrap();
}

#[test]
fn a_run_is_resumed_where_its_project_now_is_unless_a_spec_has_changed() {
    let (project, resume) = (Project::new(), ["run", "--resume", "latest"]);
    cut_short(&first_run(&project));
    rename(&project, "one", "two");
    project.write("../two/base.yaml", "inherits: read-only");
    within(&project, "two", &resume).exits(2).says("base.yaml has changed");
    project.write("../two/base.yaml", "inherits: permissive");
    assert_eq!(within(&project, "two", &resume).exits(1).column("status"), ["pass", "fail"]);
}

#[test]
fn so_is_it_rerun_regraded_and_replayed() {
    let project = Project::new();
    let first = first_run(&project);
    let id = first.summary["run"].as_str().unwrap();
    rename(&project, "one", "two");
    let rerun = within(&project, "two", &["run", "--rerun-failed", id]).exits(1);
    assert_eq!(rerun.column("case"), ["b"]);

    let replay = within(&project, "two", &["run", "--replay", id, "--jobs", "1"]).exits(1);
    assert_eq!(replay.column("status"), ["pass", "fail"]);
    cut_short(&replay);
    rename(&project, "two", "three");
    let resumed = within(&project, "three", &["run", "--resume", "latest"]).exits(1);
    assert_eq!(resumed.column("status"), ["pass", "fail"]);

    // Only a regrade that finds the harness can notice that its step has changed.
    let harness = project.read("../three/strict.yaml");
    project.write("../three/strict.yaml", harness.replace("litter", "x"));
    let regraded = within(&project, "three", &["regrade", id, "suite.yaml"]).exits(1);
    assert_eq!(regraded.column("status"), ["fail", "pass"]);
}

#[test]
fn a_suite_that_was_deleted_is_not_taken_for_another_of_its_name() {
    let project = Project::new();
    first_run(&project);
    project.copy(project.path("../one").to_str().unwrap(), "../two");
    fs::remove_file(project.path("../one/work/suite.yaml")).unwrap();
    within(&project, "two", &["run", "--rerun-failed", "latest"]).exits(2).says("one/work/suite");
}
