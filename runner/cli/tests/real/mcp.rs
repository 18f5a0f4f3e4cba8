//! A server on the official SDK, called from real runtimes.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Project, Server, free_port, http, repository, wait_until};
use crate::{project, required};

fn over_stdio(project: &Project) -> Value {
    json!({"command": required("PROOFMARK_TEST_PYTHON").to_str(), "args": [repository("fixtures/mcp/server.py")], "env": {"CALLS": project.path("notes/calls")}})
}

fn only_the_allowed_tool_is_reached(project: &Project, config: Value, runtimes: &str) {
    let call = |tool: &str, arguments: Value| json!({"mcp": {"server": "notes", "tool": tool, "arguments": arguments}});
    project.write("notes/calls", "");
    let suite = json!({
        "mounts": [{"path": "notes", "writable": true}],
        "harness": {"inherits": "permissive", "runtime": {"config": config}, "execution_policy": {"permission_rules": [{"tool": "mcp_notes_erase", "action": "deny"}]}},
        "cases": [{
            "id": "a", "prompt": "Go.", "script": [call("add", json!({"a": 40, "b": 2})), call("erase", json!({})), {"say": "Done."}],
            "checks": [{"request_contains": "SUM-42"}, {"tool_called": {"tool": "mcp_notes_add", "arguments": {"a": 40}, "times": 1}}, {"tool_called": "mcp_notes_erase"}],
        }],
    });
    project.run_with(suite, &["--runtime", runtimes]).exits(0);
    assert_eq!(project.read("notes/calls"), "add\n".repeat(runtimes.split(',').count()));
}

#[test]
fn a_stdio_server_is_called_and_a_denied_tool_never_reaches_it() {
    let project = project();
    let config = json!({"mcp_servers": {"notes": over_stdio(&project)}});
    only_the_allowed_tool_is_reached(
        &project,
        config,
        "builtin,claude-code,codex,opencode,openai-agents",
    );
}

#[test]
fn so_is_a_streamable_http_server() {
    let (project, port) = (project(), free_port());
    let mut command = Command::new(required("PROOFMARK_TEST_PYTHON"));
    let _server = Server::start(
        command
            .args([repository("fixtures/mcp/server.py"), port.to_string()])
            .env("CALLS", project.path("notes/calls")),
    );
    wait_until("it listens", || !http(port, "GET /").is_empty());
    let config = json!({"mcp_servers": {"notes": {"url": format!("http://127.0.0.1:{port}/mcp")}}});
    only_the_allowed_tool_is_reached(&project, config, "builtin,codex");
}

#[test]
fn so_is_a_server_over_sse() {
    let (project, port) = (project(), free_port());
    let mut command = Command::new(required("PROOFMARK_TEST_PYTHON"));
    command.args([repository("fixtures/mcp/server.py"), port.to_string(), "sse".into()]);
    let _server = Server::start(command.env("CALLS", project.path("notes/calls")));
    wait_until("it listens", || !http(port, "GET /").is_empty());
    let server = json!({"transport": "sse", "url": format!("http://127.0.0.1:{port}/sse")});
    only_the_allowed_tool_is_reached(&project, json!({"mcp": {"notes": server}}), "builtin,codex");
}

#[test]
fn pydantic_ai_takes_its_servers_from_a_file() {
    let project = project();
    project.write("mcp.json", json!({"mcpServers": {"notes": over_stdio(&project)}}));
    only_the_allowed_tool_is_reached(
        &project,
        json!({"pydanticai": {"mcp_config_path": "mcp.json"}}),
        "pydanticai",
    );
}

#[test]
fn real_agents_reach_a_tool_that_a_call_added_and_are_not_blamed_for_a_broken_server() {
    let server = json!({"command": "sh", "args": [repository("fixtures/mcp/odd-server.sh")]});
    let call = |tool: &str| json!({"mcp": {"server": "odd", "tool": tool}});
    let outcome = project().run(json!({
        "harness": {"inherits": "permissive", "runtime": {"config": {"mcp_servers": {"odd": server}}}},
        "runtimes": ["claude-code", "codex", "opencode", "openai-agents"],
        "cases": [
            {"id": "added", "prompt": "Go.", "script": [call("unlock"), call("hidden"), {"say": "Done."}], "checks": [{"request_contains": "REACHED-hidden"}]},
            {"id": "broken", "prompt": "Go.", "script": [call("nan"), {"say": "Done."}]},
        ],
    }));
    for trial in outcome.exits(3).trials() {
        if trial.summary["case"] == "broken" {
            trial.is("error").because("not valid JSON");
        } else if trial.summary["runtime"] == "codex" || trial.summary["runtime"] == "openai-agents"
        {
            // Codex never asks for the tools again, with or without Proofmark in between.
            trial.is("unsupported").because("changed in a call to `unlock`");
        } else {
            trial.is("pass");
        }
    }
}

#[test]
fn an_agent_with_old_tools_neither_passes_nor_times_out_unless_the_change_is_left_out() {
    let run = |tools: Value, next: Value| {
        let server = json!({"command": "sh", "args": [repository("fixtures/mcp/odd-server.sh")]});
        let mut config = json!({"mcp_servers": {"odd": server}});
        config["mcp_servers"]["odd"]["tools"] = tools;
        let script = json!([{"mcp": {"server": "odd", "tool": "unlock"}}, next]);
        project().run(json!({
            "harness": {"inherits": "permissive", "runtime": {"config": config}},
            "runtimes": ["agent-runtime"], "timeout": "20s",
            "cases": [{"id": "a", "prompt": "Go.", "script": script}],
        }))
    };
    let done = json!({"say": "Done."});
    run(Value::Null, done.clone()).exits(3).only().is("unsupported").because("`tools`");
    run(Value::Null, json!({"shell": "sleep 60"})).exits(3).only().is("error").because("old ones");
    run(json!(["unlock"]), done).exits(0);
}
