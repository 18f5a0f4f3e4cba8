//! A replay notices what changed.

use serde_json::{Value, json};

use crate::support::{Outcome, Project, Provider, Response, Wire};

fn id(outcome: &Outcome) -> &str {
    outcome.summary["run"].as_str().unwrap()
}

fn replay(project: &Project, suite: &Value, recorded: &Outcome, options: &[&str]) -> Outcome {
    project.run_with(suite, &[&["--replay", id(recorded)], options].concat())
}

fn saying(answer: &str) -> Value {
    json!({"id": answer, "prompt": "Go.", "script": [{"say": answer}], "checks": [{"output_equals": "yes"}]})
}

#[test]
fn a_stopped_reply_that_names_the_workspace_is_still_stopped() {
    const LIMIT: &str =
        r#""status":"incomplete","incomplete_details":{"reason":"max_output_tokens"},"model""#;
    const FILTER: &str =
        r#""status":"incomplete","incomplete_details":{"reason":"content_filter"},"model""#;
    for (wire, natural, stopped) in [
        ("chat", "\"stop\"", ["\"length\"", "\"content_filter\""]),
        ("anthropic", "end_turn", ["max_tokens", "refusal"]),
        ("gemini", "STOP", ["MAX_TOKENS", "SAFETY"]),
        ("responses", r#""status":"completed","model""#, [LIMIT, FILTER]),
    ] {
        let project = Project::new();
        let mut looking = saying("yes");
        looking["script"] = json!([{"shell": "pwd"}, {"say": "yes"}]);
        let path = project.run(json!({"cases": [looking]})).only().text("tool.finished", "output");
        let provider = Provider::start(move |request| {
            let ending = stopped[usize::from(request.body.to_string().contains("FILTERED"))];
            Response::text(request.wire(), &["I wrote ", path.trim()]).replacing(natural, ending)
        });
        let mut suite = provider
            .suite(json!([{"id": "a", "prompt": "LONG"}, {"id": "b", "prompt": "FILTERED"}]));
        suite["providers"]["local"]["wire"] = wire.into();
        suite["prices"] = json!({"local/m": {"input": 1000, "output": 2000, "cached_input": 1}});
        let recorded = project.run(&suite);
        assert_eq!(recorded.column("status"), ["timeout", "error"], "{wire}");
        let replayed = replay(&project, &suite, &recorded, &[]);
        for field in ["status", "reason", "usage"] {
            assert_eq!(replayed.column(field), recorded.column(field), "{wire}");
        }
        let text = |outcome: &Outcome| outcome.case("a").text("model.responded", "text");
        assert_ne!(text(&replayed), text(&recorded), "the path was moved");
    }
}

#[test]
fn another_temperature_or_model_is_an_error_with_the_difference() {
    let (project, provider) = (Project::new(), Provider::saying("yes"));
    let at = |temperature: f64| {
        let mut suite = provider.suite(json!([saying("yes")]));
        suite["harness"] =
            json!({"inherits": "no-tool", "model_policy": {"temperature": temperature}});
        suite
    };
    let recorded = project.run(at(0.5)).exits(0);
    replay(&project, &at(0.5), &recorded, &[]).exits(0);
    let hotter = replay(&project, &at(0.9), &recorded, &[]).exits(3);
    hotter.only().because("- temperature: 0.5\n+ temperature: 0.9");
    let other = replay(&project, &at(0.5), &recorded, &["--model", "local/other"]).exits(3);
    other.only().because("local/m, whose replies cannot vouch for local/other");
}

/// An MCP server whose one tool is described in `tool.json`, beside it.
const SERVER: &str = r#"while read -r line; do
    case $line in *'"id":'*) id=${line#*'"id":'}; id=${id%%[,\}]*} ;; *) continue ;; esac
    case $line in
        *'"initialize"'*) result='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
        *tools/list*) result="\"result\":{\"tools\":[$(cat "${0%/*}/tool.json")]}" ;;
        *) result='"error":{"code":-32601,"message":"no"}' ;;
    esac
    printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$result"
done"#;

#[test]
fn a_tools_new_description_or_schema_is_an_error_with_the_difference() {
    let project = Project::new();
    let describe = |description: &str, kind: &str| {
        let schema = json!({"type": "object", "properties": {"key": {"type": kind}}});
        project.write(
            "tool.json",
            json!({"name": "find", "description": description, "inputSchema": schema}),
        )
    };
    describe("Finds it.", "string").write("server.sh", SERVER);
    let servers = json!({"db": {"command": "sh", "args": ["./server.sh"]}});
    let harness =
        json!({"inherits": "permissive", "runtime": {"config": {"mcp_servers": servers}}});
    let suite =
        json!({"harness": harness, "mounts": [{"path": "tool.json"}], "cases": [saying("yes")]});
    let recorded = project.run(&suite).exits(0);
    replay(&project, &suite, &recorded, &[]).exits(0);
    for (description, kind, shown) in [
        ("Loses it.", "string", "description: Loses it."),
        ("Finds it.", "integer", "key.type: integer"),
    ] {
        replay(describe(description, kind), &suite, &recorded, &[]).exits(3).only().because(shown);
    }
}

#[test]
fn a_tool_whose_success_changes_is_an_error_and_other_output_a_warning() {
    let provider = Provider::start(|request| match request.prompt() {
        "Test it." => Response::call("shell", json!({"command": "sh test.sh"})),
        _ => Response::text(Wire::Chat, &["yes"]),
    });
    let testing = |script: &str| {
        provider.suite(json!([{"id": "a", "prompt": "Test it.", "files": {"test.sh": script}}]))
    };
    let project = Project::new();
    let [green, red] = ["echo passed", "echo failed; exit 1"].map(testing);
    for (then, now) in [(&green, &red), (&red, &green)] {
        let recorded = project.run(then).exits(0);
        replay(&project, then, &recorded, &[]).exits(0);
        replay(&project, now, &recorded, &[]).exits(3).only().because("a tool's success changed");
    }
    let recorded = project.run(&green);
    let reworded = replay(&project, &testing("echo all passed"), &recorded, &[]).exits(0).only();
    assert_eq!(reworded.values("warning", "code"), ["tool_output_changed"]);
}

#[test]
fn a_failure_that_only_the_runtime_reports_is_an_error_too() {
    let reading = |files: Value| {
        let script = json!([{"read": "notes"}, {"say": "yes"}]);
        json!({"cases": [{"id": "a", "prompt": "Go.", "files": files, "script": script, "checks": [{"tool_called": "read"}]}]})
    };
    let project = Project::new();
    let recorded = project.run(reading(json!({"notes": "one"}))).exits(0);
    let gone = replay(&project, &reading(json!({"other": "one"})), &recorded, &[]);
    gone.exits(3).only().because("a tool's success changed");
}

#[test]
fn a_trial_that_ran_out_of_time_during_a_reply_does_so_again() {
    let provider = Provider::start(|request| match request.index {
        0 => Response::call("shell", json!({"command": "sleep 2"})),
        _ => {
            std::thread::sleep(std::time::Duration::from_secs(10));
            Response::text(Wire::Chat, &["yes"])
        }
    });
    let suite = provider.suite(json!([{"id": "a", "prompt": "Go.", "timeout": "3.5s"}]));
    let project = Project::new();
    let recorded = project.run(&suite);
    recorded.only().is("timeout");
    replay(&project, &suite, &recorded, &[]).only().is("timeout");
}

#[test]
fn trials_pair_across_a_renamed_runtime_and_reordered_rows() {
    let project = Project::new();
    let on = |names: &[&str]| {
        let runtimes =
            Vec::from_iter(names.iter().map(|name| json!({"name": name, "backend": "builtin"})));
        let case =
            json!({"dataset": "d.csv", "prompt": "Say {{ q }}.", "script": [{"say": "{{ q }}"}]});
        json!({"runtimes": runtimes, "cases": [case]})
    };
    let recorded = project.write("d.csv", "q,note\na,1\nb,1\nc,1\n").run(on(&["old"])).exits(0);
    project.write("d.csv", "q,note\nb,1\na,1\nc,2\n");
    let replayed = replay(&project, &on(&["new"]), &recorded, &[]).exits(0);
    assert_eq!(replayed.column("output"), ["b", "a", "c"]);

    let both = replay(&project, &on(&["old", "new"]), &recorded, &[]).exits(3);
    for trial in both.trials() {
        match trial.summary["runtime"].as_str() {
            Some("old") => trial.is("pass"),
            _ => trial.because("no such trial to replay"),
        };
    }
}

#[test]
fn a_replay_and_a_rerun_keep_the_options_that_their_caller_leaves_unsaid() {
    let project = Project::new();
    let suite = json!({"cases": [saying("yes"), saying("no")]});
    let options = |outcome: &Outcome| outcome.events()[0]["data"]["options"].clone();
    let hasty = project.run_with(&suite, &["--retries", "2", "--fail-fast", "--allow-unsupported"]);
    for flag in ["--replay", "--rerun-failed"] {
        let again = options(&project.proofmark(&["run", flag, id(&hasty)]));
        let kept = ["retries", "fail_fast", "allow_unsupported"].map(|key| again[key].clone());
        assert_eq!(kept, [json!(2), json!(true), json!(true)], "{flag}");
    }
    let gated =
        options(&replay(&project, &suite, &hasty, &["--min-pass-rate", "0.5", "--retries", "1"]));
    assert_eq!([&gated["fail_fast"], &gated["retries"]], [&json!(false), &json!(1)]);

    let mut two = suite.clone();
    two["models"] = json!(["scripted/a", "scripted/b"]);
    let base = project.run(&two).exits(1);
    let live = project.run_with(&two, &["--baseline", id(&base)]).exits(0);
    for flag in ["--replay", "--rerun-failed"] {
        let again = project.proofmark(&["run", flag, id(&live)]).exits(0);
        assert_eq!(options(&again)["gate"]["baseline"]["run"], id(&base), "{flag}");
    }
    replay(&project, &two, &live, &["--filter", "*/scripted/a#1"]).exits(0);
    let stricter = replay(&project, &two, &live, &["--min-pass-rate", "0.9"]).exits(1);
    assert_eq!(options(&stricter)["gate"]["baseline"]["run"], id(&base));
    assert!(options(&replay(&project, &two, &live, &["--fail-fast"]).exits(1))["gate"].is_null());
}

#[test]
fn a_leak_that_was_redacted_from_the_recording_is_still_a_leak() {
    let provider = Provider::start(|request| match request.prompt() {
        command if command.starts_with("echo") => {
            Response::call("shell", json!({"command": command}))
        }
        output => Response::text(Wire::Chat, &["It is ", output.split(' ').next().unwrap()]),
    });
    let case = |id: &str, prompt: &str| json!({"id": id, "prompt": prompt, "checks": [{"not": {"output_matches": "s3cret-[a-z]+"}}]});
    let mut suite =
        provider.suite(json!([case("one", "echo $A is $A"), case("two", "echo $A $B")]));
    suite["secrets"] = json!(["A", "B"]);
    let project = Project::new().env("A", "s3cret-alpha").env("B", "s3cret-beta");
    let recorded = project.run(&suite).exits(1);
    assert_eq!(recorded.column("status"), ["fail", "fail"]);
    let replayed = replay(&project, &suite, &recorded, &[]);
    assert_eq!(replayed.case("one").is("fail").output(), "It is [redacted]");
    replayed.case("two").is("error").because("held a secret");
    replayed.assert_nowhere("s3cret-alpha");
}

#[test]
fn a_run_that_added_rounds_is_replayed_with_them_and_rerun_by_case() {
    let provider = Provider::start(|request| Response::text(Wire::Chat, &[request.prompt()]));
    let answering = |answer: &str| {
        let case = |id| json!({"id": id, "prompt": answer, "checks": [{"output_equals": "yes"}]});
        provider.suite(Value::from_iter(["a", "b", "c", "d"].map(case)))
    };
    let project = Project::new();
    let base = project.run(answering("yes")).exits(0);
    let live = project.run_with(answering("no"), &["--baseline", id(&base)]).exits(1);
    assert!(live.column("id").len() > 4);
    let replayed = replay(&project, &answering("no"), &live, &[]).exits(1);
    for field in ["id", "status"] {
        assert_eq!(replayed.column(field), live.column(field));
    }
    let rerun = project.run_with(answering("yes"), &["--rerun-failed", id(&live)]).exits(0);
    assert_eq!(rerun.column("id"), base.column("id"));
}
