//! Fallback models and runtimes.

use serde_json::{Value, json};

use crate::support::{Project, Provider, Response, agent};

fn with_fallbacks(provider: &Provider, primary: &str) -> Value {
    let mut suite = provider
        .suite(json!([{"id": "a", "prompt": "Go.", "checks": [{"output_equals": "by good"}]}]));
    suite["models"] = json!([]);
    suite["harness"] = json!({"model_policy": {"primary": primary, "fallbacks": ["openai/keyless", "local/good"]}});
    suite
}

fn provider() -> Provider {
    Provider::start(|request| match request.body["model"].as_str().unwrap() {
        "down" => Response::error(404, "no such model"),
        model => Response::text(request.wire(), &["by ", model]),
    })
}

#[test]
fn a_failing_model_gives_way_and_the_reports_name_what_ran() {
    let (provider, project) = (provider(), Project::new());
    let outcome = project.run(with_fallbacks(&provider, "local/down")).exits(0);
    let trial = outcome.only();
    assert_eq!(trial.values("trial.finished", "status"), ["error", "unsupported", "pass"]);
    assert_eq!(trial.values("warning", "code"), ["fallback", "fallback"]);
    assert_eq!(
        [&trial.summary["model"], &trial.summary["requested_model"]],
        ["local/good", "local/down"]
    );
    assert_eq!(outcome.summary["statistics"][0]["model"], "local/good");
    assert_eq!(
        project.proofmark(&["run", "--replay", "latest"]).exits(0).column("model"),
        ["local/good"]
    );
}

#[test]
fn neither_a_wrong_answer_nor_a_chosen_model_falls_back() {
    let (provider, project) = (provider(), Project::new());
    project.run(with_fallbacks(&provider, "local/weak")).exits(1);
    project.run_with(with_fallbacks(&provider, "local/weak"), &["--model", "local/down"]).exits(3);
    assert_eq!(provider.requests().len(), 2);
}

#[test]
fn a_runtime_that_is_missing_or_does_not_start_gives_way() {
    let project = Project::new();
    let suite = |runtime: Value| json!({"harness": {"inherits": "permissive", "runtime": runtime}, "cases": [{"id": "a", "prompt": "Go.", "script": [{"say": "Hi."}]}]});
    let dying = json!({"backend": "acp", "config": {"command": ["sh", "-c", "exit 1"]}, "fallbacks": ["builtin"]});
    assert_eq!(project.run(suite(dying)).exits(0).column("runtime"), ["builtin"]);
    let missing = suite(json!({"backend": "codex", "fallback_backends": ["gemini", "builtin"]}));
    let outcome = project.run(&missing).exits(0);
    assert_eq!(
        [outcome.column("runtime"), outcome.column("requested_runtime")],
        [["builtin"], ["codex"]]
    );
    assert!(outcome.report("junit.xml").contains("name=\"builtin\""));
    assert_eq!(
        project
            .proofmark(&["regrade", "latest", "suite.yaml"])
            .exits(0)
            .column("requested_runtime"),
        ["codex"]
    );
    project.run_with(&missing, &["--runtime", "qwen"]).exits(3);
    // An agent that has begun its work is not replaced.
    let midway = json!({"backend": "acp", "config": agent("exits-without-result")["config"], "fallbacks": ["builtin"]});
    assert_eq!(project.run(suite(midway)).exits(3).column("runtime"), ["acp"]);
}
