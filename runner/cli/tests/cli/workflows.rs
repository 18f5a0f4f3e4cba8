//! Several agents, and typed answers, as the model wire shows them.

use serde_json::{Value, json};

use crate::support::{
    Project, Provider, Response, Trial, assert_contains, assert_lacks, wait_until,
};

fn suite(workflow: Value, agents: Value, scripts: Value) -> Value {
    json!({
        "harness": {"inherits": "permissive", "workflow": workflow, "agents": agents},
        "cases": [{"id": "case", "prompt": "THE-TASK", "scripts": scripts}],
    })
}

fn ids(names: &[&str]) -> Value {
    names.iter().map(|id| json!({"id": id})).collect()
}

/// Scripts in which each agent gives one answer.
fn saying(answers: &[(&str, &str)]) -> Value {
    Value::Object(
        answers.iter().map(|(id, answer)| (id.to_string(), json!([{"say": answer}]))).collect(),
    )
}

/// Each request's step, and all that it newly told the model.
fn wire(trial: &Trial) -> (Vec<&str>, Vec<String>) {
    let requests = trial.events.iter().filter(|event| event["kind"] == "model.requested");
    requests
        .map(|event| {
            (event["step"].as_str().unwrap_or_default(), event["data"]["messages"].to_string())
        })
        .unzip()
}

#[test]
fn a_chain_hands_on_the_task_the_last_answer_and_the_workspace() {
    let agents = json!([{"id": "a", "system_prompt": "ONLY-FOR-A"}, {"id": "b", "role": "B-ROLE", "tools": ["read"], "model": "scripted/small"}, {"id": "c"}]);
    let scripts = json!({"a": [{"write": {"path": "x", "content": "IN-FILE"}}, {"say": "FROM-A"}], "b": [{"read": "x"}, {"say": "FROM-B"}], "c": [{"say": "FROM-C"}]});
    let project = Project::new();
    let trial = project.run(suite(json!({"mode": "chain"}), agents, scripts)).exits(0).only();
    let (steps, told) = wire(&trial);
    assert_eq!((steps, trial.output()), (vec!["a", "a", "b", "b", "c"], "FROM-C"));
    ["THE-TASK", "FROM-A", "B-ROLE"].iter().for_each(|part| assert_contains(&told[2], part));
    ["ONLY-FOR-A", "FROM-A"].iter().for_each(|part| assert_lacks(&told[4], part));
    assert_contains(&told[3], "IN-FILE");
    let request = trial.data("model.requested")[2];
    assert_eq!((&request["model"], &request["tools"]), (&json!("small"), &json!(["read"])));
    assert_eq!(trial.values("subagent.finished", "id"), ["a", "b", "c"]);
    let served: u64 = trial
        .values("model.responded", "usage")
        .iter()
        .map(|usage| usage["input_tokens"].as_u64().unwrap())
        .sum();
    assert_eq!(
        (trial.tokens().0, &trial.summary["model"]),
        (Some(served), &json!("scripted+scripted/small"))
    );
    assert_eq!(
        project.proofmark(&["run", "--replay", "latest"]).exits(0).only().output(),
        "FROM-C"
    );
    project.proofmark(&["regrade", "latest", "suite.yaml"]).exits(0);
}

#[test]
fn parallel_agents_run_side_by_side_and_an_orchestrator_joins_them() {
    let arrived = std::sync::atomic::AtomicUsize::new(0);
    let provider = Provider::start(move |request| {
        arrived.fetch_add(1, std::sync::atomic::Ordering::SeqCst);
        wait_until("both have asked", || arrived.load(std::sync::atomic::Ordering::SeqCst) > 1);
        Response::text(request.wire(), &["by ", request.body["model"].as_str().unwrap()])
    });
    let mut hosted = provider.suite(json!([{"id": "case", "prompt": "Go."}]));
    hosted["harness"] = json!({"workflow": {"mode": "parallel", "parallelism": 2}, "agents": [{"id": "a", "model": "local/own"}, {"id": "b"}]});
    assert_eq!(
        Project::new().run(&hosted).exits(0).only().output(),
        "## a\n\nby own\n\n## b\n\nby m"
    );
    hosted["cases"][0]["script"] = json!([{"say": "1"}, {"say": "2"}]);
    Project::new().run_with(hosted, &["--model", "scripted"]).exits(0);
    assert_eq!(provider.requests().len(), 2);

    let workflow = json!({"mode": "orchestrator", "config": {"synthesis_prompt": "JOIN-THEM"}});
    let scripts = saying(&[("a", "FROM-A"), ("b", "FROM-B"), ("synthesis", "JOINED")]);
    let trial = Project::new().run(suite(workflow, ids(&["a", "b"]), scripts)).exits(0).only();
    let (steps, told) = wire(&trial);
    assert_eq!((steps, trial.output()), (vec!["a", "b", "synthesis"], "JOINED"));
    assert_lacks(&told[1], "FROM-A");
    ["JOIN-THEM", "THE-TASK", "FROM-A", "FROM-B"]
        .iter()
        .for_each(|part| assert_contains(&told[2], part));
}

#[test]
fn a_router_picks_exactly_one_agent_unless_it_is_named() {
    for (config, choice, expected, status) in [
        (json!({}), "**B**.", &["pick", "b"][..], "pass"),
        (json!({"route_to": "a"}), "b", &["a"], "pass"),
        (json!({}), "a or b", &["pick"], "fail"),
        (json!({}), "nobody", &["pick"], "fail"),
    ] {
        let scripts = saying(&[("pick", choice), ("a", "A"), ("b", "B")]);
        let trial = Project::new()
            .run(suite(
                json!({"mode": "router", "config": config}),
                ids(&["pick", "a", "b"]),
                scripts,
            ))
            .only()
            .is(status);
        assert_eq!(wire(&trial).0, expected);
    }
}

#[test]
fn an_objection_is_improved_on_and_a_pass_is_not() {
    for (review, answer, steps) in
        [("PASS.", "DRAFT", 2), ("Pass the tests first: OBJECTION", "BETTER", 3)]
    {
        let scripts = saying(&[("propose", "DRAFT"), ("evaluate", review), ("improve", "BETTER")]);
        let trial = Project::new()
            .run(suite(json!({"preset": "evaluator-optimizer"}), json!([]), scripts))
            .exits(0)
            .only();
        let told = wire(&trial).1;
        assert_eq!((trial.output(), told.len()), (answer, steps));
        assert_contains(&told[1], "DRAFT");
        told.get(2).iter().for_each(|last| assert_contains(last, "OBJECTION"));
    }
}

#[test]
fn delegation_keeps_to_the_list_and_the_depth() {
    let hand =
        |to: &str| json!({"say": json!({"delegate": [{"to": to, "task": "A-PART"}]}).to_string()});
    let agents = json!([{"id": "lead", "delegates_to": ["mid"]}, {"id": "mid", "delegates_to": ["leaf"]}, {"id": "leaf"}]);
    let scripts = json!({
        "lead": [hand("leaf"), hand("mid"), {"say": "FROM-LEAD"}], "mid": [hand("leaf"), {"say": "FROM-MID"}],
        "leaf": [{"say": "FROM-LEAF"}], "synthesis": [{"say": "END"}],
    });
    for (depth, deepest, refusals) in [(2, &["lead/mid/leaf"][..], 1), (1, &[], 2)] {
        let trial = Project::new()
            .run(suite(
                json!({"mode": "orchestrator", "max_task_depth": depth}),
                agents.clone(),
                scripts.clone(),
            ))
            .exits(0)
            .only();
        let (steps, told) = wire(&trial);
        assert_eq!(
            steps,
            [&["lead", "lead", "lead/mid"], deepest, &["lead/mid", "lead", "synthesis"]].concat()
        );
        assert_contains(&told[2], "A-PART");
        assert_contains(&told[told.len() - 2], "FROM-MID");
        assert_eq!(trial.values("warning", "code"), vec![json!("delegation_refused"); refusals]);
    }
}

#[test]
fn a_broken_step_is_an_error_unless_the_workflow_says_what_to_do() {
    let scripts = json!({"a": [{"fault": {"http": 400}}, {"say": "A"}], "b": [{"say": "B"}], "spare": [{"say": "SPARE"}]});
    for (config, expected, status, part) in [
        (json!({}), &["a"][..], "error", "THE-TASK"),
        (json!({"max_retries": 2}), &["a", "a#2", "b", "spare"], "pass", "THE-TASK"),
        (json!({"fallback_prompt": "TRY-SO"}), &["a", "a#2", "b", "spare"], "pass", "TRY-SO"),
        (json!({"fallback_step_id": "spare"}), &["a", "spare", "b"], "pass", "SPARE"),
        (json!({"continue_on_error": true}), &["a", "b", "spare"], "error", "This step broke"),
    ] {
        let trial = Project::new()
            .run(suite(
                json!({"mode": "chain", "config": config}),
                ids(&["a", "b", "spare"]),
                scripts.clone(),
            ))
            .only()
            .is(status);
        assert_eq!(wire(&trial).0, expected);
        assert_contains(&wire(&trial).1.concat(), part);
    }
    for mode in ["chain", "parallel"] {
        let nothing_works = suite(
            json!({"mode": mode, "config": {"continue_on_error": true}}),
            ids(&["a", "b"]),
            json!({}),
        );
        Project::new().run(nothing_works).exits(3);
    }
}

#[test]
fn every_preset_runs() {
    for (preset, steps) in [
        ("single", 1),
        ("plan-implement-review", 3),
        ("fix-and-verify", 2),
        ("release-check", 3),
        ("parallel-review", 4),
        ("security-review", 4),
        ("router", 2),
        ("evaluator_optimizer", 3),
    ] {
        let mut suite = suite(json!({"preset": preset}), json!([]), json!({}));
        suite["cases"][0]["script"] = json!(vec![json!({"say": "code"}); 4]);
        assert_eq!(wire(&Project::new().run(suite).exits(0).only()).0.len(), steps, "{preset}");
    }
}

#[test]
fn a_workflow_that_cannot_work_is_invalid_or_unsupported() {
    for (workflow, agents, scripts, code, cause) in [
        (json!({"preset": "fix-and-verfy"}), json!([]), json!({}), 2, "fix-and-verify"),
        (json!({"mode": "router"}), ids(&["a"]), json!({}), 2, "at least 2"),
        (json!({"mode": "chain"}), ids(&["a", "a"]), json!({}), 2, "two agents"),
        (json!({}), json!([{"id": "a", "delegates_to": ["z"]}]), json!({}), 2, "no agent `z`"),
        (json!({"mode": "chain"}), ids(&["a"]), saying(&[("z", "")]), 2, "no agent"),
        (
            json!({"mode": "chain"}),
            json!([{"config": {"step": "lint"}}]),
            json!({}),
            2,
            "not registered",
        ),
        (json!({}), json!([{"output_schema": {"type": "thing"}}]), json!({}), 2, "JSON Schema"),
        (
            json!({"mode": "chain"}),
            json!([{}, {"config": {"runtime": "codex"}}]),
            json!({}),
            3,
            "codex is not installed",
        ),
    ] {
        Project::new().run(suite(workflow, agents, scripts)).exits(code).says(cause);
    }
}

#[test]
fn a_typed_answer_gets_two_corrections_and_then_fails() {
    let typed = |config: Value, answers: &[&str]| {
        let agent =
            json!({"output_schema": {"type": "object", "required": ["COUNT"]}, "config": config});
        let mut suite = suite(json!({}), json!([agent]), json!({}));
        suite["cases"][0]["script"] = answers.iter().map(|answer| json!({"say": answer})).collect();
        suite
    };
    let project = Project::new();
    let trial = project
        .run(typed(json!({}), &["Three.", "{}", "```json\n{\"COUNT\": 3}\n```"]))
        .exits(0)
        .only();
    let told = wire(&trial).1;
    assert_eq!(trial.output(), r#"{"COUNT":3}"#);
    ["COUNT", "not JSON", "required property"]
        .iter()
        .zip(&told)
        .for_each(|(part, told)| assert_contains(told, part));
    project.proofmark(&["regrade", "latest", "suite.yaml"]).exits(0);
    project
        .run(typed(json!({}), &["{}", "{}", "{}", r#"{"COUNT": 3}"#]))
        .exits(1)
        .only()
        .because("after 2 corrections");
    project.run(typed(json!({"output_retries": 0}), &["{}", r#"{"COUNT": 3}"#])).exits(1);
}
