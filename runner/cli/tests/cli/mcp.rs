//! MCP on `builtin`, with the probes' own small server. The real tier has the official SDK's.

use serde_json::{Value, json};

use crate::support::{Project, Provider, Response, agent, assert_contains, repository};

/// What the server answers to a call that reaches it.
const RUNG: &str = "RING-42";
const UNAPPROVED: &str = "Denied by the harness (approvals).";

fn suite(server: Value, more: Value) -> Value {
    let mut harness = json!({"inherits": "permissive", "runtime": {"config": {"mcp_servers": {"birds": server}}}});
    harness.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let ring = json!({"mcp": {"server": "birds", "tool": "ring", "arguments": {"bird": "DUNLIN"}}});
    json!({"harness": harness, "approvals": "deny", "cases": [{"id": "a", "prompt": "Go.", "script": [ring, {"say": "Done."}]}]})
}

fn server() -> Value {
    json!({"command": "sh", "args": [repository("runner/engine/probes/server.sh")]})
}

#[test]
fn lists_rules_and_approvals_decide_whether_a_call_reaches_the_server() {
    let rule = |rule: Value| json!({"execution_policy": {"permission_rules": [rule]}});
    for (more, result) in [
        (json!({}), RUNG),
        (json!({"agents": [{"tools": ["mcp_birds_ring"]}]}), RUNG),
        (
            json!({"agents": [{"tools": ["read", "mcp_birds_other"]}]}),
            "There is no tool `mcp_birds_ring`.",
        ),
        (
            rule(json!({"tool": "mcp_birds_*", "action": "deny"})),
            "Denied by the harness (execution_policy.permission_rules).",
        ),
        (
            rule(
                json!({"tool": "mcp_birds_ring", "argument": "bird", "pattern": "KNOT", "action": "deny"}),
            ),
            RUNG,
        ),
        (rule(json!({"tool": "mcp_birds_ring", "action": "ask"})), UNAPPROVED),
        (json!({"execution_policy": {"approval_profile": "careful"}}), UNAPPROVED),
    ] {
        let trial = Project::new().run(suite(server(), more.clone())).exits(0).only().is("pass");
        assert_eq!(trial.values("tool.finished", "output"), [result], "{more}");
        let changes: &[&str] = if result == RUNG { &["added ringed.txt"] } else { &[] };
        assert_eq!(trial.changes(), changes, "{more}");
    }
}

#[test]
fn a_server_is_confined_as_the_agent_is() {
    let read_only = json!({"execution_policy": {"allow_write": false}});
    // This server dies of a write that fails.
    let trial = Project::new().run(suite(server(), read_only)).exits(3).only().is("error");
    assert!(trial.because("failed in a call to `ring`").changes().is_empty());
}

#[test]
fn a_server_that_does_not_start_or_lacks_a_listed_tool_is_an_error() {
    let mut misspelt = server();
    misspelt["tools"] = json!(["rng"]);
    for (server, cause) in [
        (json!({"command": "no-such-server"}), "did not start"),
        (json!({"command": "sh", "args": ["-c", "echo broken >&2; exit 3"]}), "broken"),
        (misspelt, "no tool `rng`"),
    ] {
        let trial =
            Project::new().run(suite(server, json!({}))).exits(3).only().is("error").because(cause);
        assert!(trial.data("model.requested").is_empty());
    }
}

/// A suite that calls these tools of `fixtures/mcp/odd-server.sh` in turn.
fn calling(tools: &[&str]) -> Value {
    let server = json!({"command": "sh", "args": [repository("fixtures/mcp/odd-server.sh")]});
    let mut suite = suite(server, json!({}));
    let calls = tools.iter().map(|tool| json!({"mcp": {"server": "birds", "tool": tool}}));
    suite["cases"][0]["script"] = calls.chain([json!({"say": "Done."})]).collect();
    suite
}

#[test]
fn a_server_that_breaks_in_a_call_is_an_error_however_often_the_agent_tries() {
    for (tool, timeout, cause) in [
        ("hang", "4s", "had not answered"),
        ("flood", "4s", "had not answered"),
        ("nan", "1m", "not valid JSON"),
        ("stray", "1m", "not valid JSON"),
        ("die", "1m", "closed the connection"),
        ("huge", "1m", "larger than the limit of 16 MiB"),
    ] {
        let mut suite = calling(&[tool; 3]);
        suite["timeout"] = json!(timeout);
        suite["harness"]["agents"] = json!([{"max_iterations": 2}]);
        let trial = Project::new().run(suite).exits(3).only().is("error");
        trial.because(&format!("failed in a call to `{tool}`")).because(cause);
    }
}

#[test]
fn a_call_that_the_agent_gave_up_on_is_an_error() {
    let mut suite = calling(&[]);
    suite["runtimes"] = json!([agent("gives-up-on-a-call")]);
    Project::new().run(suite).exits(3).only().is("error").because("when the agent gave up");
}

#[test]
fn an_http_server_whose_reply_cannot_be_read_is_an_error() {
    for (content_type, size, cause) in [
        ("application/json", 17 << 20, "larger than the limit of 16 MiB"),
        ("text/event-stream", 17 << 20, "larger than the limit of 16 MiB"),
        ("application/json", 0, "failed in a call to `ring`"),
        ("text/event-stream", 0, "failed in a call to `ring`"),
    ] {
        let server = Provider::start(move |request| {
            let result = match request.body["method"].as_str() {
                Some("initialize") => json!({
                    "protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                    "serverInfo": {"name": "birds", "version": "1"},
                }),
                Some("tools/list") => json!({"tools": [{"name": "ring", "inputSchema": {}}]}),
                Some("tools/call") => {
                    json!({"content": [{"type": "text", "text": "x".repeat(size)}]})
                }
                _ => return Response { status: 202, ..Response::events([]) },
            };
            let reply = json!({"jsonrpc": "2.0", "id": request.body["id"], "result": result});
            let body = reply.to_string().replace(r#""text":"""#, r#""text":NaN"#);
            let body =
                if content_type == "application/json" { body } else { format!("data: {body}\n\n") };
            Response { content_type, body, ..Response::events([]) }
        });
        let mut suite = suite(json!({"url": server.url}), json!({}));
        suite["timeout"] = json!("20s");
        Project::new().run(suite).exits(3).only().is("error").because(cause);
    }
}

#[test]
fn a_line_of_plain_text_beside_a_reply_is_only_logged() {
    let trial = Project::new().run(calling(&["chatter"])).exits(0).only().is("pass");
    assert_eq!(trial.values("tool.finished", "output"), ["CHATTER-42"]);
    assert_contains(&trial.text("runtime.log", "text"), "[mcp birds] working");
}

#[test]
fn a_tool_that_a_call_adds_is_offered_in_the_next_request() {
    let trial = Project::new().run(calling(&["unlock", "hidden"])).exits(0).only().is("pass");
    assert_eq!(trial.values("tool.finished", "output"), ["Unlocked.", "REACHED-hidden"]);
    let offers = |tools: &Value| tools.as_array().unwrap().contains(&json!("mcp_birds_hidden"));
    let offered: Vec<bool> = trial.values("model.requested", "tools").iter().map(offers).collect();
    assert_eq!(offered, [false, true, true]);
}

#[test]
fn a_server_that_needs_input_gets_the_cases_answer() {
    for (answers, result) in [(json!(["3"]), "CONFIRMED-3"), (json!([]), "DECLINED")] {
        let mut suite = calling(&["confirm"]);
        suite["cases"][0]["answers"] = answers;
        let trial = Project::new().run(suite).exits(0).only().is("pass");
        assert_eq!(trial.values("question.asked", "text"), ["How many?"]);
        assert_eq!(trial.values("tool.finished", "output"), [result]);
    }
}

#[test]
fn tools_whose_names_differ_only_in_punctuation_are_both_reached() {
    let trial = Project::new().run(calling(&["a.b", "a_b"])).exits(0).only().is("pass");
    assert_eq!(trial.values("tool.finished", "output"), ["REACHED-a.b", "REACHED-a_b"]);
}

#[test]
fn the_model_gets_structured_content_and_a_servers_instructions() {
    let mut suite = calling(&["measure"]);
    suite["cases"][0]["checks"] = json!([{"request_contains": "Measure in FURLONGS."}]);
    let trial = Project::new().run(suite).exits(0).only().is("pass");
    assert_eq!(trial.values("tool.finished", "output"), ["Measured.\n{\"wingspan\":40}"]);
}
