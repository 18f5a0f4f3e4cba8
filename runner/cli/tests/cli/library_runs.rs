//! The library's gates, signatures, and runs that rest on other runs.

use std::fs;

use ed25519_dalek::SigningKey;
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{EncodePrivateKey, EncodePublicKey};
use proofmark::{CostBasis, Error, GateVerdict, Host, Job, Report, Status};
use serde_json::{Value, json};

use crate::support::{Project, assert_contains};

fn host(project: &Project) -> Host {
    Host::new(project.path(".proofmark")).helper(env!("CARGO_BIN_EXE_proofmark"))
}

/// The cases `a`, `b` and so on, each tagged with its id. One passes if its answer is `yes`.
fn suite(answers: &[&str]) -> Value {
    let case = |(answer, id): (&&str, char)| json!({"id": id, "tags": [id], "prompt": "Go.", "script": [{"say": answer}], "checks": [{"output_contains": "yes"}]});
    json!({"cases": answers.iter().zip('a'..).map(case).collect::<Vec<_>>()})
}

fn job(project: &Project, suite: Value) -> Job {
    Job::suite(project.write("suite.yaml", suite).path("suite.yaml"))
}

fn cases(report: &Report) -> Vec<&str> {
    report.trials.iter().map(|trial| &*trial.case).collect()
}

fn log(report: &Report) -> String {
    fs::read_to_string(report.evidence.join("events.jsonl")).unwrap()
}

/// Leaves a run as a kill just after its first finished trial would.
fn cut_short(run: &std::path::Path) {
    let path = run.join("events.jsonl");
    let log = fs::read_to_string(&path).unwrap();
    let finished = log.find(r#""kind":"trial.finished""#).unwrap();
    let end = finished + log[finished..].find('\n').unwrap();
    fs::remove_file(run.join("seal.json")).unwrap();
    fs::write(path, &log[..=end]).unwrap();
}

async fn refusal(project: &Project, job: Job) -> String {
    match host(project).run(job).await {
        Err(Error::Invalid(message)) => message,
        other => panic!("not refused as invalid: {other:?}"),
    }
}

#[tokio::test]
async fn a_baseline_excuses_a_known_failure_and_not_a_new_one_or_a_removed_case() {
    let (project, out) = (Project::new(), "out/summary.json");
    let host = host(&project);
    let first = job(&project, suite(&["yes", "no", "yes"])).reports(project.path("out"));
    let first = host.run(first).await.unwrap();
    assert!(!first.passed() && first.gate.is_none());
    for (answers, allow_removed, verdict, worse) in [
        (&["yes", "no", "yes"][..], false, GateVerdict::Pass, 0),
        (&["no", "no", "yes"], false, GateVerdict::Fail, 1),
        (&["yes", "no"], false, GateVerdict::Fail, 0),
        (&["yes", "no"], true, GateVerdict::Pass, 0),
    ] {
        for baseline in [first.id.clone().into(), project.path(out)] {
            let gated = job(&project, suite(answers)).baseline(baseline);
            let report =
                host.run(if allow_removed { gated.allow_removed() } else { gated }).await.unwrap();
            let gate = report.gate.as_ref().unwrap();
            let passes = verdict == GateVerdict::Pass;
            assert_eq!(
                (gate.verdict, report.passed(), gate.failures.is_empty()),
                (verdict, passes, passes),
                "{answers:?}"
            );
            let expected: Vec<&String> =
                report.trials[..worse].iter().map(|trial| &trial.id).collect();
            assert_eq!(gate.worse_trials.iter().collect::<Vec<_>>(), expected);
        }
    }
}

#[tokio::test]
async fn a_gates_limits_decide_and_are_stored_as_the_commands_are() {
    let project = Project::new();
    let half = || job(&project, suite(&["yes", "no"]));
    assert!(host(&project).run(half().min_pass_rate(0.5)).await.unwrap().passed());
    let under = host(&project).run(half().min_pass_rate(0.6)).await.unwrap();
    assert_eq!((under.passed(), under.gate.unwrap().verdict), (false, GateVerdict::Fail));

    let strict = half()
        .baseline(&under.id)
        .level(0.1)
        .max_rounds(5)
        .fail_inconclusive()
        .max_error_rate(0.2)
        .allow_unsupported();
    let ours = host(&project).run(strict).await.unwrap();
    let flags = [
        "--baseline",
        &under.id,
        "--level",
        "0.1",
        "--max-rounds",
        "5",
        "--fail-inconclusive",
        "--max-error-rate",
        "0.2",
        "--allow-unsupported",
    ];
    let theirs = project.run_with(suite(&["yes", "no"]), &flags).exits(0).events().remove(0);
    let ours: Value = serde_json::from_str(log(&ours).lines().next().unwrap()).unwrap();
    assert_eq!(ours["data"]["options"]["gate"]["level"], 0.1);
    assert_eq!(ours["data"]["options"]["gate"], theirs["data"]["options"]["gate"]);
}

#[tokio::test]
async fn an_error_is_retried_and_then_blocks_the_gate_unless_a_rate_allows_it() {
    let project = Project::new();
    let mut broken = suite(&["yes", "yes"]);
    broken["cases"][1]["setup"] = json!(["false"]);
    let report = host(&project)
        .run(job(&project, broken.clone()).retries(2).max_error_rate(0.4))
        .await
        .unwrap();
    assert_eq!(log(&report).matches(r#""kind":"trial.started""#).count(), 1 + 3);
    assert_eq!((report.passed(), report.trials[1].status), (false, Status::Error));
    let gate = report.gate.unwrap();
    assert_eq!((gate.verdict, gate.obstacles.len()), (GateVerdict::NotJudged, 1));
    assert!(host(&project).run(job(&project, broken).max_error_rate(0.5)).await.unwrap().passed());
}

#[tokio::test]
async fn tags_and_reruns_choose_trials_and_the_command_merges_the_shards() {
    let project = Project::new();
    let (host, all) = (host(&project), || job(&project, suite(&["yes", "no", "yes", "no"])));
    let tagged = host.run(all().tag("a").tag("d")).await.unwrap();
    assert_eq!(cases(&tagged), ["a", "d"]);
    assert_eq!(cases(&host.run(all().rerun_failed(&tagged.id)).await.unwrap()), ["d"]);

    let (one, two) =
        (host.run(all().shard(1, 2)).await.unwrap(), host.run(all().shard(2, 2)).await.unwrap());
    assert_eq!((one.trials.len(), two.trials.len()), (2, 2));
    let merged = project.proofmark(&["merge", &one.id, &two.id]).exits(1);
    assert_eq!(merged.column("case"), ["a", "b", "c", "d"]);
}

#[tokio::test]
async fn a_replay_serves_the_recorded_reply_and_cites_its_run() {
    let project = Project::new();
    let recorded = host(&project).run(job(&project, suite(&["yes, then"]))).await.unwrap();
    let replayed =
        host(&project).run(job(&project, suite(&["no"])).replay(&recorded.evidence)).await.unwrap();
    assert_eq!((replayed.passed(), &*replayed.trials[0].output), (true, "yes, then"));
    assert_contains(&log(&replayed), &format!(r#""cites":{{"run":"{}""#, recorded.id));
}

#[tokio::test]
async fn a_resumed_run_keeps_its_gate_runs_only_what_is_left_and_is_signed() {
    let (project, key) = (Project::new(), SigningKey::from_bytes(&[7; 32]));
    project.write("private.pem", &*key.to_pkcs8_pem(LineEnding::LF).unwrap());
    project.write("public.pem", key.verifying_key().to_public_key_pem(LineEnding::LF).unwrap());
    let whole = job(&project, suite(&["yes", "no"])).jobs(1).min_pass_rate(0.5);
    let whole = host(&project).run(whole).await.unwrap();
    cut_short(&whole.evidence);

    let resumed = host(&project)
        .run(Job::resume("latest").sign_key(project.path("private.pem")))
        .await
        .unwrap();
    assert_eq!((&resumed.id, cases(&resumed), resumed.passed()), (&whole.id, vec!["a", "b"], true));
    assert_eq!(log(&resumed).matches(r#""kind":"trial.finished""#).count(), 2);
    project.proofmark(&["verify", "latest", "--public-key", "public.pem"]).exits(0);
    let before = log(&resumed);
    let again = host(&project).run(Job::resume("latest")).await.unwrap();
    assert_eq!((log(&again), again.passed()), (before, true));
}

#[tokio::test]
async fn a_run_with_paths_relative_to_another_directory_is_not_resumed() {
    let (project, here) = (Project::new(), std::env::current_dir().unwrap());
    cut_short(&project.run(suite(&["yes", "yes"])).exits(0).run_directory());
    assert_contains(
        &refusal(&project, Job::resume("latest")).await,
        "names suite.yaml relative to",
    );
    assert_eq!(std::env::current_dir().unwrap(), here);
    project.proofmark(&["run", "--resume", "latest"]).exits(0);
}

#[tokio::test]
async fn choices_that_make_no_sense_are_refused_before_anything_runs() {
    let project = Project::new();
    let plain = || job(&project, suite(&["yes"]));
    for (job, cause) in [
        (plain().shard(0, 2), "a shard is"),
        (plain().shard(1, 0), "a shard is"),
        (plain().min_pass_rate(f64::NAN), "a rate is"),
        (plain().max_error_rate(2.0), "a rate is"),
        (plain().baseline("latest").level(0.9), "a level is"),
        (plain().allow_removed(), "need --baseline"),
        (plain().baseline("latest").max_rounds(101), "--max-rounds is at most 100"),
        (plain().baseline(project.path("suite.yaml")).reports(project.path("")), "its reports"),
        (plain().retries(101), "at most 100"),
        (plain().replay("absent"), "no run `absent`"),
        (plain().sign_key(project.path("absent.pem")), "not an Ed25519 private key"),
        (Job::resume("latest").runtime("codex"), "keeps its own options"),
        (Job::resume("latest").min_pass_rate(0.5), "keeps its own options"),
    ] {
        assert_contains(&refusal(&project, job).await, cause);
    }
    assert!(!project.path(".proofmark").exists());
}

#[test]
fn an_unreadable_first_event_is_damage_to_every_reader() {
    for (from, to) in [
        (r#""min_pass_rate":0.5"#, r#""min_pass_rate":"half""#),
        (r#""allow_unsupported":false"#, r#""allow_unsupported":0"#),
        (r#""shard":null"#, r#""shard":"1/2""#),
        (r#""trials":1"#, r#""trials":-1"#),
    ] {
        let project = Project::new();
        let run =
            project.run_with(suite(&["yes"]), &["--min-pass-rate", "0.5"]).exits(0).run_directory();
        // One line has no chain to break, so only its content can be what is refused.
        let log = fs::read_to_string(run.join("events.jsonl")).unwrap();
        let first = log.split_inclusive('\n').next().unwrap();
        fs::remove_file(run.join("seal.json")).unwrap();
        fs::write(run.join("events.jsonl"), first).unwrap();
        project.proofmark(&["report", "latest"]).exits(0);
        fs::write(run.join("events.jsonl"), first.replacen(from, to, 1)).unwrap();
        for command in [&["report"][..], &["show"], &["verify"], &["run", "--resume"]] {
            project.proofmark(&[command, &["latest"]].concat()).exits(4).says("event 0: invalid");
        }
    }
}

#[tokio::test]
async fn a_replays_cost_is_marked_as_recorded() {
    let project = Project::new();
    let live = host(&project).run(job(&project, suite(&["yes"]))).await.unwrap();
    let replay = job(&project, suite(&["yes"])).replay(&live.id);
    let replayed = host(&project).run(replay).await.unwrap();
    assert_eq!((live.cost_basis, replayed.cost_basis), (CostBasis::Spent, CostBasis::Recorded));
    assert_eq!(replayed.trials[0].usage, live.trials[0].usage);
}
