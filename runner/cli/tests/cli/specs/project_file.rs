//! What `proofmark.yaml` gives other suites, and how the command line narrows a plan.

use serde_json::{Value, json};

use crate::support::{Project, Provider};

fn writing() -> Value {
    let script =
        json!([{"shell": "echo \"$WORD $PASSED $TOKEN\" > out; cat out"}, {"say": "Done."}]);
    json!({"cases": [{"id": "a", "prompt": "Go.", "script": script, "checks": [{"file_exists": "out"}]}]})
}

fn with(mut suite: Value, key: &str, value: Value) -> Value {
    suite[key] = value;
    suite
}

fn project(settings: Value) -> Project {
    let project = Project::new().env("PASSED", "passed").env("TOKEN", "a-made-up-token");
    project.write("proofmark.yaml", settings);
    project
}

#[test]
fn the_projects_harness_serves_a_suite_that_names_none() {
    let project = project(json!({"harness": "read-only"}));
    assert_eq!(project.run(writing()).exits(1).column("harness"), ["read-only"]);
    project.run(with(writing(), "harness", json!("permissive"))).exits(0);
    let provider = Provider::saying("Hi.");
    let project = project.env("OLLAMA_BASE_URL", &provider.url);
    project.proofmark(&["run", "--prompt", "Go.", "--model", "ollama/m"]).exits(0);
    assert_eq!(provider.requests()[0].body["tools"].as_array().unwrap().len(), 2);
}

#[test]
fn lists_are_joined_and_a_suites_own_value_wins() {
    let project = project(json!({
        "env": {"WORD": "ours"}, "pass_env": ["PASSED"], "secrets": ["TOKEN"], "ignore": ["out"],
        "repeats": 2, "models": ["scripted/ours"], "exclude": [{"model": "*/left-out"}],
    }));
    let run = project.run(writing()).exits(0);
    run.assert_nowhere("a-made-up-token");
    assert_eq!(run.column("model"), ["scripted/ours"; 2]);
    let trial = &run.trials()[0];
    assert!(trial.text("tool.finished", "output").starts_with("ours passed [redacted"));
    assert_eq!(trial.changes(), ["skipped out"]);

    let own = with(with(writing(), "env", json!({"WORD": "own"})), "repeats", json!(1));
    let trial =
        project.run(with(own, "models", json!(["scripted/own", "scripted/left-out"]))).only();
    assert_eq!(trial.summary["model"], "scripted/own");
    assert!(trial.text("tool.finished", "output").starts_with("own passed"));
}

#[test]
fn a_suite_cannot_raise_the_projects_budget() {
    let limit = |requests: u32| json!({"trial": {"requests": requests}});
    let run = project(json!({"budget": limit(1)})).run(with(writing(), "budget", limit(9)));
    run.only().is("timeout").because("budget");
    project(json!({"budget": limit(2)})).run(writing()).exits(0);
}

#[test]
fn approvals_and_the_judge_come_from_the_project() {
    let mut suite = writing();
    let verdict = json!([{"say": "{\"reason\": \"Fine.\", \"verdict\": \"pass\"}"}]);
    suite["cases"][0]["checks"] =
        json!([{"file_exists": "out"}, {"judge": {"rubric": "It is done.", "script": verdict}}]);
    let careful =
        json!({"inherits": "permissive", "execution_policy": {"approval_profile": "careful"}});
    project(json!({"harness": careful, "approvals": "allow", "judge_model": "scripted"}))
        .run(suite)
        .exits(0);
}

fn planned(project: &Project, options: &[&str]) -> Vec<String> {
    let run = project.proofmark(&[&["run", "--dry-run"], options].concat()).exits(0);
    run.stdout.lines().map(str::to_owned).collect()
}

#[test]
fn a_filter_narrows_the_failed_trials_and_names_any_repeat() {
    let case = |id: &str, said: &str| json!({"id": id, "prompt": "Go.", "script": [{"say": said}], "checks": [{"output_equals": "yes"}]});
    let project = Project::new();
    let suite = json!({"cases": [case("lock", "no"), case("cache", "no"), case("fine", "yes")]});
    project.run_with(suite, &["--repeats", "2"]).exits(1);
    let lock = |repeat: u32| format!("suite/lock/permissive/builtin/scripted#{repeat}");
    assert_eq!(
        planned(&project, &["--rerun-failed", "latest", "--filter", "lock"]),
        [lock(1), lock(2)]
    );
    project
        .proofmark(&["run", "--rerun-failed", "latest", "--filter", "fine"])
        .exits(2)
        .says("no trial that failed");
    let run = project.proofmark(&["run", "suite.yaml", "--filter", &lock(2)]).exits(1);
    assert_eq!(run.column("id"), [lock(2)]);
}

#[test]
fn a_version_on_the_command_line_keeps_the_suites_entry() {
    let project = Project::new();
    let case = |id: &str| json!({"id": id, "prompt": "Go."});
    let own = json!({"name": "own", "backend": "acp", "config": {"command": "agent"}});
    project.write(
        "s.yaml",
        json!({
            "runtimes": [{"name": "codex", "model": "openai/large"}, own],
            "exclude": [{"runtime": "codex", "case": "b"}], "cases": [case("a"), case("b")],
        }),
    );
    assert_eq!(
        planned(&project, &["s.yaml", "--runtime", "codex@0.168.0"]),
        ["s/a/permissive/codex@0.168.0/openai/large#1"]
    );
    project.proofmark(&["run", "s.yaml", "--runtime", "own@1"]).exits(2).says("config.command");
}
