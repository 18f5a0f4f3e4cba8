//! No command loses or hides evidence.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Project, Provider, Response, assert_contains, assert_lacks, wait_until};

const SUITE: &str = "cases: [{id: a, prompt: Go., script: [say: Hi.]}]";

/// Makes a sealed run, and gives its id.
fn sealed(project: &Project) -> String {
    project.run(SUITE).exits(0).summary["run"].as_str().unwrap().to_owned()
}

/// Makes a run as a kill before the seal would leave it.
fn unsealed(project: &Project) -> String {
    let id = sealed(project);
    fs::remove_file(project.path(&format!(".proofmark/runs/{id}/seal.json"))).unwrap();
    id
}

fn listed(project: &Project) -> Vec<String> {
    let runs = project.proofmark(&["runs", "--format", "json"]).exits(0).stdout_json();
    runs.as_array().unwrap().iter().map(|run| run["id"].as_str().unwrap().into()).collect()
}

fn rename(project: &Project, from: &str, to: &str) {
    let runs = project.path(".proofmark/runs");
    fs::rename(runs.join(from), runs.join(to)).unwrap();
}

fn names_in(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<String> = entries.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    names
}

/// Changes a sealed run's log, and chains and seals it again, so that only its content differs.
pub fn rewrite(run: &Path, from: &str, to: &str) {
    let log = fs::read_to_string(run.join("events.jsonl")).unwrap();
    assert_contains(&log, from);
    let (mut head, mut rewritten) = ("0".repeat(64), String::new());
    for line in log.lines() {
        let mut line = line.replace(from, to);
        let start = line.find(r#""prev":""#).unwrap() + r#""prev":""#.len();
        line.replace_range(start..start + 64, &head);
        head = Sha256::digest(&line).iter().map(|byte| format!("{byte:02x}")).collect();
        rewritten += &(line + "\n");
    }
    fs::write(run.join("events.jsonl"), rewritten).unwrap();
    let mut seal: Value =
        serde_json::from_slice(&fs::read(run.join("seal.json")).unwrap()).unwrap();
    seal["head"] = head.into();
    fs::write(run.join("seal.json"), seal.to_string()).unwrap();
}

#[test]
fn prune_counts_only_sealed_runs() {
    let project = Project::new();
    let ids = [sealed, unsealed, sealed, unsealed, unsealed].map(|make| make(&project));
    project.proofmark(&["runs", "prune", "--keep", "3"]).exits(0);
    assert_eq!(listed(&project), ids);
    project.proofmark(&["runs", "prune", "--keep", "1"]).exits(0);
    assert_eq!(listed(&project), ids[2..]);
    project.proofmark(&["runs", "prune", "--keep", "0"]).exits(0);
    assert!(listed(&project).is_empty());
}

#[test]
fn a_run_made_with_the_clock_ahead_is_older_than_the_runs_made_after_it() {
    let (project, ahead) = (Project::new(), "29990101T000000000Z-abcdef");
    rename(&project, &sealed(&project), ahead);
    let [second, third] = [sealed(&project), sealed(&project)];
    assert_eq!(listed(&project), [ahead, &second, &third]);
    project.proofmark(&["verify", "latest"]).exits(0).says(&third);
    project.proofmark(&["runs", "prune", "--keep", "1"]).exits(0);
    assert_eq!(listed(&project), [third]);
}

#[test]
fn a_renamed_run_keeps_its_place() {
    let project = Project::new();
    let [first, second, third] = [(); 3].map(|()| sealed(&project));
    rename(&project, &second, "release");
    assert_eq!(listed(&project), [&first, "release", &third]);
    project.proofmark(&["verify", "latest"]).exits(0).says(&third);
}

#[test]
fn prune_passes_over_a_run_that_is_being_regraded() {
    let project = Project::new().bare();
    let id = sealed(&project);
    let (began, go) = (project.path("began"), project.path("go"));
    let wait = format!("touch {began:?}; until [ -e {go:?} ]; do sleep 0.05; done");
    let case = json!({"id": "a", "prompt": "Go.", "script": [{"say": "Hi."}], "checks": [{"command": wait}]});
    let regrade = project.write("suite.yaml", json!({"cases": [case]})).start(&[
        "regrade",
        &id,
        "suite.yaml",
    ]);
    wait_until("the check has begun", || began.exists());
    for options in [&["--dry-run"][..], &[]] {
        let pruned = project.proofmark(&[&["runs", "prune", "--keep", "0"], options].concat());
        assert_eq!(pruned.exits(0).says(&format!("kept {id}")).stdout, "");
    }
    project.write("go", "");
    regrade.finish().exits(0);
    assert_eq!(listed(&project).len(), 2);
    project.proofmark(&["runs", "prune", "--keep", "0"]).exits(0);
    assert!(listed(&project).is_empty());
}

#[test]
fn prune_passes_over_a_run_whose_reports_are_being_written() {
    let project = Project::new();
    let id = sealed(&project);
    // `report` finds the run, and then waits for its turn in the directory.
    let turn = fs::File::open(project.path(".proofmark/reports")).unwrap();
    turn.lock().unwrap();
    let report = project.start(&["report", &id]);
    let prune =
        |more: &[&str]| project.proofmark(&[&["runs", "prune", "--keep", "0"], more].concat());
    wait_until("the run is in use", || prune(&["--dry-run"]).stderr.contains("kept"));
    prune(&[]).exits(0).says(&format!("kept {id}"));
    turn.unlock().unwrap();
    assert_eq!(report.finish().exits(0).summary["run"], id);
}

#[test]
fn prune_sweeps_up_after_killed_commands_and_leaves_other_files() {
    let project = Project::new();
    let [halfway, kept] = [sealed(&project), sealed(&project)];
    rename(&project, &halfway, &format!(".{halfway}.removing"));
    let (started, copied) = ("20200101T000000000Z-aaaaaa", "20200101T000000000Z-bbbbbb");
    for path in [
        ".tmpAbc123/run/events.jsonl",
        &format!("{started}/events.partial"),
        &format!("{copied}/blobs/0"),
        "notes/todo.txt",
    ] {
        project.write(&format!(".proofmark/runs/{path}"), "x");
    }
    let runs = project.path(".proofmark/runs");
    let planned = project.proofmark(&["runs", "prune", "--keep", "1", "--dry-run"]).exits(0);
    assert_eq!((planned.stdout.lines().count(), names_in(&runs).len()), (3, 6));
    project.proofmark(&["runs", "prune", "--keep", "1"]).exits(0);
    assert_eq!(names_in(&runs), [copied, &kept, "notes"]);
}

#[test]
fn the_next_export_or_report_sweeps_up_after_a_killed_one() {
    let project = Project::new();
    sealed(&project);
    for (command, folder) in [
        (&["report", "latest"][..], "out"),
        (&["export", "latest", "--format", "parquet"], "out"),
        (&["export", "latest", "--format", "jsonl"], "out"),
        (&["export", "latest", "--format", "otlp"], "out"),
        (&["export", "latest", "--format", "atif"], "out/atif"),
    ] {
        let draft = format!("{folder}/.proofmark-Abc123.partial");
        project.write(&draft, "half").proofmark(&[command, &["--out", "out"]].concat()).exits(0);
        assert!(!project.path(&draft).exists(), "{command:?}");
    }
}

/// Runs each command that reads the latest run's payloads. Gives the trial as `show` prints it.
fn read_in_every_way(project: &Project) -> String {
    for command in ["verify", "report", "show"] {
        project.proofmark(&[command, "latest"]).exits(0);
    }
    for format in ["parquet", "jsonl", "atif", "otlp"] {
        project.proofmark(&["export", "latest", "--format", format]).exits(0);
    }
    project.proofmark(&["show", "latest", "--follow"]).exits(0);
    project.proofmark(&["show", "latest", "a", "--format", "json"]).exits(0);
    let shown = project.proofmark(&["show", "latest", "a"]).exits(0).stdout;
    project.proofmark(&["regrade", "latest", "suite.yaml"]).exits(0);
    shown
}

fn nested(depth: usize) -> String {
    format!("{}0{}", "[".repeat(depth), "]".repeat(depth))
}

#[test]
fn a_call_whose_arguments_nest_to_the_parsers_limit_is_readable() {
    for depth in [125, 126] {
        let provider = Provider::start(move |request| {
            if request.index > 0 {
                return Response::text(request.wire(), &["Done."]);
            }
            let arguments = format!(r#"{{"path":".","x":{}}}"#, nested(depth));
            let call = json!({"index": 0, "id": "c", "type": "function", "function": {"name": "read", "arguments": arguments}});
            let choice = json!({"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"});
            let mut response = Response::events([json!({"choices": [choice]})]);
            response.body.push_str("data: [DONE]\n\n");
            response
        });
        let project = Project::new();
        let checks = json!([{"tool_called": "read"}]);
        project
            .run(provider.suite(json!([{"id": "a", "prompt": "Go.", "checks": checks}])))
            .exits(0);
        assert_contains(&read_in_every_way(&project), &nested(depth));
        assert_contains(&project.read(".proofmark/reports/events.jsonl"), &nested(depth));
    }
}

#[test]
fn a_stored_call_of_any_depth_is_readable() {
    for depth in [200, 3000] {
        let project = Project::new();
        let suite = "cases: [{id: a, prompt: Go., files: {f: x}, script: [read: f, say: Hi.]}]";
        let run = project.run(suite).exits(0).run_directory();
        rewrite(&run, r#""arguments":{"#, &format!(r#""arguments":{{"x":{},"#, nested(depth)));
        assert_contains(&read_in_every_way(&project), &"[".repeat(200));
    }
}

#[test]
fn a_signature_that_nobody_checked_is_not_called_signed() {
    let project = Project::new();
    project.write(&format!(".proofmark/runs/{}/seal.sig", sealed(&project)), "junk");
    assert_lacks(&project.proofmark(&["runs"]).exits(0).says("unchecked").stdout, "signed");
    let run = &project.proofmark(&["runs", "--format", "json"]).stdout_json()[0];
    assert_eq!([&run["state"], &run["signature"]], ["sealed", "unchecked"]);
    assert_lacks(&project.proofmark(&["verify", "latest"]).says("not checked").stdout, "signed");
}

/// Every command that reads a run's log, with `RUN` for its name.
const READERS: [&str; 18] = [
    "verify RUN",
    "report RUN",
    "show RUN",
    "show RUN a",
    "show RUN --follow",
    "show RUN a --follow",
    "export RUN --format parquet",
    "export RUN --format jsonl",
    "export RUN --format atif",
    "export RUN --format otlp",
    "compare RUN RUN",
    "merge RUN",
    "matrix RUN",
    "regrade RUN suite.yaml",
    "run --resume RUN",
    "run --replay RUN",
    "run --rerun-failed RUN",
    "run suite.yaml --baseline RUN",
];

fn words<'a>(command: &'a str, run: &'a str) -> Vec<&'a str> {
    command.split(' ').map(|word| if word == "RUN" { run } else { word }).collect()
}

#[test]
fn an_empty_name_is_no_run() {
    let project = Project::new();
    sealed(&project);
    for command in READERS {
        project.proofmark(&words(command, "")).exits(2).says("empty");
    }
}

#[test]
fn one_unreadable_field_of_the_first_event_is_exit_4_from_every_reader() {
    // `push` reads the run before it connects, and this server would refuse it.
    let server = Provider::start(|_| Response::error(403, "no"));
    let project = Project::new().env("AWS_ENDPOINT_URL", &server.url);
    let project = project.env("AWS_ACCESS_KEY_ID", "key").env("AWS_SECRET_ACCESS_KEY", "secret");
    let run = project.run_with(SUITE, &["--min-pass-rate", "0.5"]).exits(0).run_directory();
    rewrite(&run, r#""min_pass_rate":0.5"#, r#""min_pass_rate":0.25"#);
    project.proofmark(&["verify", "latest"]).exits(0);
    rewrite(&run, r#""min_pass_rate":0.25"#, r#""min_pass_rate":"half""#);
    for command in READERS.into_iter().chain(["push RUN s3://runs/main"]) {
        project.proofmark(&words(command, "latest")).exits(4).says("events.jsonl:1: event 0");
    }
    let id = run.file_name().unwrap().to_str().unwrap();
    project.proofmark(&["probe", "--baseline", id]).exits(4).says("events.jsonl:1: event 0");
    assert!(server.requests().is_empty());
}
