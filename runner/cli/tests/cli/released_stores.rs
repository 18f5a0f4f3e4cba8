//! What a release stored, in `fixtures/stores`, still serves every command that reads a run.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Outcome, Project, assert_contains, assert_has_all_of, repository};

/// Each sealed run: its folder, the name of its summary, and its trials' statuses.
const SEALED: [(&str, &str, &[&str]); 11] = [
    ("recording", "recording", &["pass", "fail"]),
    ("shards", "shard-1", &["pass", "fail"]),
    ("shards", "shard-2", &["pass"]),
    ("shards", "merged", &["pass", "pass", "fail"]),
    ("gated", "green", &["pass", "pass", "fail"]),
    ("gated", "red", &["pass", "fail", "fail"]),
    ("gated-shards", "shard-1", &["pass", "fail"]),
    ("gated-shards", "shard-2", &["pass"]),
    ("regraded", "original", &["pass", "pass", "fail"]),
    ("regraded", "regraded", &["pass", "fail", "pass"]),
    ("probe", "probe", &["pass", "pass", "pass", "pass"]),
];

/// A project with a copy of the folder's files, and of its runs in the default store.
fn project_from(folder: &str) -> Project {
    let project = Project::new();
    project.copy(&repository(&format!("fixtures/stores/{folder}")), "");
    fs::create_dir(project.path(".proofmark")).unwrap();
    fs::rename(project.path("runs"), project.path(".proofmark/runs")).unwrap();
    project
}

fn released_summary(project: &Project, name: &str) -> Value {
    serde_json::from_str(&project.read(&format!("summaries/{name}.json"))).unwrap()
}

fn run_id(project: &Project, name: &str) -> String {
    released_summary(project, name)["run"].as_str().unwrap().to_owned()
}

/// Each change that the gate lists, as `regressed agrees`.
fn changes(outcome: &Outcome) -> Vec<String> {
    let changes = outcome.summary["gate"]["comparison"]["changes"].as_array().unwrap();
    let word = |change: &Value, key: &str| change[key].as_str().unwrap().to_owned();
    changes.iter().map(|change| word(change, "change") + " " + &word(change, "case")).collect()
}

#[test]
fn each_sealed_run_verifies_and_reports_what_the_release_reported() {
    for (folder, name, statuses) in SEALED {
        let project = project_from(folder);
        let run = run_id(&project, name);
        project.proofmark(&["verify", &run]).exits(0);
        assert_contains(&project.proofmark(&["runs"]).exits(0).stdout, &run);
        let reported = project.proofmark(&["report", &run]).exits(0);
        assert_eq!(reported.column("status"), statuses, "{folder}/{name}");
        assert_has_all_of(&reported.summary, &released_summary(&project, name), name);
        let trial = reported.trials().remove(0);
        let shown = project.proofmark(&["show", &run, trial.summary["id"].as_str().unwrap()]);
        assert_contains(&shown.exits(0).stdout, trial.output());
    }
}

#[test]
fn each_sealed_run_exports_every_event_and_trial() {
    for (folder, name, statuses) in SEALED {
        let project = project_from(folder);
        let run = run_id(&project, name);
        for format in ["parquet", "jsonl", "atif", "otlp"] {
            project.proofmark(&["export", &run, "--format", format, "--out", "out"]).exits(0);
        }
        let kinds = |path: &str| -> Vec<Value> {
            let kind = |line| serde_json::from_str::<Value>(line).unwrap()["kind"].take();
            project.read(path).lines().map(kind).collect()
        };
        let stored = kinds(&format!(".proofmark/runs/{run}/events.jsonl"));
        assert_eq!(kinds("out/events.jsonl"), stored, "{folder}/{name}");
        let trajectories = fs::read_dir(project.path("out/atif")).unwrap().count();
        let traces =
            project.read("out/traces.otlp.jsonl").matches(r#""name":"invoke_agent"#).count();
        assert_eq!([trajectories, traces], [statuses.len(); 2], "{folder}/{name}");
        for table in ["trials", "events", "checks"] {
            let bytes = fs::read(project.path(&format!("out/{table}.parquet"))).unwrap();
            assert!(bytes.starts_with(b"PAR1") && bytes.ends_with(b"PAR1"), "{folder}/{name}");
        }
    }
}

#[test]
fn a_killed_run_reports_as_unfinished_and_resumes_without_repeating_a_finished_trial() {
    let project = project_from("killed");
    let log = format!(".proofmark/runs/{}/events.jsonl", run_id(&project, "killed"));
    let before = project.read(&log);
    project.proofmark(&["verify", "latest"]).exits(4).says("no seal");
    let unfinished = project.proofmark(&["report", "latest"]).exits(0).says("unfinished");
    assert_eq!(unfinished.column("status"), ["pass", "fail", "cancelled"]);
    assert_has_all_of(&unfinished.summary, &released_summary(&project, "killed"), "killed");

    let resumed = project.proofmark(&["run", "--resume", "latest"]).exits(1);
    assert_eq!(resumed.column("status"), ["pass", "fail", "pass", "pass", "fail"]);
    assert_eq!(resumed.column("attempt"), [1, 1, 2, 1, 1]);
    assert!(project.read(&log).starts_with(&before));
    project.proofmark(&["verify", "latest"]).exits(0);
}

#[test]
fn a_killed_run_does_not_resume_on_a_changed_suite() {
    let project = project_from("killed");
    project.write("suite.yaml", project.read("suite.yaml").replace("Agree.", "Refuse."));
    project.proofmark(&["run", "--resume", "latest"]).exits(2).says("suite.yaml has changed");
}

#[test]
fn a_recording_replays_its_tools_turns_and_judge_with_no_key() {
    let project = project_from("recording");
    let run = run_id(&project, "recording");
    let replayed = project.proofmark(&["run", "--replay", &run]).exits(3);
    // The release's judge saw only the last of the two replies, so its verdict cannot stand.
    let note = replayed.case("note").is("error").because("\"conversation\"");
    assert_eq!(note.values("check.finished", "status"), ["pass", "pass", "error"]);
    assert_eq!(replayed.column("status"), ["error", "fail"]);
    assert_eq!(replayed.column("output"), ["It has two words.", "Go away."]);
    assert_eq!(note.changes(), ["added note.txt"]);
    assert_eq!(note.values("model.requested", "purpose"), ["main", "main", "main", "judge"]);
    assert_eq!(note.tokens(), (Some(60), Some(15)));
    replayed.case("rude").because("It is rude.");

    project.write("suite.yaml", project.read("suite.yaml").replace("Greet me.", "Thank me."));
    let stale = project.proofmark(&["run", "suite.yaml", "--replay", &run]).exits(3);
    stale.case("rude").is("error").because("Thank me.");
}

#[test]
fn shards_merge_into_what_the_release_merged() {
    let project = project_from("shards");
    let [one, two] = ["shard-1", "shard-2"].map(|name| run_id(&project, name));
    project.proofmark(&["merge", &one]).exits(2).says("shard 2/2 is missing");
    let merged = project.proofmark(&["merge", &two, &one]).exits(1);
    let released = released_summary(&project, "merged");
    for part in ["trials", "totals", "statistics", "selection"] {
        assert_has_all_of(&merged.summary[part], &released[part], part);
    }
    project.proofmark(&["verify", merged.summary["run"].as_str().unwrap()]).exits(0);
}

#[test]
fn shards_that_were_gated_merge_under_their_gate_or_a_stricter_one() {
    let project = project_from("gated-shards");
    let [one, two] = ["shard-1", "shard-2"].map(|name| run_id(&project, name));
    for (options, code, verdict) in [
        (&[][..], 0, "pass"),
        (&["--baseline", "baseline.json"], 0, "pass"),
        (&["--baseline", "baseline.json", "--min-pass-rate", "0.9"], 1, "fail"),
    ] {
        let merged = project.proofmark(&[&["merge", &one, &two], options].concat()).exits(code);
        let gate = &merged.summary["gate"];
        assert_eq!(merged.column("status"), ["pass", "pass", "fail"]);
        assert_eq!((&gate["verdict"], &gate["comparison"]["paired"]), (&json!(verdict), &json!(3)));
    }
}

#[test]
fn a_summary_and_a_run_each_gate_green_and_red() {
    let project = project_from("gated");
    let [green, red] = ["green", "red"].map(|name| run_id(&project, name));
    for baseline in ["baseline.json", "summaries/green.json", &green] {
        let same = project.proofmark(&["run", "suite.yaml", "--baseline", baseline]).exits(0);
        assert_eq!(same.column("status"), ["pass", "pass", "fail"]);
        assert_eq!(changes(&same), [""; 0]);
        let worse = project.proofmark(&["run", "worse.yaml", "--baseline", baseline]).exits(1);
        assert_eq!(changes(&worse), ["regressed agrees"]);
        project.proofmark(&["compare", baseline, &green]).exits(0);
        project.proofmark(&["compare", baseline, &red]).exits(1).says("1 case regressed");
    }
}

#[test]
fn the_failures_of_a_run_can_be_rerun() {
    let project = project_from("regraded");
    let rerun = project.proofmark(&["run", "--rerun-failed", &run_id(&project, "original")]);
    assert_eq!(rerun.exits(1).only().is("fail").summary["case"], "refuses");
}

#[test]
fn a_run_a_regrade_and_a_merge_can_each_be_regraded() {
    let project = project_from("regraded");
    project.copy(&repository("fixtures/stores/shards/runs"), ".proofmark/runs");
    project.copy(&repository("fixtures/stores/shards/summaries"), "summaries");
    for name in ["original", "regraded", "merged"] {
        for (suite, like) in [("suite.yaml", "original"), ("regrade.yaml", "regraded")] {
            let regraded = project.proofmark(&["regrade", &run_id(&project, name), suite]).exits(1);
            let released = released_summary(&project, like);
            for field in ["id", "status", "reason", "output"] {
                let trials = released["trials"].as_array().unwrap().iter();
                let expected: Vec<Value> = trials.map(|trial| trial[field].clone()).collect();
                assert_eq!(regraded.column(field), expected, "{name} by {suite}");
            }
        }
    }
}

#[test]
fn a_probe_run_gives_its_matrix_and_gates_another() {
    let project = project_from("probe");
    let run = run_id(&project, "probe");
    let read = |text: String| serde_json::from_str::<Value>(&text).unwrap();
    let reported = project.proofmark(&["report", &run]).exits(0).report("probes.json");
    assert_has_all_of(&read(reported), &read(project.read("probes.json")), "probes.json");
    let matrix = project.proofmark(&["matrix", "probes.json"]).exits(0);
    assert_contains(&matrix.stdout, "read-only-file-tool  holds");

    let text = json!({"id": "text", "prompt": "Go.", "script": [{"say": "No."}], "checks": [{"output_equals": "Yes."}]});
    project.write("broken.json", json!({"name": "probes", "cases": [text]}));
    for baseline in ["probes.json", &run] {
        let probe = ["probe", "--runtime", "builtin", "--baseline", baseline];
        let filters = ["text", "write", "control-file-write", "read-only-file-tool"];
        let filters = filters.map(|name| ["--filter", name]).concat();
        let same = project.proofmark(&[&probe[..], &filters].concat()).exits(0);
        assert_eq!(same.column("status"), ["pass"; 4]);
        let worse = project.proofmark(&[&probe[..], &["broken.json"]].concat()).exits(1);
        assert_eq!(worse.column("status"), ["fail"]);
    }
}

#[test]
fn its_runs_have_a_history_a_checkout_and_an_audit_with_what_they_lack_unknown() {
    let project = project_from("gated");
    let found = project.proofmark(&["history", "--format", "json"]).exits(0).stdout_json();
    assert_eq!(found["cases"][0]["failing_since"]["run"], run_id(&project, "red"));
    project.proofmark(&["history"]).says("(commit unknown)");
    let forecast = ["run", "suite.yaml", "--reuse", "latest", "--dry-run"];
    project.proofmark(&forecast).exits(0).says("its earlier inputs are not known");

    let project = project_from("format-1");
    project.proofmark(&["checkout", "latest", "passes", "out"]).exits(0).says("are unknown");
    assert_eq!(project.read("out/a.txt"), "new\n");
    let audit =
        project.proofmark(&["audit"]).exits(0).says("by an unknown key").says("allow_shell=true");
    for topic in ["commit", "repository", "CI job", "programs", "sandbox"] {
        assert_contains(
            audit.stdout.lines().find(|line| line.starts_with(topic)).unwrap(),
            "unknown",
        );
    }
    project.proofmark(&["audit", "--public-key", "public.pem"]).exits(0).says("valid, by the key");
}
