//! MCP on `builtin`, with the probes' own small server. The real tier has the official SDK's.

use serde_json::{Value, json};

use crate::support::{Project, repository};

/// What the server answers to a call that reaches it.
const RUNG: &str = "RING-42";
const UNAPPROVED: &str = "Denied by the harness (approvals).";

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
