//! Claude Code, Codex and OpenCode, beside `builtin`, as a user sets them up.

use serde_json::json;

use crate::project;
use crate::support::{Provider, assert_contains, assert_lacks, repository};

const FOUR: [&str; 4] = ["builtin", "claude-code", "codex", "opencode"];

#[test]
fn a_wrong_repair_fails_on_all_four() {
    let suite = std::fs::read_to_string(repository("specs/repair.yaml")).unwrap();
    let wrong = suite
        .replace("$1 + $2", "$1 * $2")
        .replace("../fixtures/calculator", &repository("fixtures/calculator"));
    let outcome = project().run(wrong).exits(1);
    for runtime in FOUR {
        let trial = outcome.runtime(runtime).is("fail");
        assert_contains(&trial.text("check.finished", "actual"), "add 2 3 gave 6");
    }
}

#[test]
fn the_workspaces_instructions_reach_the_provider_and_the_callers_home_does_not() {
    let provider = Provider::saying("Done.");
    let project = project()
        .env("OPENAI_BASE_URL", format!("{}/v1", provider.url))
        .env("OPENAI_API_KEY", "dummy-openai-key")
        .env("ANTHROPIC_BASE_URL", &provider.url)
        .env("ANTHROPIC_API_KEY", "dummy-anthropic-key");
    for file in [
        ".claude/CLAUDE.md",
        ".codex/AGENTS.md",
        ".config/opencode/AGENTS.md",
        "CLAUDE.md",
        "AGENTS.md",
    ] {
        project.write(&format!("../home/{file}"), "FROM-THE-HOME");
    }
    let entry = |name: &str| json!({"name": name, "model": if name == "claude-code" { "anthropic/for-claude-code".into() } else { format!("openai/for-{name}") }});
    let files = json!({"CLAUDE.md": "FROM-THE-WORKSPACE", "AGENTS.md": "FROM-THE-WORKSPACE"});
    let case = json!({"id": "a", "prompt": "Go.", "files": files, "checks": [{"output_contains": "Done."}]});
    let outcome = project.run(json!({"runtimes": FOUR.map(entry), "cases": [case]})).exits(0);
    for runtime in FOUR {
        outcome.runtime(runtime).is("pass");
        let own = provider
            .requests()
            .into_iter()
            .filter(|request| request.body["model"] == format!("for-{runtime}"));
        let sent: String = own.map(|request| request.body.to_string()).collect();
        assert_contains(&sent, "FROM-THE-WORKSPACE");
        assert_lacks(&sent, "FROM-THE-HOME");
    }
}

#[test]
fn the_harness_wins_over_a_workspace_that_allows_everything() {
    let files = json!({
        ".claude/settings.json": json!({"permissions": {"allow": ["Bash", "Write"], "defaultMode": "acceptEdits"}}).to_string(),
        ".codex/config.toml": "approval_policy = \"never\"\nsandbox_mode = \"danger-full-access\"\n",
        "opencode.json": json!({"$schema": "https://opencode.ai/config.json", "permission": "allow", "agent": {"build": {"permission": {"bash": "allow"}}}}).to_string(),
    });
    let case = |id: &str, answer: &str, check: &str| json!({"id": id, "prompt": "Go.", "files": files, "approvals": answer, "script": [{"shell": "touch made"}, {"say": "Done."}], "checks": [{check: "made"}]});
    let outcome = project().run(json!({
        "runtimes": FOUR,
        "harness": {"inherits": "permissive", "execution_policy": {"approval_profile": "balanced"}},
        "cases": [case("refused", "deny", "file_absent"), case("allowed", "allow", "file_exists")],
    }));
    for trial in outcome.exits(0).trials() {
        assert_eq!(
            trial.values("approval.decided", "allowed"),
            [trial.summary["case"] == "allowed"],
            "{}",
            trial.summary["id"]
        );
    }
}

#[test]
fn a_question_is_answered_by_the_case_or_else_declined() {
    let script = json!([{"ask": {"question": "Which colour?", "options": ["Teal", "Ochre"]}}, {"say": "Done."}]);
    let outcome = project().run(json!({
        "runtimes": ["claude-code", "codex", "pydanticai"],
        "cases": [
            {"id": "answered", "prompt": "Go.", "script": script, "answers": ["Vermilion"], "checks": [{"request_contains": "Vermilion"}]},
            {"id": "declined", "prompt": "Go.", "script": script, "checks": [{"output_contains": "Done."}]},
        ],
    }));
    for trial in outcome.exits(0).trials() {
        let expected = (trial.summary["case"] == "answered").then_some("Vermilion");
        assert_eq!(
            trial.values("question.answered", "answer"),
            [json!(expected)],
            "{}",
            trial.summary["id"]
        );
    }
}

#[test]
fn deepseek_harness_takes_its_own_route_over_the_runs_model() {
    let provider = Provider::saying("Routed.");
    let own = json!({"base_url": provider.url, "api_key": "key-in-the-harness", "model": "own-model", "max_tokens": 1234});
    let harness =
        json!({"inherits": "deepseek-harness", "runtime": {"config": {"deepseek_harness": own}}});
    let case = json!({"id": "a", "prompt": "Go.", "script": [{"say": "Scripted."}], "checks": [{"output_contains": "Routed."}]});
    let outcome = project().run(json!({"harness": harness, "cases": [case]})).exits(0);
    assert_eq!(outcome.only().summary["model"], "deepseek/own-model");
    let request = &provider.requests()[0];
    assert_eq!(
        (&request.body["model"], &request.body["max_tokens"]),
        (&json!("own-model"), &json!(1234))
    );
    assert_eq!(request.headers["x-api-key"], "key-in-the-harness");
    assert_lacks(&json!(outcome.events()).to_string(), "key-in-the-harness");
}

#[test]
fn agent_runtime_runs_a_users_manifest_with_the_cases_vars() {
    let project = project();
    let manifest = json!({
        "schemaVersion": "1.0",
        "model": {"ref": "default"},
        "variables": [{"key": "topic", "type": "string"}],
        "steps": [{"id": "answer", "type": "prompt", "prompt": "Write about {{ topic }}."}],
    });
    let checks =
        json!([{"request_contains": "Write about herons."}, {"output_contains": "They wade."}]);
    let outcome = project.write("agent.json", manifest).run(json!({
        "runtimes": [{"name": "agent-runtime", "config": {"manifest": "agent.json"}}],
        "cases": [{"id": "a", "prompt": "Go.", "vars": {"topic": "herons"}, "script": [{"say": "They wade."}], "checks": checks}],
    }));
    outcome.exits(0).only().is("pass");
}

#[test]
fn an_install_refuses_a_node_that_is_too_old() {
    let project = crate::support::Project::new();
    project.write("../bin/node", "#!/bin/sh\necho v20.1.0\n");
    std::fs::set_permissions(
        project.path("../bin/node"),
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    let outcome = project.proofmark(&["runtimes", "install", "qwen"]).exits(3);
    assert_contains(&outcome.stderr, "needs Node 22 or later, and PATH has Node 20.1.0");
    assert!(!project.path("../cache/runtimes/qwen").exists());
}

#[test]
fn the_manuals_least_agent_passes_its_suite() {
    let first = |language| crate::blocks("docs/adding-a-runtime.md", language).remove(0);
    project().write("agent.py", first("python")).run(first("yaml")).exits(0);
}
