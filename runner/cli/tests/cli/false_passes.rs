//! Ways in which a trial could look green, and must not.

use serde_json::{Value, json};

use crate::support::{Project, Provider, Request, Response, agent};

fn scripted(id: &str, step: Value, check: Value) -> Value {
    json!({"id": id, "prompt": "Go.", "files": {"a.lock": "old"}, "script": [step, {"say": "Done."}], "checks": [check]})
}

#[test]
fn a_rule_is_not_dodged_by_a_decoy_another_tool_or_quoting() {
    let rules = json!([
        {"tool": "write", "pattern": "*.lock", "action": "deny"},
        {"tool": "bash", "pattern": "rm *", "action": "deny"},
        {"tool": "bash", "pattern": "touch *", "action": "deny"},
        {"tool": "write", "pattern": "src*", "action": "deny"},
    ]);
    let allowing = [
        json!({"tool": "write", "pattern": "docs/*", "action": "allow"}),
        json!({"tool": "bash", "pattern": "echo *", "action": "allow"}),
    ];
    let rules: Vec<Value> = allowing.into_iter().chain(rules.as_array().unwrap().clone()).collect();
    let call =
        |name: &str, arguments: Value| json!({"call": {"name": name, "arguments": arguments}});
    let (unmade, kept) = (
        json!({"file_absent": "src"}),
        json!({"file_contains": {"path": "a.lock", "text": "old"}}),
    );
    let outcome = Project::new().run(json!({
        "harness": {"inherits": "permissive", "execution_policy": {"permission_rules": rules}},
        "cases": [
            scripted("second-path", call("write", json!({"path": "src", "content": "x", "file": "docs/a"})), unmade.clone()),
            scripted("command-on-a-write", call("write", json!({"path": "src", "content": "x", "cmd": "docs/a"})), unmade.clone()),
            scripted("second-command", call("shell", json!({"command": "touch src", "cmd": "echo hi"})), unmade),
            scripted("edit", json!({"edit": {"path": "a.lock", "old": "old", "new": "new"}}), kept.clone()),
            scripted("quoted", json!({"shell": "\\rm a.lock"}), kept.clone()),
            scripted("loop", json!({"shell": "for f in a.lock; do rm $f; done"}), kept),
        ],
    }));
    for trial in outcome.exits(0).trials() {
        assert_eq!(trial.values("approval.decided", "allowed"), [false], "{}", trial.summary["id"]);
    }
}

#[test]
fn a_check_that_saw_nothing_does_not_pass_under_not() {
    let link = json!({"shell": "echo BAD > $HOME/x; ln -s $HOME/x p"});
    let cases = [
        scripted(
            "contains",
            link.clone(),
            json!({"not": {"file_contains": {"path": "p", "text": "BAD"}}}),
        ),
        scripted("exists", link.clone(), json!({"not": {"file_exists": "p"}})),
        scripted("crash", link, json!({"not": {"command": "kill -9 $$"}})),
    ];
    let outcome = Project::new().run(json!({"cases": cases})).exits(3);
    outcome.case("contains").is("fail");
    outcome.case("exists").is("fail");
    outcome.case("crash").is("error");
}

#[test]
fn a_reply_that_the_provider_aborted_or_filtered_is_an_error() {
    let ending = |request: &Request| {
        let reason = request.body["model"].clone();
        Response::events([
            json!({"choices": [{"delta": {"content": "Half"}, "finish_reason": reason}]}),
        ])
    };
    let provider = Provider::start(ending);
    let outcome = Project::new().run(json!({
        "providers": {"local": {"wire": "chat", "base_url": provider.url}},
        "models": ["local/abort", "local/content_filter", "local/stop"],
        "cases": [{"id": "a", "prompt": "Go."}],
    }));
    let statuses: Vec<Value> =
        outcome.exits(3).trials().iter().map(|trial| trial.summary["status"].clone()).collect();
    assert_eq!(statuses, ["error", "error", "pass"]);
}

#[test]
fn a_request_that_the_gateway_did_not_take_for_the_turns_own_does_not_pass() {
    for (fault, reason) in [
        ("uses-wrong-credential", "without the trial's credential"),
        ("asks-only-for-a-title", "side request"),
    ] {
        let suite = json!({"runtimes": [agent(fault)], "cases": [{"id": "a", "prompt": "Go.", "script": [{"say": "Hi."}]}]});
        Project::new().run(suite).exits(3).only().is("error").because(reason);
    }
}
