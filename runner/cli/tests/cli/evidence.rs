//! The log, its seal and its blobs, and runs that are cut short.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{
    Outcome, Project, Provider, Response, Running, agent, assert_contains, assert_lacks, is_alive,
    repository, wait_until,
};

const SECRET: &str = "hunter2alpha-omega7zulu";

fn sha256(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// One pass, with a file that becomes a blob, and one failure.
fn mixed_run(project: &Project) -> Outcome {
    let suite = "
        cases:
          - {id: good, prompt: Go., script: [write: {path: a.txt, content: apple}, say: Hi.]}
          - {id: bad, prompt: Go., script: [say: Hi.], checks: [output_contains: Bye]}
        ";
    project.run(suite).exits(1)
}

#[test]
fn the_chain_seal_and_blobs_can_be_checked_without_the_product() {
    let project = Project::new();
    let run = mixed_run(&project);
    let directory = run.run_directory();
    let log = fs::read_to_string(directory.join("events.jsonl")).unwrap();
    let mut head = "0".repeat(64);
    for (seq, line) in log.lines().enumerate() {
        let event: Value = serde_json::from_str(line).unwrap();
        assert_eq!((&event["seq"], &event["prev"]), (&json!(seq), &json!(head)));
        let shape = event["ts"].as_str().unwrap().replace(|c: char| c.is_ascii_digit(), "0");
        assert_eq!(shape, "0000-00-00T00:00:00.000000Z");
        assert!(
            ["runner", "runtime", "gateway", "workspace"]
                .contains(&event["source"].as_str().unwrap())
        );
        head = sha256(line);
    }
    let seal: Value =
        serde_json::from_slice(&fs::read(directory.join("seal.json")).unwrap()).unwrap();
    let (id, totals) = (&run.summary["run"], &run.summary["totals"]);
    assert_eq!(
        seal,
        json!({"format": 1, "run": id, "events": log.lines().count(), "head": head, "totals": totals})
    );

    let events = run.events();
    assert_eq!(
        [&events[0]["kind"], &events.last().unwrap()["kind"]],
        ["run.started", "run.finished"]
    );
    assert_contains(&events[0].to_string(), &sha256(project.read("suite.yaml")));
    assert_eq!(fs::read(directory.join("blobs").join(sha256("apple"))).unwrap(), b"apple");
    for blob in fs::read_dir(directory.join("blobs")).unwrap().flatten() {
        assert_eq!(blob.file_name(), *sha256(fs::read(blob.path()).unwrap()));
    }
}

#[test]
fn a_run_is_found_by_id_prefix_directory_or_latest() {
    let project = Project::new();
    project.proofmark(&["verify", "latest"]).exits(2);
    mixed_run(&project);
    let run = mixed_run(&project);
    let (id, directory) = (run.summary["run"].as_str().unwrap(), run.run_directory());
    for name in [id, &id[..id.len() - 1], directory.to_str().unwrap(), "latest"] {
        assert_contains(&project.proofmark(&["verify", name]).exits(0).stdout, id);
    }
    project.proofmark(&["verify", &id[..2]]).exits(2);
    project.proofmark(&["verify", "nonesuch"]).exits(2);
}

#[test]
fn tampering_is_exit_4_from_verify_and_report() {
    let project = Project::new();
    let run = mixed_run(&project).run_directory();
    let (log, seal, blob) =
        (run.join("events.jsonl"), run.join("seal.json"), run.join("blobs").join(sha256("apple")));
    let (lines, sealed) = (fs::read_to_string(&log).unwrap(), fs::read_to_string(&seal).unwrap());
    let rearranged = |change: fn(&mut Vec<&str>)| {
        let mut lines: Vec<&str> = lines.split_inclusive('\n').collect();
        change(&mut lines);
        Some(lines.concat())
    };
    let mut totals: Value = serde_json::from_str(&sealed).unwrap();
    totals["totals"]["fail"] = json!(0);
    let damages: [(&Path, Option<String>); 12] = [
        (&log, rearranged(|lines| lines.insert(3, lines[3]))),
        (&log, rearranged(|lines| lines.push(lines[lines.len() - 1]))),
        (&log, Some(lines.replace(r#""status":"fail""#, r#""status":"pass""#))),
        (&log, rearranged(|lines| _ = lines.remove(3))),
        (&log, rearranged(|lines| lines.swap(3, 4))),
        (&log, rearranged(|lines| _ = lines.pop())),
        (&log, rearranged(|lines| lines.push("{"))),
        (&log, Some(String::new())),
        (&seal, Some(totals.to_string())),
        (&seal, Some("{}".into())),
        (&blob, Some("APPLE".into())),
        (&blob, None),
    ];
    for (index, (path, damaged)) in damages.into_iter().enumerate() {
        let original = fs::read(path).unwrap();
        fs::remove_file(path).unwrap();
        if let Some(damaged) = damaged {
            fs::write(path, damaged).unwrap();
        }
        let verified = project.proofmark(&["verify", "latest"]);
        let reported = project.proofmark(&["report", "latest", "--out", "rebuilt"]);
        assert_eq!((verified.code, reported.code), (Some(4), Some(4)), "damage {index}");
        assert!(reported.summary.is_null(), "damage {index}");
        fs::write(path, original).unwrap();
    }
    project.proofmark(&["verify", "latest"]).exits(0);
    fs::remove_file(seal).unwrap();
    assert_contains(&project.proofmark(&["verify", "latest"]).exits(4).stderr, "no seal");
}

/// Runs until one trial has failed, one hangs and one is waiting. Gives the hung agent's id.
fn stuck_run(project: &Project) -> (Running, i32) {
    let hang = format!("echo $$ > {}; exec sleep 300", project.path("shell.pid").display());
    let suite = json!({"cases": [
        {"id": "finished", "prompt": "Go.", "script": [{"say": ""}]},
        {"id": "running", "prompt": "Go.", "script": [{"shell": hang}]},
        {"id": "waiting", "prompt": "Go.", "script": [{"say": "Hi."}]},
    ]});
    let running = project.write("suite.yaml", suite).start(&["run", "suite.yaml", "--jobs", "1"]);
    (running, pid_in(project, "shell.pid"))
}

fn pid_in(project: &Project, file: &str) -> i32 {
    wait_until(file, || {
        fs::read_to_string(project.path(file)).is_ok_and(|text| text.ends_with('\n'))
    });
    project.read(file).trim().parse().unwrap()
}

#[test]
fn a_signal_stops_the_children_and_leaves_reports_and_an_unsealed_log() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let project = Project::new().bare();
        let (running, child) = stuck_run(&project);
        running.signal(signal);
        let run = running.finish().exits(130);
        assert!(!is_alive(child));
        run.case("finished").is("fail");
        assert_eq!(run.case("running").is("cancelled").values("tool.called", "kind"), ["shell"]);
        run.case("waiting").is("cancelled");
        assert!(!run.run_directory().join("seal.json").exists());
        assert_eq!(run.report("junit.xml").matches("<skipped").count(), 2);
        let rebuilt = project.proofmark(&["report", "latest", "--out", "rebuilt"]).exits(0);
        assert_eq!(rebuilt.summary, run.summary);
    }
}

#[test]
fn a_signal_stops_an_agent_process() {
    let project = Project::new().bare();
    let suite = json!({
        "runtimes": [agent("goes-silent")], "env": {"NOTES": project.path("")},
        "cases": [{"id": "a", "prompt": "Go."}],
    });
    let running = project.write("suite.yaml", suite).start(&["run", "suite.yaml"]);
    let child = pid_in(&project, "agent.pid");
    running.signal(libc::SIGINT);
    running.finish().exits(130).only().is("cancelled");
    assert!(!is_alive(child));
}

#[test]
#[cfg(target_os = "linux")]
fn a_killed_run_leaves_no_child_and_no_earlier_runs_reports() {
    let project = Project::new().bare();
    mixed_run(&project);
    let (running, child) = stuck_run(&project);
    running.signal(libc::SIGKILL);
    assert!(running.finish().summary.is_null());
    wait_until("the child is gone", || !is_alive(child));
    project.proofmark(&["verify", "latest"]).exits(4);
    let rebuilt = project.proofmark(&["report", "latest"]).exits(0);
    assert_eq!(rebuilt.summary["sealed"], false);
    assert_eq!(rebuilt.summary["totals"]["pass"], 0);
}

#[test]
fn a_store_that_cannot_be_written_is_exit_4() {
    let project = Project::new();
    // A file in the way stops even root, whom permissions would not.
    project.write("blocked", "");
    let suite = "cases: [{id: a, prompt: Go., script: [say: Hi.]}]";
    let run = project.run_with(suite, &["--store", "blocked/store"]).exits(4);
    assert_contains(&run.stderr, "blocked");
    assert!(run.summary.is_null());
}

#[test]
fn two_runs_share_a_store() {
    let project = Project::new().bare();
    // Each waits for the other, so they are certain to overlap.
    let meet = format!(
        "cd {} && touch $$ && until [ $(ls | wc -l) -ge 2 ]; do sleep 0.05; done",
        project.path("meeting").display()
    );
    fs::create_dir(project.path("meeting")).unwrap();
    project.write("suite.yaml", json!({"cases": [{"id": "a", "prompt": "Go.", "script": [{"shell": meet}, {"say": "Met."}]}]}));
    let both = ["one", "two"].map(|out| project.start(&["run", "suite.yaml", "--out", out]));
    let runs = both.map(|running| running.finish().exits(0));
    assert_ne!(runs[0].summary["run"], runs[1].summary["run"]);
    for run in runs {
        assert_eq!(run.only().is("pass").values("tool.finished", "ok"), [true]);
        project.proofmark(&["verify", run.summary["run"].as_str().unwrap()]).exits(0);
    }
}

#[test]
fn a_secret_that_an_agent_leaks_is_in_no_stored_or_printed_byte() {
    let project = Project::new().env("SERVICE_TOKEN", SECRET);
    let suite = json!({
        "runtimes": [agent("leaks-secret")],
        "secrets": ["SERVICE_TOKEN"],
        "cases": [{"id": "a", "prompt": "Go.", "checks": [
            {"command": "cat leak.txt; exit 1"},
            {"command": format!("test $(wc -c < leak.txt) -eq {}", "file \n".len() + SECRET.len())},
        ]}],
    });
    let run = project.run_with(suite, &["-vv"]).exits(1);
    let trial = run.only().is("fail");
    assert_eq!(
        trial.values("check.finished", "status"),
        ["fail", "pass"],
        "the agent had the secret"
    );
    assert!(trial.output().starts_with("whole ") && trial.output().ends_with(" end"));
    for half in SECRET.split('-') {
        run.assert_nowhere(half);
    }
    project.proofmark(&["verify", "latest"]).exits(0);
}

#[test]
fn a_secret_split_over_a_models_chunks_cannot_be_joined_again() {
    for wire in ["chat", "responses", "anthropic", "gemini"] {
        let provider = Provider::start(|request| {
            Response::text(request.wire(), &["It is hunter2", "alpha-omega", "7zulu, truly."])
        });
        let run = Project::new().env("SERVICE_TOKEN", SECRET).run(json!({
            "providers": {"local": {"wire": wire, "base_url": provider.url}},
            "models": ["local/test-model"],
            "secrets": ["SERVICE_TOKEN"],
            "cases": [{"id": "a", "prompt": "Go.", "checks": [{"output_contains": "truly"}]}],
        }));
        let run = run.exits(0);
        assert_lacks(&run.only().is("pass").text("message.delta", "text"), SECRET);
        run.assert_nowhere("alpha-omega");
    }
}

#[test]
fn a_secret_is_redacted_before_the_output_is_cut() {
    let answer = format!("{}{SECRET}", ".".repeat(4096 - 12));
    let run = Project::new().env("SERVICE_TOKEN", SECRET).run(json!({
        "secrets": ["SERVICE_TOKEN"],
        "cases": [{"id": "a", "prompt": "Go.", "script": [{"say": answer}]}],
    }));
    let run = run.exits(0);
    assert!(run.only().is("pass").output().starts_with("...."));
    run.assert_nowhere(&SECRET[..12]);
}

#[test]
fn a_store_that_breaks_during_a_run_is_exit_4_and_is_not_sealed() {
    let project = Project::new().bare();
    let runs = project.path(".proofmark/runs").display().to_string();
    let sabotage = format!("echo new > made && cd {runs}/* && rm -rf blobs && touch blobs");
    let script = json!([{"shell": sabotage}, {"say": "Done."}]);
    let run =
        project.run(json!({"cases": [{"id": "a", "prompt": "Go.", "script": script}]})).exits(4);
    assert_contains(&run.stderr, "blobs");
    assert!(run.summary.is_null());
    let directory = fs::read_dir(runs).unwrap().next().unwrap().unwrap().path();
    assert!(!directory.join("seal.json").exists());
}

#[test]
fn the_manuals_test_vector_verifies() {
    let manual = fs::read_to_string(repository("docs/evidence.md")).unwrap();
    let mut blocks =
        manual.split("```json\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let project = Project::new();
    for name in ["vector/events.jsonl", "vector/seal.json"] {
        project.write(name, blocks.next().unwrap());
    }
    project.proofmark(&["verify", "vector"]).exits(0);
}
