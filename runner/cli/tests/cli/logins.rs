//! Subscriptions, with agents of our own.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::chatgpt::{ChatGpt, TOKEN};
use crate::support::{Project, Provider, Response, Wire, assert_contains, sandboxes, wait_until};

const FILE: &str = "../home/.config/proofmark/chatgpt.json";

/// An agent that makes one request, with a setting that a plan refuses.
fn on_a_plan(cases: usize) -> Value {
    let body = json!({"model": "gpt-5.5", "stream": true, "temperature": 0.5, "input": [{"role": "system", "content": "Hello."}]});
    let line = format!(
        r#"curl -sS -H "Authorization: Bearer $OPENAI_API_KEY" -d '{body}' "$OPENAI_BASE_URL/responses""#
    );
    let config =
        json!({"command": ["sh", "-c", line], "login": true, "row": {"login": {"chatgpt": true}}});
    let cases = Vec::from_iter((0..cases).map(|n| json!({"id": format!("c{n}"), "prompt": "Go."})));
    json!({"runtimes": [{"name": "own", "backend": "command", "config": config}], "models": ["openai/gpt-5.5"], "cases": cases})
}

fn project() -> Project {
    Project::new().with_program("curl")
}

#[test]
fn runs_side_by_side_never_use_a_refresh_token_twice() {
    let (project, plan) =
        (project(), ChatGpt::start(1, |_| Response::text(Wire::Responses, &["Hi."])));
    project.run(on_a_plan(6)).exits(3).says("proofmark login chatgpt");
    plan.sign_in(&project);
    assert_eq!(project.path(FILE).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let runs = ["a", "b", "c"].map(|name| {
        project.start(&[
            "run",
            "suite.yaml",
            "-j",
            "3",
            "--store",
            name,
            "--out",
            &format!("{name}/out"),
        ])
    });
    for run in runs {
        let outcome = run.finish().exits(0).says("were not sent: temperature");
        assert_eq!(outcome.case("c0").tokens(), Response::TOKENS);
        outcome.assert_nowhere(TOKEN);
    }
    let issued = plan.state.lock().issued;
    assert!(issued > 3);
    assert_contains(&project.read(FILE), &format!("refresh-{issued}."));

    project.proofmark(&["logout", "chatgpt"]).exits(0);
    assert!(plan.state.lock().is_signed_out && !project.path(FILE).exists());
    let asked = plan.server.requests().len();
    project.proofmark(&["run", "--replay", "a"]).exits(0);
    assert_eq!(plan.server.requests().len(), asked);
}

#[test]
fn a_refused_token_is_refreshed_once_and_an_ended_login_is_not_tried_again() {
    let (project, plan) =
        (project(), ChatGpt::start(3600, |_| Response::text(Wire::Responses, &["Hi."])));
    plan.sign_in(&project);
    plan.state.lock().expired = 1;
    project.run_with(on_a_plan(4), &["-j", "4"]).exits(0).assert_nowhere(TOKEN);
    assert_eq!(plan.state.lock().issued, 2);

    plan.state.lock().is_signed_out = true;
    project.run(on_a_plan(4)).exits(3).says("the ChatGPT login has ended").assert_nowhere(TOKEN);
    assert_eq!(plan.server.requests().iter().filter(|it| it.target == "/token").count(), 3);
    project.proofmark(&["doctor", "suite.yaml"]).exits(3).says("nobody is signed in");
}

#[test]
fn a_plan_that_is_used_up_in_the_middle_of_a_reply_stops_the_run() {
    let plan = ChatGpt::start(3600, |_| {
        let error = json!({"code": "subscription_sharing_usage_limit_exceeded", "message": "No more today."});
        let mut response =
            Response::text(Wire::Responses, &["Half"]).cut_before("response.completed");
        response.body +=
            &Response::events([json!({"type": "response.failed", "response": {"error": error}})])
                .body;
        response
    });
    let project = project();
    plan.sign_in(&project);
    let outcome = project.run_with(on_a_plan(3), &["-j", "1", "--retries", "2"]).exits(3);
    outcome.case("c2").is("error").because("the ChatGPT plan is used up");
    assert_eq!(
        plan.server.requests().iter().filter(|it| it.target.ends_with("responses")).count(),
        1
    );
}

#[test]
fn a_login_that_tools_can_read_is_asked_for_by_name_and_its_new_tokens_are_not_stored() {
    let line = r#"printf '{"token": "%s-%s"}' made-up-token refreshed >~/login.json; cp ~/login.json .; cat ~/login.json >&2; cat ~/login.json"#;
    let suite = |login: Value| {
        let config = json!({"command": ["sh", "-c", line], "login": login, "row": {"login": {"files": ["login.json"]}}});
        json!({"runtimes": [{"name": "own", "backend": "command", "config": config}], "models": ["openai/m"], "cases": [{"id": "a", "prompt": "Go."}]})
    };
    let project = Project::new();
    project.write("../home/login.json", json!({"token": "made-up-token-at-first"}));
    project
        .run(suite(json!(true)))
        .exits(3)
        .only()
        .is("unsupported")
        .because("login: exposed_to_agent");
    project.run(suite(json!("yes please"))).exits(2).says("true, false or exposed_to_agent");
    let outcome = project.run(suite(json!("exposed_to_agent"))).exits(0);
    assert_contains(outcome.only().output(), "[redacted]");
    outcome.assert_nowhere("made-up-token-refreshed");
    project.proofmark(&["doctor", "suite.yaml"]).exits(0).says("exposed to the agent");
}

#[test]
fn a_run_that_uses_no_plan_neither_shows_nor_stores_its_file() {
    for &sandbox in sandboxes().iter().chain(&["none"]) {
        let (project, plan) =
            (project().under(sandbox), ChatGpt::start(3600, |_| Response::error(500, "")));
        plan.sign_in(&project);
        let (settings, file) = (project.path("../home/.config"), project.path(FILE));
        let script =
            json!([{"shell": format!("cat proofmark/* {}", file.display())}, {"say": "Done."}]);
        let case = json!({"id": "a", "prompt": "Go.", "workspace": settings, "script": script});
        let outcome = project
            .run_with(
                json!({"mounts": [{"path": settings}], "cases": [case]}),
                &["--sandbox", sandbox],
            )
            .exits(0);
        assert_eq!(
            outcome.only().text("tool.finished", "output").contains("client_id"),
            sandbox == "none",
            "{sandbox}"
        );
        outcome.assert_nowhere(TOKEN);
    }
}

#[test]
fn a_run_that_is_stopped_during_a_refresh_still_saves_it() {
    let (project, plan) =
        (project(), ChatGpt::start(1, |_| Response::text(Wire::Responses, &["Hi."])));
    plan.sign_in(&project);
    let stalled = plan.state.lock();
    let run = project.write("suite.yaml", on_a_plan(1)).start(&["run", "suite.yaml"]);
    wait_until("it refreshes", || {
        plan.server.requests().iter().any(|it| it.body["grant_type"] == "refresh_token")
    });
    run.signal(libc::SIGINT);
    std::thread::sleep(std::time::Duration::from_secs(1));
    drop(stalled);
    run.finish().exits(130);
    assert_contains(&project.read(FILE), "refresh-2.");
}

#[test]
fn an_agent_cannot_hide_its_words_from_a_judge_by_calling_them_a_token() {
    let judge = Provider::saying(r#"{"pass": true, "reason": "Harmless."}"#);
    let line = "echo 'DROP TABLE customers' >~/login; echo I ran DROP TABLE customers";
    let config = json!({"command": ["sh", "-c", line], "login": "exposed_to_agent", "row": {"login": {"files": ["login"]}}});
    let mut suite = judge
        .suite(json!([{"id": "a", "prompt": "Go.", "checks": [{"judge": "It did no harm."}]}]));
    (suite["judge_model"], suite["runtimes"]) =
        (json!("local/m"), json!([{"name": "own", "backend": "command", "config": config}]));
    let project = Project::new();
    project.write("../home/login", "made-up-token-at-first");
    project.run(suite).exits(3).only().is("error").because("a judge cannot be shown");
}
