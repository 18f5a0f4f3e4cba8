//! The action's own shell steps, with GitHub's variables and files.

use serde_json::{Value, json};

use crate::support::{Project, assert_contains, repository};
use crate::{clean_path, project, python, required};

fn act(project: &Project, mut inputs: Value) -> Value {
    inputs["binary"] = json!(env!("CARGO_BIN_EXE_proofmark"));
    let (path, home) = (clean_path(), required("PROOFMARK_HOME"));
    let job =
        json!({"inputs": inputs, "env": {"PATH": path.to_str(), "PROOFMARK_HOME": home.to_str()}});
    python(project, "action.py", &[&repository(".github/actions/proofmark"), &job.to_string()])
}

fn case(id: &str, step: Value) -> Value {
    json!({"id": id, "prompt": "Go.", "script": [step, {"say": "Done."}], "checks": [{"file_exists": "made"}]})
}

#[test]
fn a_red_run_still_gives_totals_a_summary_and_its_evidence() {
    let project = project();
    let name = "$(touch marker) 'a'; b.yaml";
    project.write(name, json!({"cases": [case("good", json!({"shell": "touch made"})), case("bad", json!({"shell": "true"}))]}));
    let job = act(
        &project,
        json!({"paths": name, "runtimes": "builtin, codex", "sandbox": "bubblewrap", "args": "--repeats=2\n--filter=*"}),
    );
    assert_eq!(
        [&job["code"], &job["outputs"]["pass"], &job["outputs"]["fail"]],
        [&json!(1), &json!("4"), &json!("4")],
        "{}",
        job["log"]
    );
    assert_contains(job["summary"].as_str().unwrap(), "4 pass, 4 fail");
    assert_contains(
        job["log"].as_str().unwrap(),
        &format!("::error file={name},line=1,title=bad::"),
    );
    let evidence = job["outputs"]["evidence"].as_str().unwrap();
    assert!(
        evidence.starts_with(job["uploaded"].as_str().unwrap()) && !project.path("marker").exists()
    );
    project.proofmark(&["verify", evidence]).exits(0);
    let gated = act(&project, json!({"paths": name, "baseline": evidence, "runtimes": "builtin"}));
    assert_eq!(gated["code"], 0, "{}", gated["log"]);
}

#[test]
fn shards_merge_and_the_probes_run() {
    let project = project();
    project.write(
        "proofmark.yaml",
        json!({"repeats": 3, "cases": [case("good", json!({"shell": "touch made"}))]}),
    );
    let runs = ["1/2", "2/2"].map(|shard| {
        act(&project, json!({"shard": shard}))["outputs"]["evidence"].as_str().unwrap().to_owned()
    });
    let merged = act(&project, json!({"command": "merge", "paths": runs.join("\n")}));
    assert_eq!((&merged["code"], &merged["outputs"]["pass"]), (&json!(0), &json!("3")));
    let probed = act(
        &project,
        json!({"command": "probe", "args": "--filter=read-only*", "baseline": repository("reports/probes.json")}),
    );
    assert_eq!(probed["code"], 0, "{}", probed["log"]);
    assert_contains(probed["summary"].as_str().unwrap(), "holds");
}

#[test]
fn a_cancelled_job_gets_its_reports_from_a_signal_to_the_first_process() {
    let project = project();
    let started = format!("touch {}; sleep 600", project.path("cancel-now").display());
    project.write("proofmark.yaml", json!({"cases": [case("slow", json!({"shell": started}))]}));
    let job = act(&project, json!({"sandbox": "none"}));
    assert_eq!(
        [&job["code"], &job["outputs"]["cancelled"], &job["outputs"]["sealed"]],
        [&json!(130), &json!("1"), &json!("false")]
    );
    assert!(job["uploaded"].is_string());
}

#[test]
fn the_starter_workflow_passes_actionlint() {
    let project = project();
    project.proofmark(&["init", "--workflow"]).exits(0);
    let linted = std::process::Command::new("actionlint")
        .arg(project.path(".github/workflows/proofmark.yml"))
        .output()
        .unwrap();
    assert!(linted.status.success(), "{}", String::from_utf8_lossy(&linted.stdout));
}
