//! Runs that are killed, and what is left of them.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Outcome, Project, Provider, Response, Running, assert_contains, wait_until};

fn results(outcome: &Outcome) -> Vec<[Value; 4]> {
    outcome
        .trials()
        .iter()
        .map(|trial| ["id", "status", "output", "usage"].map(|key| trial.summary[key].clone()))
        .collect()
}

fn log_of(project: &Project, store: &str) -> Option<PathBuf> {
    let run = fs::read_dir(project.path(store).join("runs")).ok()?.next()?.ok()?.path();
    Some(run.join("events.jsonl")).filter(|log| log.exists())
}

#[test]
#[ignore = "a sweep of .ci/full"]
fn a_hundred_runs_killed_at_random_moments_resume_to_the_result_of_an_unbroken_one() {
    let case = |index: usize| {
        let script = json!([{"write": {"path": "out", "content": "x".repeat(index * 3000)}}, {"say": format!("Answer {index}.")}]);
        json!({"id": format!("case-{index}"), "prompt": "Go.", "script": script, "checks": [{"output_contains": if index.is_multiple_of(3) { "Other" } else { "Answer" }}]})
    };
    let project = Project::new();
    let unbroken = project.run(json!({"cases": (0..6).map(case).collect::<Vec<_>>()})).exits(1);
    let whole_length = fs::metadata(log_of(&project, ".proofmark").unwrap()).unwrap().len();
    let (mut seed, mut cut_short) = (7_u64, 0);
    for round in 0..100 {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        // The moment is a length of the log, so that kills fall all through a run on any machine.
        let (store, length) = (format!("store-{round}"), (seed >> 33) % (whole_length * 9 / 10));
        let running = project.start(&["run", "suite.yaml", "--store", &store]);
        while log_of(&project, &store).is_none_or(|log| fs::metadata(log).unwrap().len() < length) {
            std::thread::sleep(Duration::from_micros(200));
        }
        drop(running);
        let log = log_of(&project, &store).unwrap();
        let before = fs::read(&log).unwrap();
        cut_short += usize::from(!log.with_file_name("seal.json").exists());

        let resumed = project.proofmark(&["run", "--resume", "latest", "--store", &store]).exits(1);
        assert_eq!(results(&resumed), results(&unbroken), "round {round}");
        let whole_lines = before.iter().rposition(|byte| *byte == b'\n').unwrap();
        assert!(fs::read(&log).unwrap().starts_with(&before[..=whole_lines]), "round {round}");
        assert!(
            resumed.trials().iter().all(|trial| trial.data("trial.finished").len() == 1),
            "round {round}"
        );
        assert_eq!(resumed.summary["sealed"], true);
    }
    assert!(cut_short > 25, "only {cut_short} runs were killed before they finished");
}

/// Each of the cases `a`, `b` and `c` notes that it began, and waits for a file named for it.
fn gated_project() -> Project {
    let project = Project::new().bare();
    let here = project.path("").display().to_string();
    let case = |id: &str| {
        let wait = format!(
            "echo {id} >> {here}/began; until [ -e {here}/open-{id} ]; do sleep 0.05; done"
        );
        json!({"id": id, "prompt": "Go.", "script": [{"shell": wait}, {"say": format!("Done {id}.")}]})
    };
    project
        .write("suite.yaml", json!({"cases": (["a", "b", "c"].map(case))}))
        .write("began", "")
        .write("open-a", "");
    project
}

fn start_until(project: &Project, arguments: &[&str], began: &str) -> Running {
    let running = project.start(&[arguments, &["--jobs", "1"]].concat());
    wait_until("the trial waits", || project.read("began").replace('\n', "") == began);
    let started = || {
        fs::read_to_string(log_of(project, ".proofmark").unwrap())
            .unwrap()
            .matches("\"kind\":\"tool.called\"")
            .count()
    };
    wait_until("its call is in the log", || started() == began.len());
    running
}

const RESUME: [&str; 3] = ["run", "--resume", "latest"];

#[test]
fn killed_resumed_interrupted_and_resumed_runs_each_finished_trial_once() {
    let project = gated_project();
    drop(start_until(&project, &["run", "suite.yaml"], "ab"));
    let unfinished = project.proofmark(&["report", "latest"]).exits(0);
    assert_contains(&unfinished.stderr, "unfinished");
    assert_contains(&unfinished.report("junit.xml"), "the run finished");
    project.proofmark(&["verify", "latest"]).exits(4);

    project.write("open-b", "");
    let running = start_until(&project, &RESUME, "abbc");
    running.signal(2);
    running.finish().exits(130);
    project.write("open-c", "");
    let outcome = project.proofmark(&RESUME).exits(0);
    assert_eq!(project.read("began"), "a\nb\nb\nc\nc\n");
    assert_eq!(
        outcome.trials().iter().map(|trial| trial.summary["attempt"].clone()).collect::<Vec<_>>(),
        [1, 2, 2]
    );
    assert_eq!(outcome.summary["totals"]["pass"], 3);
    project.proofmark(&["verify", "latest"]).exits(0);
}

#[test]
fn resume_refuses_a_held_run_a_changed_spec_and_damage_but_not_a_torn_tail() {
    let project = gated_project();
    let running = start_until(&project, &["run", "suite.yaml"], "ab");
    assert_contains(&project.proofmark(&RESUME).exits(2).stderr, "another process holds");
    assert_contains(&project.proofmark(&["runs"]).stdout, "running");
    assert_contains(
        &project.proofmark(&["runs", "prune", "--keep", "0"]).exits(0).stderr,
        "which is running",
    );
    drop(running);
    project.write("open-b", "").write("open-c", "");

    let suite = project.read("suite.yaml");
    project.write("suite.yaml", suite.replace("Go.", "Stop."));
    assert_contains(&project.proofmark(&RESUME).exits(2).stderr, "suite.yaml has changed");
    project.write("suite.yaml", suite);

    let path = log_of(&project, ".proofmark").unwrap();
    let log = fs::read_to_string(&path).unwrap();
    fs::write(&path, log.replace("Done a.", "Done A.")).unwrap();
    assert_contains(&project.proofmark(&RESUME).exits(4).stderr, "events.jsonl:");

    fs::write(&path, format!("{log}{{\"seq\":9")).unwrap();
    let resumed = project.proofmark(&RESUME).exits(0);
    assert_eq!(
        resumed.events().iter().find(|event| event["kind"] == "run.resumed").unwrap()["data"]["torn_bytes"],
        8
    );
}

#[test]
fn a_live_run_can_be_followed_to_its_end() {
    let project = gated_project();
    let running = start_until(&project, &["run", "suite.yaml"], "ab");
    let follower = project.start(&["show", "latest", "--follow"]);
    project.write("open-b", "").write("open-c", "");
    running.finish().exits(0);
    let followed = follower.finish().exits(0).stdout;
    for line in ["agent  Done a.", "agent  Done c.", "run  3 pass"] {
        assert_contains(&followed, line);
    }
}

/// Leaves a run as a kill would have, just after the `count`th event of a kind.
pub fn kill_after(outcome: &Outcome, kind: &str, count: usize) {
    let log = outcome.run_directory().join("events.jsonl");
    let (text, marker) = (fs::read_to_string(&log).unwrap(), format!(r#""kind":"{kind}""#));
    let (place, _) = text.match_indices(&marker).nth(count - 1).unwrap();
    fs::write(&log, &text[..=place + text[place..].find('\n').unwrap()]).unwrap();
    fs::remove_file(log.with_file_name("seal.json")).unwrap();
}

/// A suite with a grader of each kind in its second case, and the files of those graders.
pub fn graded(project: &Project) -> (Value, [&'static str; 4]) {
    let files = ["hidden/test.sh", "argument.sh", "line.sh", "step.sh"];
    files.iter().for_each(|file| _ = project.write(file, "true"));
    let line = |file: &str| format!("sh {}", project.path(file).display());
    let checks = json!([{"command": ["sh", "./argument.sh"]}, {"command": line("line.sh")}]);
    let steps = json!({"enabled": true, "custom_steps": [{"command": line("step.sh")}]});
    let script = json!([{"say": "Done."}]);
    let suite = json!({
        "harness": {"inherits": "permissive", "checks": steps},
        "cases": [
            {"id": "a", "prompt": "Go.", "script": script},
            {"id": "b", "prompt": "Go.", "script": script, "hidden": "hidden", "checks": checks},
        ],
    });
    (suite, files)
}

#[test]
fn resume_refuses_a_changed_grader_even_of_a_trial_that_never_began() {
    let project = Project::new();
    let (suite, files) = graded(&project);
    let live = project.run_with(suite, &["--jobs", "1"]).exits(0);
    let of_true = "b5bea41b6c623f7c09f1bf24dcae58ebab3c0cdd90ad966bc43a45b44867e12b";
    assert_eq!(live.events()[0]["data"]["options"]["graders"]["argument.sh"], of_true);
    kill_after(&live, "trial.finished", 1);
    for file in files {
        let name = file.split('/').next().unwrap();
        project.write(file, "true # weakened");
        project.proofmark(&RESUME).exits(2).says(&format!("the grader {name} has changed"));
        project.write(file, "true");
    }
    assert_eq!(project.proofmark(&RESUME).exits(0).column("attempt"), [1, 1]);
}

#[test]
fn resume_runs_again_only_the_error_that_a_full_disk_explains() {
    let project = Project::new().bare();
    // The link stands for a disk that is full at first, and has room by the time of the resume.
    std::os::unix::fs::symlink("/dev/full", project.path("disk")).unwrap();
    let save = format!("echo work | cat > {}", project.path("disk").display());
    let case = |id: &str, setup: &str, command: &str| json!({"id": id, "prompt": "Go.", "setup": setup, "script": [{"shell": command}, {"say": "Done."}], "checks": [{"file_exists": "saved"}]});
    let cases = [
        case("spoiled", &save, "touch saved"),
        case("broken", "exit 1", "touch saved"),
        case("excuse", "true", "echo No space left on device"),
    ];
    let live = project.run(json!({"cases": cases})).exits(3);
    kill_after(&live, "trial.finished", 3);
    fs::remove_file(project.path("disk")).unwrap();
    let resumed = project.proofmark(&RESUME).exits(3).says("full disk");
    assert_eq!(resumed.column("status"), ["pass", "error", "fail"]);
    assert_eq!(resumed.column("attempt"), [2, 1, 1]);
}

#[test]
fn resume_keeps_a_failure_that_was_logged_before_the_kill() {
    let project = Project::new();
    let first = json!({"prompt": "One.", "script": [{"say": "WRONG"}], "checks": [{"output_equals": "PONG"}]});
    let live =
        project.run(json!({"cases": [{"id": "a", "turns": [first, {"prompt": "Two."}]}]})).exits(1);
    kill_after(&live, "check.finished", 1);
    let resumed = project.proofmark(&RESUME).exits(1).only().is("fail").because("PONG");
    assert_eq!(resumed.data("trial.started").len(), 1);
    project.proofmark(&["verify", "latest"]).exits(0);
}

#[test]
fn a_retry_or_a_fallback_that_was_due_at_the_kill_is_still_made() {
    let provider =
        Provider::start(|request| match (request.index, request.body["model"].as_str()) {
            (0, _) | (_, Some("broken")) => Response::error(400, "No."),
            _ => Response::text(request.wire(), &["Done."]),
        });
    let plain = provider.suite(json!([{"id": "a", "prompt": "Go."}]));
    let mut falling = plain.clone();
    falling["models"] = json!([]);
    falling["harness"] = json!({"inherits": "no-tool", "model_policy": {"primary": "local/broken", "fallbacks": ["local/m"]}});
    for (suite, options) in [(plain, &["--retries", "1"][..]), (falling, &[])] {
        let project = Project::new();
        let live = project.run_with(suite, options).exits(0);
        assert_eq!(live.column("attempt"), [2]);
        kill_after(&live, "trial.finished", 1);
        project.proofmark(&RESUME).exits(0).only().is("pass");
    }
}
