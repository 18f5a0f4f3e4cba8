//! The action's own shell steps, with GitHub's variables and files.

use std::cell::Cell;
use std::process::Command;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{
    Project, Provider, Response, Server, assert_contains, free_port, repository, wait_until,
};
use crate::{clean_path, project, python, required};

const WORKFLOW: &str = ".github/workflows/proofmark.yml";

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

/// A release whose archive holds a script that becomes this build, served over HTTP.
fn release(project: &Project) -> (Server, String) {
    let tag = concat!("v", env!("CARGO_PKG_VERSION"));
    let (folder, name) = (
        format!("../web/our/tool/releases/download/{tag}"),
        format!("proofmark-{tag}-x86_64-unknown-linux-gnu"),
    );
    project.write(
        &format!("{folder}/{name}/proofmark"),
        format!("#!/bin/sh\nexec {} \"$@\"", env!("CARGO_BIN_EXE_proofmark")),
    );
    let pack = format!(
        "chmod +x */proofmark && tar -czf {name}.tar.gz {name} && sha256sum *.gz >SHA256SUMS"
    );
    assert!(
        Command::new("sh")
            .args(["-c", &pack])
            .current_dir(project.path(&folder))
            .status()
            .unwrap()
            .success()
    );
    let port = free_port();
    let mut serve = Command::new(required("PROOFMARK_TEST_PYTHON"));
    serve
        .args(["-m", "http.server", "--bind", "127.0.0.1", &port.to_string()])
        .current_dir(project.path("../web"));
    let server = Server::start(&mut serve);
    wait_until("the release is served", || {
        std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    (server, format!("http://127.0.0.1:{port}"))
}

#[test]
fn the_starter_workflow_goes_from_a_green_pull_request_to_a_red_one() {
    let project = Project::new();
    project.proofmark(&["init", "--workflow", "--source", "our/tool"]).exits(0);
    let linted = Command::new("actionlint").arg(project.path(WORKFLOW)).output().unwrap();
    assert!(linted.status.success(), "{}", String::from_utf8_lossy(&linted.stdout));
    let good = project.read("proofmark.yaml") + "runtimes: [builtin, codex]\n";
    let bad = good.replace("say: I am done.", "say: I gave up.");

    let comments = Arc::new(Mutex::new(vec![
        json!({"id": 1, "user": {"type": "User"}, "body": "Looks good."}),
    ]));
    let kept = comments.clone();
    let api = Provider::start(move |request| {
        let mut comments = kept.lock();
        let own = json!({"id": 2, "user": {"type": "Bot"}, "body": request.body["body"]});
        assert_eq!(request.headers["authorization"], "Bearer made-up-token");
        match (&*request.method, &*request.target) {
            ("POST", "/repos/a/b/issues/7/comments") => comments.push(own),
            ("PATCH", "/repos/a/b/issues/comments/2") => comments[1] = own,
            _ => {}
        }
        Response::json(200, json!(*comments))
    });
    let ((_server, web), jobs) = (release(&project), Cell::new(100));
    let job = |suite: &str, event: &str| {
        project.write("proofmark.yaml", suite);
        let number = jobs.replace(jobs.get() + 1).to_string();
        let is_pull = event == "pull_request";
        let context = json!({
            "github.event_name": event, "github.run_id": number, "github.token": "made-up-token",
            "github.ref_name": if is_pull { "7/merge" } else { "main" }, "github.event.repository.default_branch": "main",
            "github.event.pull_request.number": is_pull.then_some(7), "inputs.accept": event == "workflow_dispatch",
        });
        let env = json!({
            "PATH": clean_path().to_str(), "PROOFMARK_HOME": required("PROOFMARK_HOME").to_str(), "GITHUB_RUN_ID": number,
            "GITHUB_SERVER_URL": web, "GITHUB_API_URL": api.url, "GITHUB_REPOSITORY": "a/b", "GITHUB_WORKFLOW": "W", "GITHUB_JOB": "j",
        });
        let job = json!({"workflow": WORKFLOW, "context": context, "env": env}).to_string();
        let done = python(&project, "action.py", &[&repository(".github/actions/proofmark"), &job]);
        (done["code"].as_i64().unwrap(), done["log"].as_str().unwrap().to_owned(), done)
    };
    let commented = |part: &str| {
        assert_eq!(comments.lock().len(), 2);
        assert_contains(comments.lock()[1]["body"].as_str().unwrap(), part);
    };

    let bad_alone = bad.replace("[builtin, codex]", "[builtin]");
    assert_eq!(
        [job(&bad_alone, "push").0, job(&bad_alone, "push").0],
        [1, 1],
        "a red run was the baseline"
    );
    let (code, log, _) = job(&good, "push");
    assert!(code == 0 && log.contains("codex: installed"), "{log}");
    assert_eq!(job(&good, "pull_request").0, 0);
    commented("Gate: passed");
    let (code, log, red) = job(&bad, "pull_request");
    assert!(code == 1 && log.contains("2 cases regressed"), "{log}");
    commented("Gate: failed");
    let artifact = red["uploaded"].as_str().unwrap();
    project.proofmark(&["audit", artifact]).exits(0);
    assert_contains(&project.read(&format!("{artifact}/reports/history.html")), "greeting");

    assert_eq!(job(&bad_alone, "workflow_dispatch").0, 1);
    assert_eq!(job(&bad_alone, "pull_request").0, 0, "the break was accepted");
    assert_eq!(job("cases: 3", "pull_request").0, 2);
    commented("did not get as far as a result");

    std::fs::remove_dir_all(project.path("../actions-cache")).unwrap();
    let sums =
        format!("../web/our/tool/releases/download/v{}/SHA256SUMS", env!("CARGO_PKG_VERSION"));
    project.write(&sums, "0".repeat(64) + &project.read(&sums)[64..]);
    let (code, log, _) = job(&good, "push");
    assert!(code == 2 && log.contains("does not have the expected SHA-256"), "{log}");
}
