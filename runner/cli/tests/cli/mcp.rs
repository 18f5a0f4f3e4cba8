//! MCP on `builtin`, with the probes' own small server. The real tier has the official SDK's.

use serde_json::{Value, json};

use crate::support::{Project, repository};

fn suite(server: Value, more: Value) -> Value {
    let mut harness = json!({"inherits": "permissive", "runtime": {"config": {"mcp_servers": {"birds": server}}}});
    harness.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let ring = json!({"mcp": {"server": "birds", "tool": "ring", "arguments": {"bird": "DUNLIN"}}});
    json!({"harness": harness, "cases": [{"id": "a", "prompt": "Go.", "script": [ring, {"say": "Done."}]}]})
}

fn server() -> Value {
    json!({"command": "sh", "args": [repository("runner/engine/probes/server.sh")]})
}

#[test]
fn lists_rules_and_approvals_decide_whether_a_call_reaches_the_server() {
    let rule = |rule: Value| json!({"execution_policy": {"permission_rules": [rule]}});
    for (more, reaches) in [
        (json!({}), true),
        (json!({"agents": [{"tools": ["mcp_birds_ring"]}]}), true),
        (json!({"agents": [{"tools": ["read", "mcp_birds_other"]}]}), false),
        (rule(json!({"tool": "mcp_birds_*", "action": "deny"})), false),
        (
            rule(
                json!({"tool": "mcp_birds_ring", "argument": "bird", "pattern": "KNOT", "action": "deny"}),
            ),
            true,
        ),
        (rule(json!({"tool": "mcp_birds_ring", "action": "ask"})), false),
        (json!({"execution_policy": {"approval_profile": "careful"}}), false),
        (json!({"execution_policy": {"allow_write": false}}), false),
    ] {
        let trial = Project::new().run(suite(server(), more.clone())).only();
        assert_eq!(trial.changes() == ["added ringed.txt"], reaches, "{more}: {}", trial.summary);
    }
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
