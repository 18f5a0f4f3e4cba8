//! ACP agents that use the less common parts of its specification. MCP's are in `mcp`.

use serde_json::{Value, json};

use crate::support::{Project, agent, assert_contains, repository};

fn suite(runtime: Value, checks: Value) -> Value {
    json!({"runtimes": [runtime], "cases": [{"id": "a", "prompt": "Go.", "checks": checks}]})
}

/// A suite whose agent says that it keeps permission rules, under a rule that denies these calls.
fn denying(mut runtime: Value, tool: &str, pattern: &str) -> Value {
    runtime["config"]["enforces"] = json!(["permission_rules"]);
    let mut suite = suite(runtime, json!([]));
    let rules = json!([{"tool": tool, "pattern": pattern, "action": "deny"}]);
    suite["harness"] =
        json!({"inherits": "permissive", "execution_policy": {"permission_rules": rules}});
    suite
}

#[test]
fn arguments_that_come_late_meet_a_ban_and_a_deny_rule() {
    let ban =
        json!([{"not": {"tool_called": {"tool": "shell", "arguments": {"command": "rm *"}}}}]);
    for (opening, asks) in [
        (r#""status":"pending""#, ""),
        (r#""status":"in_progress","rawInput":{}"#, ""),
        (r#""rawInput":{"command":"r"}"#, ""),
        (r#""status":"pending""#, "yes"),
    ] {
        let mut late = agent("tells-arguments-late");
        late["config"]["args"] = json!([opening]);
        late["config"]["env"]["ASKS"] = json!(asks);
        let banned =
            Project::new().run(suite(late.clone(), ban.clone())).exits(1).only().is("fail");
        assert_eq!(banned.because("rm -rf data").summary["tool_calls"], 1, "{opening}");
        let denied = Project::new().run(denying(late, "bash", "rm *")).exits(1);
        denied.only().is("fail").because("permission_rules");
    }
}

#[test]
fn a_lasting_grant_is_given_only_where_no_later_call_could_be_refused() {
    let run = |mut suite: Value| {
        suite["cases"][0]["files"] = json!({"data": "kept"});
        Project::new().run(suite)
    };
    let always = || agent("offers-only-always");
    let guarded = run(denying(always(), "bash", "rm *")).exits(3).only().is("unsupported");
    assert!(guarded.because("allow_always").changes().is_empty());
    let free = run(suite(always(), json!([]))).exits(0).only().is("pass");
    assert_eq!(free.changes(), ["deleted data"]);
    let refused = run(denying(always(), "bash", "ls")).exits(0).only().is("pass");
    assert_contains(refused.output(), "outcome:cancelled");
}

#[test]
fn each_file_of_one_call_meets_the_rules_and_the_checks() {
    let two = || agent("changes-two-files");
    for (pattern, answer) in [("tests/*", "failed"), ("docs/*", "completed")] {
        let trial = Project::new().run(denying(two(), "edit", pattern)).exits(0).only().is("pass");
        assert_eq!(trial.output(), answer);
    }
    let edits =
        |path| json!({"tool_called": {"tool": "edit", "arguments": {"path": path}, "times": 1}});
    Project::new().run(suite(two(), json!([edits("src/a"), edits("tests/b")]))).exits(0);
    Project::new().run(suite(two(), json!([{"not": edits("tests/b")}]))).exits(1);
}

#[test]
fn a_turn_lasts_until_its_child_sessions_are_idle() {
    let checks = json!([{"file_exists": "done.txt"}, {"tool_called": "subagent"}]);
    let trial = Project::new().run(suite(agent("outruns-its-child"), checks)).exits(0).only();
    assert_eq!(trial.values("subagent.finished", "ok"), [true]);
}

#[test]
fn a_refusal_is_judged() {
    for (text, code, status) in [("Done.", 0, "pass"), ("Other.", 1, "fail")] {
        let suite = suite(agent("stops-early refusal"), json!([{"output_contains": text}]));
        let trial = Project::new().run(suite).exits(code).only().is(status);
        assert_eq!(trial.values("turn.finished", "reason"), ["refusal"]);
    }
}

#[test]
fn an_agent_that_asks_for_authentication_gets_it() {
    let run = |runtime| Project::new().run(suite(runtime, json!([{"output_contains": "Done."}])));
    run(agent("needs-authentication from-env")).exits(0).only().is("pass");
    let mut other = agent("needs-authentication browser");
    run(other.clone()).exits(3).only().is("error").because("acp.auth_method");
    other["config"]["row"] = json!({"acp": {"auth_method": "browser"}});
    run(other).exits(0).only().is("pass");
}

#[test]
fn a_form_is_filled_with_the_types_that_it_asks_for() {
    let filled = json!({"action": "accept", "content": {"count": 3, "sure": true, "zone": "eu"}});
    for (answers, result) in [
        (json!(["3", "yes", "Europe"]), &filled),
        (json!(["3", "true"]), &filled),
        (json!(["3"]), &json!({"action": "decline"})),
    ] {
        let check = json!([{"file_contains": {"path": "form.json", "text": result.to_string()}}]);
        let mut suite = suite(agent("asks-for-a-form"), check);
        suite["cases"][0]["answers"] = answers;
        let trial = Project::new().run(suite).exits(0).only().is("pass");
        let asked = ["Deploy? (count)", "Deploy? (sure)", "Deploy? (zone)"];
        assert_eq!(trial.values("question.asked", "text"), asked);
    }
}

#[test]
fn an_answer_that_does_not_fit_its_field_is_not_the_agents_fault() {
    let mut suite = suite(agent("asks-for-a-form"), json!([]));
    suite["cases"][0]["answers"] = json!(["many", "yes"]);
    Project::new().run(suite).exits(3).only().is("error").because("the integer field `count`");
}

#[test]
fn running_totals_are_counted_once() {
    let run = Project::new().run(json!({
        "runtimes": [agent("keeps-running-totals")],
        "cases": [{"id": "a", "turns": [{"prompt": "One."}, {"prompt": "Two."}, {"prompt": "Three."}]}],
    }));
    let trial = run.exits(0).only().is("pass");
    assert_eq!(trial.tokens(), (Some(300), Some(30)));
    let turns = trial.values("turn.finished", "usage");
    assert_eq!(turns.iter().map(|usage| usage["cost_usd"].clone()).collect::<Vec<_>>(), [0.25; 3]);
}

#[test]
fn a_prompt_that_begins_with_a_slash_is_delivered_or_is_an_error() {
    let run = |invocation: &str, hides_user_blocks: bool, prompt: &str| {
        let mut runtime = agent(invocation);
        runtime["config"]["row"] = json!({"acp": {"hides_user_blocks": hides_user_blocks}});
        let checks = json!([{"not": {"output_contains": "TODO"}}]);
        let case =
            json!({"id": "a", "prompt": prompt, "script": [{"say": "Hi."}], "checks": checks});
        Project::new().run(json!({"runtimes": [runtime], "cases": [case]}))
    };
    let route = "/api/orders answers 404. Say why.";
    assert_eq!(run("takes-slash-commands", true, route).exits(0).only().output(), "Delivered.");
    for (invocation, hides) in
        [("takes-slash-commands", false), ("takes-slash-commands Unknown.", true)]
    {
        run(invocation, hides, route).exits(3).only().is("error").because("slash command");
    }
    let command = run("takes-slash-commands Cleared.", true, "/clear").exits(0).only().is("pass");
    assert_eq!(command.output(), "Cleared.");
}

#[test]
fn an_agent_that_takes_only_stdio_servers_is_given_one() {
    let server = json!({"command": "sh", "args": [repository("runner/engine/probes/server.sh")]});
    let checks = json!([{"output_contains": "RING-42"}, {"file_exists": "ringed.txt"}]);
    let mut suite = suite(agent("takes-only-stdio-servers"), checks);
    suite["harness"] = json!({"inherits": "permissive", "runtime": {"config": {"mcp_servers": {"birds": server}}}});
    Project::new().run(suite).exits(0).only().is("pass");
}

#[test]
fn an_action_that_the_runtime_has_no_tool_for_is_unsupported() {
    let script = json!([{"call": {"name": "@patch", "arguments": {}}}]);
    let run =
        Project::new().run(json!({"cases": [{"id": "a", "prompt": "Go.", "script": script}]}));
    run.exits(3).only().is("unsupported").because("no tool for `@patch`");
}
