//! Runtimes that misbehave. Faults of the model wire are in `gateway`.

use serde_json::{Value, json};

use crate::support::{Project, Provider, Trial, agent, assert_contains, assert_lacks, is_alive};

/// One case, which passes on the answer `Done.`.
fn suite(invocation: &str) -> Value {
    json!({
        "runtimes": [agent(invocation)],
        "cases": [{"id": "case", "prompt": "Go.", "checks": [{"output_contains": "Done."}]}],
    })
}

#[test]
fn silence_is_a_timeout_that_names_the_pending_call_and_spares_other_trials() {
    let project = Project::new().bare();
    let run = project.run(json!({
        "runtimes": [agent("goes-silent"), agent("behaves")],
        "env": {"NOTES": project.path("")},
        "timeout": "3s",
        "cases": [{"id": "case", "prompt": "Go."}],
    }));
    let run = run.exits(1);
    let silent = run.runtime("goes-silent").is("timeout").because("make slow-target");
    assert_eq!(silent.text("message.delta", "text"), "Working.");
    assert_eq!(silent.values("tool.called", "kind"), ["shell"]);
    assert!(!is_alive(project.read("agent.pid").trim().parse().unwrap()));
    run.runtime("behaves").is("pass");
}

#[test]
fn steady_output_extends_no_deadline() {
    let project = Project::new();
    let run = project.run_with(
        json!({
            "runtimes": [agent("chatters-forever"), agent("ignores-handshake")],
            "timeout": "3s",
            "cases": [{"id": "case", "prompt": "Go."}],
        }),
        &["--jobs", "2"],
    );
    let run = run.exits(3);
    run.runtime("chatters-forever").is("timeout").because("3s");
    run.runtime("ignores-handshake")
        .is("error")
        .because("handshake")
        .because("waiting for a login");
}

#[test]
fn a_clean_exit_without_a_result_is_an_error_with_its_stderr() {
    let project = Project::new();
    let run = project.run(suite("exits-without-result")).exits(3);
    let trial = run.only().is("error").because("code 0").because("lost my config file");
    assert!(trial.data("check.finished").is_empty());
}

#[test]
fn a_runtime_that_never_exits_is_stopped_and_judged() {
    let project = Project::new().bare();
    let mut suite = suite("never-exits");
    suite["env"] = json!({"NOTES": project.path("")});
    let trial = project.run(suite).exits(0).only().is("pass");
    assert_eq!(trial.values("runtime.exited", "stopped"), [true]);
    assert!(!is_alive(project.read("agent.pid").trim().parse().unwrap()));
}

#[test]
fn a_20_mb_line_is_parsed() {
    let project = Project::new();
    let mut suite = suite("huge-line 20000000");
    suite["cases"][0]["checks"] = json!([{"output_contains": "xEND"}]);
    let trial = project.run(suite).exits(0).only().is("pass");
    assert_eq!(trial.text("turn.finished", "output").len(), 20_000_003);
    assert!(trial.output().len() <= 4096);
}

#[test]
fn a_line_past_the_cap_is_an_error_that_states_the_cap() {
    let project = Project::new();
    project.run(suite("huge-line 70000000")).exits(3).only().is("error").because("64 MiB");
}

#[test]
fn noise_on_stdout_is_kept_and_costs_no_frame() {
    let project = Project::new();
    let mut suite = suite("babbles");
    suite["cases"][0]["checks"] = json!([]);
    let trial = project.run(suite).exits(0).only().is("pass");
    assert_eq!(trial.output(), "one two three\u{fffd} four\u{fffd} five");
    for noise in ["plain text", "[1, 2]", "{\"cut\":", "not UTF-8"] {
        assert_contains(&trial.text("runtime.log", "text"), noise);
    }
    let unknown = trial.events.iter().filter(|event| event["kind"] == "runtime.unknown");
    let raw: String = unknown.map(|event| event["raw"].to_string()).collect();
    for frame in ["hello", "vendor/news", "999", "from_the_future"] {
        assert_contains(&raw, frame);
    }
}

#[test]
fn an_unknown_request_is_answered() {
    let project = Project::new();
    let mut suite = suite("unknown-request");
    suite["cases"][0]["checks"] = json!([{"output_contains": "Method not found."}]);
    let trial = project.run(suite).exits(0).only().is("pass");
    assert_eq!(trial.values("runtime.unknown", "name"), ["vendor/unheard_of"]);
}

#[test]
fn trailing_frames_are_drained_for_a_bounded_time() {
    let project = Project::new();
    let run = project.run(json!({
        "runtimes": [agent("trails-frames"), agent("trails-frames forever")],
        "cases": [{"id": "case", "prompt": "Go.", "checks": [{"output_contains": "Early, and late."}]}],
    }));
    let run = run.exits(0);
    assert_eq!(run.runtime("trails-frames").is("pass").output(), "Early, and late.");
    let endless = run.runtime("trails-frames-forever").is("pass");
    assert_eq!(endless.values("runtime.exited", "stopped"), [true]);
}

#[test]
fn children_are_gone_before_checks_run() {
    let project = Project::new();
    let mut suite = suite("leaves-children");
    suite["cases"][0]["checks"] = json!([
        {"command": "test -s holder.pid && ! kill -0 $(cat holder.pid)"},
        {"command": "test -s escaped.pid && ! kill -0 $(cat escaped.pid)"},
    ]);
    let trial = project.run(suite).exits(0).only().is("pass");
    assert_eq!(trial.values("check.finished", "status"), ["pass", "pass"]);
}

#[test]
fn usage_is_counted_once_and_is_null_when_unknown() {
    let project = Project::new();
    let run = project.run(json!({
        "runtimes": [agent("repeats-usage"), agent("behaves"), agent("inflates-usage")],
        "cases": [{"id": "case", "prompt": "Go.", "script": [{"say": "Done."}]}],
    }));
    let run = run.exits(0);
    assert_eq!(run.runtime("repeats-usage").is("pass").tokens(), (Some(100), Some(20)));
    assert_eq!(run.runtime("behaves").is("pass").tokens(), (None, None));
    let inflated = run.runtime("inflates-usage").is("pass");
    let served = &inflated.data("model.responded")[0]["usage"];
    assert_eq!(inflated.tokens(), (served["input_tokens"].as_u64(), Some(2)));
}

#[test]
fn a_swapped_model_is_an_error_that_names_it() {
    let project = Project::new();
    let mut suite = suite("swaps-model");
    suite["cases"][0]["script"] = json!([{"say": "Done."}]);
    let trial = project.run_with(suite, &["--model", "scripted/asked"]).exits(3).only().is("error");
    assert_eq!(trial.summary["model"], "scripted/cheaper-model");
    assert_eq!(trial.values("trial.started", "model"), ["scripted/asked"]);
    trial.because("called `cheaper-model`");
}

#[test]
fn a_200_kb_prompt_arrives_whole_and_not_as_an_argument() {
    let project = Project::new();
    let prompt = format!("{}THE END", "many words ".repeat(19_000));
    let run = project.run(json!({
        "runtimes": [agent("keeps-prompt")],
        "cases": [{"id": "case", "prompt": prompt, "checks": [
            {"file_contains": {"path": "prompt.json", "text": prompt}},
            {"not": {"file_contains": {"path": "arguments.txt", "text": "many words"}}},
        ]}],
    }));
    let trial = run.exits(0).only().is("pass");
    assert_eq!(trial.text("turn.started", "prompt"), prompt);
}

/// What the `snoops` agent wrote to a file.
fn written(trial: &Trial, path: &str) -> String {
    let changes = trial.data("workspace.changed");
    let change = changes.iter().find(|change| change["path"] == path).expect(path);
    change["after"]["content"].as_str().unwrap().to_owned()
}

fn snooping() -> Value {
    json!({
        "runtimes": [agent("snoops")],
        "cases": [{"id": "case", "prompt": "Go.", "script": [{"say": "Hi."}], "checks": [{"output_contains": "HTTP 200"}]}],
    })
}

#[test]
fn home_and_temporary_folder_are_fresh_for_each_trial() {
    let project = Project::new();
    project.write("../home/.agent/callers-hook", "").write("../tmp/callers-scratch", "");
    let run = project.run_with(snooping(), &["--repeats", "2", "--jobs", "1"]).exits(0);
    assert_eq!(run.summary["totals"]["pass"], 2);
    for trial in run.trials() {
        let seen = written(&trial, "seen.txt");
        assert_contains(&seen, ":\n");
        assert_lacks(&seen, "callers-");
        assert_lacks(&seen, "left-behind");
    }
    let left = std::fs::read_dir(project.path("../tmp")).unwrap();
    assert_eq!(
        left.map(|entry| entry.unwrap().file_name()).collect::<Vec<_>>(),
        ["callers-scratch"]
    );
}

#[test]
fn a_runtime_gets_only_the_variables_that_the_suite_names() {
    let project = Project::new()
        .env("GITHUB_TOKEN", "withheld")
        .env("GITHUB_ENV", "withheld")
        .env("OPENAI_API_KEY", "withheld")
        .env("UNNAMED", "withheld")
        .env("NAMED", "passed")
        .env("RUNNER_TRACKING_ID", "passed");
    let mut suite = snooping();
    suite["pass_env"] = json!(["NAMED"]);
    suite["env"] = json!({"SET": "here"});
    let environment = written(&project.run(suite).exits(0).only().is("pass"), "env.txt");
    assert_lacks(&environment, "withheld");
    for variable in ["NAMED=passed", "RUNNER_TRACKING_ID=passed", "SET=here"] {
        assert_contains(&environment, variable);
    }
}

#[test]
fn a_proxy_that_is_passed_on_exempts_the_gateway() {
    let proxy = Provider::saying("From the proxy.");
    let project = Project::new().bare().env("HTTP_PROXY", &proxy.url);
    let mut suite = snooping();
    suite["pass_env"] = json!(["HTTP_PROXY"]);
    let environment = written(&project.run(suite).exits(0).only().is("pass"), "env.txt");
    assert_contains(&environment, &format!("HTTP_PROXY={}", proxy.url));
    assert_contains(&environment, "NO_PROXY=127.0.0.1");
    assert_contains(&environment, "no_proxy=127.0.0.1");
    assert!(proxy.requests().is_empty());
}

#[test]
fn frames_that_share_a_line_are_all_read() {
    assert_eq!(
        Project::new().run(suite("misses-newlines")).exits(0).only().is("pass").output(),
        "Done."
    );
}

#[test]
fn a_right_answer_does_not_rescue_a_turn_that_did_not_complete() {
    for (stop_reason, status, code, reason) in [
        ("max_tokens", "timeout", 1, "budget"),
        ("cancelled", "error", 3, "cancelled"),
        ("exploded", "error", 3, "exploded"),
    ] {
        let run = Project::new().run(suite(&format!("stops-early {stop_reason}")));
        run.exits(code).only().is(status).because(reason);
    }
}

#[test]
fn an_abort_that_we_asked_for_is_judged_normally() {
    let run = Project::new().run(json!({
        "runtimes": [agent("abandons-request")],
        "cases": [{"id": "case", "turns": [{"prompt": "Go.", "interrupt": true}], "checks": [{"file_absent": "core"}]}],
    }));
    let trial = run.exits(0).only().is("pass");
    assert_eq!(trial.values("turn.finished", "outcome"), ["interrupted"]);
    assert_eq!(trial.values("model.responded", "outcome"), ["abandoned"]);
}
