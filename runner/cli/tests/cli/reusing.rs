//! `run --reuse`, and `--replay --on-miss live`.

use serde_json::{Value, json};

use crate::support::{Outcome, Project, Provider, Response, Wire, wait_until};

const REUSE: [&str; 2] = ["--reuse", "latest"];

/// Says "no" to a prompt that has that word, and "yes" to any other.
fn model() -> Provider {
    Provider::start(|request| {
        Response::text(Wire::Chat, &[if request.prompt().contains("no") { "no" } else { "yes" }])
    })
}

fn suite(provider: &Provider, count: usize) -> Value {
    let case = |n| json!({"id": format!("c{n}"), "prompt": format!("Case {n}."), "checks": [{"output_equals": "yes"}]});
    let mut suite = provider.suite((0..count).map(case).collect());
    suite["prices"] = json!({"local/m": {"input": 1_000_000, "output": 0}});
    suite
}

fn cost(outcome: &Outcome) -> &Value {
    &outcome.summary["statistics"][0]["cost_usd"]["total"]
}

#[test]
fn with_one_case_of_200_changed_only_that_one_asks_the_model() {
    let (project, provider) = (Project::new(), model());
    let mut suite = suite(&provider, 200);
    let first = project.run(&suite).exits(0);
    suite["cases"][7]["prompt"] = "Say no.".into();
    project
        .run_with(&suite, &["--reuse", "latest", "--dry-run"])
        .exits(0)
        .says("case changed")
        .says("1 trial would run");
    let second = project.run_with(&suite, &REUSE).exits(1).says("199 reused, 0 regraded, 1 to run");
    assert_eq!((provider.requests().len(), cost(&second)), (201, &json!(11.0)));
    assert_eq!(second.case("c7").is("fail").summary["reused_from"], Value::Null);
    let carried = second.case("c8").is("pass");
    assert_eq!(carried.summary["reused_from"], first.summary["run"]);
    assert_eq!(
        (carried.tokens(), &carried.summary["model_requests"]),
        ((Some(0), Some(0)), &json!(0))
    );
    assert_eq!(carried.summary["recorded"]["usage"]["cost_usd"], 11.0);

    // It stands alone, a failure is carried too, and a trial still names the run that made it.
    std::fs::remove_dir_all(first.run_directory()).unwrap();
    project.proofmark(&["verify", "latest"]).exits(0);
    let third = project.run_with(&suite, &REUSE).exits(1);
    assert_eq!(third.case("c8").summary["reused_from"], first.summary["run"]);
    assert_eq!(third.case("c7").is("fail").summary["reused_from"], second.summary["run"]);
    let replayed = project.run_with(&suite, &["--replay", "latest", "--filter", "c8"]).exits(0);
    assert_eq!((provider.requests().len(), replayed.only().tokens()), (201, Response::TOKENS));
}

#[test]
fn a_change_to_any_part_of_the_fingerprint_is_never_carried_over() {
    let project = Project::new().env("SETTING", "1");
    let files =
        [("app/a.txt", "a"), ("hidden/t.sh", "true"), ("grade.sh", "true"), ("setup.sh", "true")];
    let restore = || files.iter().for_each(|(path, text)| _ = project.write(path, text));
    let suite = json!({"harness": {"inherits": "permissive"}, "cases": [{
        "id": "a", "prompt": "Go.", "script": [{"say": "Done."}], "workspace": "app", "hidden": "hidden",
        "setup": ["sh", "./setup.sh"], "checks": [{"output_contains": "Done"}, {"command": ["sh", "./grade.sh"]}, {"command": "sh t.sh"}],
    }]});
    restore();
    let first = project.run(&suite).exits(0).summary["run"].as_str().unwrap().to_owned();
    for (place, value, action, reason, status) in [
        ("/cases/0/tags", json!(["new"]), "reuse", "", "pass"),
        ("/cases/0/prompt", json!("Stop."), "run", "case changed", "pass"),
        ("setup.sh", json!("true true"), "run", "case changed", "pass"),
        ("app/a.txt", json!("b"), "run", "workspace changed", "pass"),
        ("/harness/model_policy", json!({"temperature": 0.5}), "run", "harness changed", "pass"),
        (
            "/runtimes",
            json!([{"name": "builtin", "config": {"env": {"A": "1"}}}]),
            "run",
            "runtime changed",
            "pass",
        ),
        ("/cases/0/script", json!([{"say": "No."}]), "run", "model changed", "fail"),
        ("/timeout", json!("1m"), "run", "settings changed", "pass"),
        ("/pass_env", json!(["SETTING"]), "run", "settings cannot be known", "pass"),
        ("/cases/0/checks/0/output_contains", json!("Other"), "regrade", "checks changed", "fail"),
        ("hidden/t.sh", json!("false"), "regrade", "hidden changed", "fail"),
        ("grade.sh", json!("false"), "regrade", "graders changed", "fail"),
    ] {
        restore();
        let mut changed = suite.clone();
        match place.strip_prefix('/').and(place.rsplit_once('/')) {
            Some((parent, key)) => changed.pointer_mut(parent).unwrap()[key] = value,
            None => _ = project.write(place, value.as_str().unwrap()),
        }
        let said = project
            .run_with(&changed, &["--reuse", &first, "--dry-run", "--format", "json"])
            .exits(0)
            .stdout_json();
        assert_eq!(
            (&said[0]["action"], said[0]["reason"].as_str().unwrap_or("")),
            (&json!(action), reason),
            "{place}"
        );
        let trial = project.run_with(&changed, &["--reuse", &first]).only().is(status);
        assert_eq!(trial.summary["reused_from"].is_null(), action == "run", "{place}");
    }
}

#[test]
fn what_was_not_judged_or_cannot_be_regraded_runs() {
    let project = Project::new();
    let suite = |check: Value| {
        json!({"ignore": ["*.log"], "cases": [
            {"id": "broke", "prompt": "Go.", "script": [{"fault": "cut"}]},
            {"id": "logs", "prompt": "Go.", "script": [{"shell": "echo hi > a.log"}, {"say": "Done."}], "checks": [check]},
        ]})
    };
    project.run(suite(json!({"output_contains": "Done"}))).exits(3);
    let again = project
        .run_with(suite(json!({"file_contains": {"path": "a.log", "text": "hi"}})), &REUSE)
        .exits(3);
    assert_eq!(again.column("reused_from"), [Value::Null, Value::Null]);
    assert_eq!(again.case("logs").is("pass").summary["attempt"], 2);
}

#[test]
fn a_carried_trial_is_no_fresh_sample_and_hides_no_regression() {
    let (project, provider) = (Project::new(), model());
    let mut suite = suite(&provider, 12);
    let good = project.run_with(&suite, &["--repeats", "2"]).exits(0).summary["run"]
        .as_str()
        .unwrap()
        .to_owned();
    let gated =
        ["--reuse", "latest", "--repeats", "2", "--baseline", &good, "--max-cost-increase", "0"];
    let same = project.run_with(&suite, &gated).exits(0);
    assert_eq!(same.summary["gate"]["comparison"]["tests"], json!([]));
    assert_eq!(
        same.summary["gate"]["comparison"]["costs"][0]["cost_usd"],
        json!({"before": 132.0, "after": 132.0})
    );

    // The same answer under a new check is no matter of chance.
    let mut stricter = suite.clone();
    stricter["cases"][0]["checks"] = json!([{"output_equals": "Yes!"}]);
    project.run_with(&stricter, &gated).exits(1).says("1 case regressed");

    (0..4).for_each(|n| suite["cases"][n]["prompt"] = format!("Say no {n}.").into());
    let worse = project.run_with(&suite, &gated).exits(1);
    assert_eq!(worse.summary["gate"]["comparison"]["tests"][0]["cases"], 4);
    let asked = provider.requests().len();
    project.run_with(&suite, &[&gated[..], &["--max-rounds", "1"]].concat()).exits(1);
    assert_eq!(provider.requests().len(), asked);
}

#[test]
fn shards_reuse_a_whole_run_and_a_killed_one_is_resumed() {
    let project = Project::new().bare();
    let go = project.path("go");
    let case = |id: &str, line: &str| json!({"id": id, "prompt": id, "script": [{"shell": line}, {"say": "Done."}]});
    let first = project
        .run(json!({"cases": [case("a", "true"), case("b", "true"), case("c", "true")]}))
        .exits(0);
    let first = first.summary["run"].as_str().unwrap();
    let wait = format!("touch {0}.seen; until [ -e {0} ]; do sleep 0.05; done", go.display());
    project.write(
        "suite.yaml",
        json!({"cases": [case("a", "true"), case("b", &wait), case("c", "true")]}),
    );
    let running = project.start(&["run", "suite.yaml", "--reuse", first]);
    wait_until("the new trial runs", || project.path("go.seen").exists());
    running.signal(libc::SIGKILL);
    running.finish();
    project.write("go", "");
    let expected = [json!(first), Value::Null, json!(first)];
    assert_eq!(
        project.proofmark(&["run", "--resume", "latest"]).exits(0).column("reused_from"),
        expected
    );
    for shard in ["1/2", "2/2"] {
        project.proofmark(&["run", "suite.yaml", "--reuse", first, "--shard", shard]).exits(0);
    }
    assert_eq!(
        project.proofmark(&["merge", "latest", "latest~1"]).exits(0).column("reused_from"),
        expected
    );
    assert_eq!(
        project.proofmark(&["regrade", "latest", "suite.yaml"]).exits(0).column("reused_from"),
        expected
    );
}

#[test]
fn a_replay_that_may_go_live_asks_only_what_is_new_and_records_it() {
    let (project, provider) = (Project::new(), model());
    let first = project.run(suite(&provider, 3)).exits(0);
    let mut suite = suite(&provider, 4);
    suite["cases"][1]["prompt"] = "Say no.".into();
    suite["budget"] = json!({"run": {"requests": 3}});
    let mixed = project.run_with(&suite, &["--replay", "latest", "--on-miss", "live"]).exits(1);
    assert_eq!(mixed.column("status"), ["pass", "fail", "pass", "pass"]);
    let recorded = &first.summary["run"];
    assert_eq!(json!(mixed.column("replayed_from")), json!([recorded, null, recorded, null]));
    assert_eq!(
        (provider.requests().len(), cost(&mixed), &mixed.summary["cost_basis"]),
        (5, &json!(22.0), &json!("spent"))
    );
    suite["budget"] = json!({});
    assert_eq!(
        project.run_with(&suite, &["--replay", "latest"]).exits(1).column("status"),
        mixed.column("status")
    );
    assert_eq!(provider.requests().len(), 5);
    project.run_with(&suite, &["--on-miss", "live"]).exits(2);
}

#[test]
fn a_rise_in_cost_fails_the_gate_and_an_unknown_cost_is_not_judged() {
    let (project, provider) = (Project::new(), model());
    let mut suite = suite(&provider, 2);
    let base = project.run(&suite).exits(0).summary["run"].as_str().unwrap().to_owned();
    let gated = |limit| ["--baseline", &base, "--max-cost-increase", limit, "--repeats", "2"];
    suite["prices"]["local/m"]["input"] = 1_500_000.into();
    project.run_with(&suite, &gated("50%")).exits(0);
    project.run_with(&suite, &gated("49%")).exits(1).says("went from $22 to $33");
    project
        .proofmark(&["compare", &base, "latest"])
        .exits(0)
        .says("36 to 36 (+0.0%)")
        .says("$22 to $33 (+50.0%)");
    suite["prices"] = json!({});
    project.run_with(&suite, &gated("50%")).exits(3).says("cost is unknown");
    project.run_with(&suite, &["--max-cost-increase", "1"]).exits(2);
}
