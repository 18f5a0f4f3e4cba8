//! What must be true of every installable runtime.

use serde_json::{Value, json};

use crate::project;
use crate::support::{Provider, Response, repository};

macro_rules! on_each {
    ($($module:ident = $runtime:literal,)+) => {
        pub const ALL: &[&str] = &[$($runtime),+];
        $(
        mod $module {
            #[test]
            fn repairs_a_project() {
                super::repairs_a_project($runtime);
            }

            #[test]
            fn never_passes_a_stream_that_ends_early() {
                super::never_passes_a_stream_that_ends_early($runtime);
            }

            #[test]
            fn counts_the_tokens_that_a_provider_served() {
                super::counts_the_tokens_that_a_provider_served($runtime);
            }

            #[test]
            #[ignore = "a sweep for .ci/full"]
            fn has_each_capability_that_it_declares() {
                super::has_each_capability_that_it_declares($runtime);
            }
        }
    )+};
}

on_each! {
    builtin = "builtin",
    claude_code = "claude-code",
    codex = "codex",
    opencode = "opencode",
    gemini = "gemini",
    qwen = "qwen",
    claude_acp = "claude-acp",
    codex_acp = "codex-acp",
    grok = "grok",
    deepseek_harness = "deepseek-harness",
    openai_agents = "openai-agents",
    pydanticai = "pydanticai",
    adk = "adk",
    deepagents = "deepagents",
    agent_runtime = "agent-runtime",
}

/// Under Landlock, since the other tests get bubblewrap.
fn repairs_a_project(runtime: &str) {
    let outcome = project()
        .proofmark(&[
            "run",
            &repository("specs/repair.yaml"),
            "--runtime",
            runtime,
            "--sandbox",
            "landlock",
        ])
        .exits(0);
    let trial = outcome.only().is("pass");
    // OpenCode notes its project's id in the repository, which is no change.
    let mut changes = trial.changes();
    changes.retain(|change| change != "skipped .git/opencode");
    assert_eq!(changes, ["added CHANGES.txt", "modified calc.sh"]);
    assert!(trial.summary["runtime_version"].is_string());
    assert!(trial.values("tool.called", "kind").contains(&json!("shell")));
    assert!(!trial.values("warning", "code").contains(&json!("model_mismatch")));
    let served = |field: &str| {
        trial
            .values("model.responded", "usage")
            .iter()
            .map(|usage| usage[field].as_u64())
            .sum::<Option<u64>>()
    };
    assert_eq!(trial.tokens(), (served("input_tokens"), served("output_tokens")));
    assert!(trial.tokens().1 > Some(0));
}

fn never_passes_a_stream_that_ends_early(runtime: &str) {
    let case = json!({"id": "cut", "prompt": "Say something.", "script": [{"fault": "early_end"}], "checks": [{"file_absent": "core"}]});
    let outcome = project().run(json!({"runtimes": [runtime], "timeout": "45s", "cases": [case]}));
    outcome.exits(3).only().is("error").because("cut");
}

fn counts_the_tokens_that_a_provider_served(runtime: &str) {
    const KEY: &str = "key-that-only-the-gateway-holds";
    let provider = Provider::saying("Forty-two.");
    let wires = ["chat", "responses", "anthropic", "gemini"];
    let outcome = project().env("LOCAL_KEY", KEY).run(json!({
        "runtimes": [runtime],
        "models": ["local/some-model"],
        "providers": {"local": {"wire": wires, "base_url": provider.url, "key_env": "LOCAL_KEY"}},
        "cases": [{"id": "answer", "prompt": "What is the answer?", "checks": [{"output_contains": "Forty-two."}]}],
    }));
    let outcome = outcome.exits(0);
    let (trial, requests) = (outcome.only().is("pass"), provider.requests());
    assert!(
        requests.iter().all(|request| request.headers.values().any(|value| value.ends_with(KEY)))
    );
    // A side request may still be on its way when the trial ends.
    let answered = trial
        .values("model.responded", "outcome")
        .iter()
        .filter(|outcome| *outcome == "complete")
        .count();
    assert!((1..=requests.len()).contains(&answered));
    let times = |tokens: Option<u64>| tokens.map(|tokens| tokens * answered as u64);
    assert_eq!(trial.tokens(), (times(Response::TOKENS.0), times(Response::TOKENS.1)));
    assert_eq!(trial.summary["model"], "local/some-model");
    outcome.assert_nowhere(KEY);
}

fn has_each_capability_that_it_declares(runtime: &str) {
    let project = project();
    let described =
        project.proofmark(&["runtimes", "capabilities", "--format", "json"]).stdout_json();
    let row = described.as_array().unwrap().iter().find(|row| row["name"] == runtime).unwrap();
    let declares = |case: &Value| {
        case == "second-turn" || row["capabilities"].as_array().unwrap().contains(case)
    };
    let suite = repository("specs/sessions.yaml");
    let outcome = project
        .proofmark(&["run", &suite, "--runtime", runtime, "--jobs", "1", "--allow-unsupported"])
        .exits(0);
    for trial in outcome.trials() {
        let expected = if declares(&trial.summary["case"]) { "pass" } else { "unsupported" };
        trial.is(expected);
    }
}
