//! Every field of the harness format does what `explain` says that it does.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Project, assert_contains, assert_lacks, repository};

/// A field, its class on `builtin`, a value, and what else the harness has with and without it.
const FIELDS: &str = r#"
version | label | 1
description | label | "Words."
metadata | label | {"a": 1}
flavor | honoured | "no_tool"
flavor | refused | "decision"
runtime.backend | honoured | "builtin" | {"runtime": {"backend": "codex"}}
runtime.fallback_backends | honoured | ["builtin"] | {"runtime": {"backend": "codex"}}
runtime.config.env | honoured | {"WORD": "set"} | {"runtime": {"backend": "builtin"}}
runtime.config.mcp_servers | honoured | {"birds": {"command": "sh", "args": ["SERVER"]}}
runtime.config.deepseek_harness.max_tokens | advisory | 5
runtime.config.pydanticai.durable | advisory | "dbos"
model_policy.primary | honoured | "scripted/other"
model_policy.fallbacks | honoured | ["scripted/other"] | {"model_policy": {"primary": "openai/keyless"}}
model_policy.temperature | honoured | 0.3
model_policy.reasoning | honoured | "high"
model_policy.config.provider | honoured | "ollama" | {"model_policy": {"primary": "bare"}}
model_policy.config.max_iterations | honoured | 1
model_policy.profile | advisory | "x"
model_policy.pack | advisory | "x"
model_policy.context_window | advisory | 10
model_policy.local_hardware | advisory | "x"
model_policy.tool_call_format | advisory | "x"
execution_policy.sandbox | refused | "docker"
execution_policy.approval_profile | honoured | "careful"
execution_policy.allow_read | honoured | false | {"execution_policy": {"allow_shell": false}}
execution_policy.allow_write | honoured | false
execution_policy.allow_shell | honoured | false
execution_policy.allow_network | honoured | false
execution_policy.allowed_commands | honoured | ["ls"]
execution_policy.blocked_categories | honoured | ["shell"]
execution_policy.permission_rules | honoured | [{"tool": "bash", "pattern": "echo *", "argument": "command", "action": "deny"}]
execution_policy.config | advisory | {"a": 1}
checks.config | advisory | {"a": 1}
agents.id | label | "solo"
agents.role | label | "Alone."
agents.model | honoured | "scripted/other"
agents.system_prompt | honoured | "Be brief."
agents.tools | honoured | ["read"]
agents.skills | honoured | ["birds"]
agents.delegates_to | honoured | ["b"] | {"agents": [{"id": "a"}, {"id": "b"}]}
agents.max_iterations | honoured | 1
agents.output_schema | honoured | {"type": "object"}
agents.config.runtime | honoured | "builtin" | {"runtime": {"backend": "codex"}}
agents.config.provider | honoured | "ollama" | {"agents": [{"model": "bare"}]}
workflow.mode | honoured | "chain" | {"agents": [{"id": "a"}, {"id": "b"}]}
workflow.preset | honoured | "fix-and-verify"
workflow.max_task_depth | honoured | 0 | {"agents": [{"id": "a", "delegates_to": ["b"]}, {"id": "b"}]}
workflow.parallelism | honoured | 2 | {"workflow": {"mode": "parallel"}, "agents": [{"id": "a"}, {"id": "b"}]}
workflow.merge_strategy | advisory | "summary"
workflow.config.max_retries | honoured | 1 | {"workflow": {"preset": "release-check"}}
workflow.config.continue_on_error | honoured | true | {"workflow": {"preset": "security-review"}}
workflow.config.fallback_prompt | honoured | "Again." | {"workflow": {"preset": "release-check"}}
workflow.config.fallback_step_id | honoured | "test" | {"workflow": {"preset": "release-check"}}
workflow.config.route_to | honoured | "code" | {"workflow": {"preset": "router"}}
workflow.config.synthesis_prompt | honoured | "Join." | {"workflow": {"mode": "orchestrator"}, "agents": [{"id": "a"}]}
checks.enabled | honoured | true | {"checks": {"custom_steps": [{"command": "exit 1"}]}}
checks.fail_on_error | honoured | true | {"checks": {"enabled": true, "custom_steps": [{"command": "exit 1"}]}}
checks.timeout_seconds | honoured | 0 | {"checks": {"enabled": true, "custom_steps": [{"command": "sleep 0.1"}]}}
checks.custom_steps | honoured | [{"name": "n", "command": "true", "enabled": true, "timeout": 60}] | {"checks": {"enabled": true}}
context.instruction_files | honoured | ["NOTES.md"]
context.skills_dir | honoured | "elsewhere" | {"agents": [{"skills": ["birds"]}]}
context.roles_dir | advisory | "x"
context.session_storage | advisory | "x"
context.prompt_persistence | advisory | "x"
context.compaction | advisory | {"a": 1}
context.memory | advisory | {"a": 1}
observability.events | advisory | false
observability.traces | advisory | true
observability.local | advisory | true
observability.exporters | advisory | ["x"]
observability.run_store | advisory | "x"
observability.config | advisory | {"a": 1}
optimization | advisory | {"a": 1}
tool_discovery | advisory | {"a": 1}
hooks | refused | {"rules": [{"on": "x"}]}
hooks | advisory | {"enabled": false}
recursion | refused | {"enabled": true}
remote_harness | refused | {"enabled": true}
systemone | refused | {"enabled": true}
"#;

/// Each honoured field, the status of a trial with it, and a sign of its effect: text that
/// [`effects`] gives more often with the field than without it, or less often if `-` is before it.
const SIGNS: &str = r#"
flavor | pass | model.requested tools=[]
runtime.backend | pass | trial.finished output=One.
runtime.fallback_backends | pass | trial.finished output=One.
runtime.config.env | pass | tool.finished output=set
runtime.config.mcp_servers | pass | "mcp_birds_ring"]
model_policy.primary | pass | model.requested model=other
model_policy.fallbacks | pass | model.requested model=other
model_policy.temperature | pass | "temperature":0.3
model_policy.reasoning | pass | "reasoning_effort":"high"
model_policy.config.provider | pass | trial.finished output=Hi.
model_policy.config.max_iterations | timeout | used up max_iterations (1
execution_policy.approval_profile | error | Denied by the harness (approvals)
execution_policy.allow_read | pass | tools=["write","edit"]
execution_policy.allow_write | pass | -workspace.changed path=made
execution_policy.allow_shell | pass | tools=["read","write","edit","search"]
execution_policy.allow_network | pass | "tools removed"
execution_policy.allowed_commands | pass | Denied by the harness (execution_policy.allowed_commands)
execution_policy.blocked_categories | pass | tools=["read","write","edit","search"]
execution_policy.permission_rules | pass | Denied by the harness (execution_policy.permission_rules)
agents.model | pass | model.requested model=other
agents.system_prompt | pass | Be brief.
agents.tools | pass | tools=["read"]
agents.skills | pass | A skill.
agents.delegates_to | pass | You may hand parts of this to other agents
agents.max_iterations | timeout | used up max_iterations (1
agents.output_schema | error | That reply does not fit the schema
agents.config.runtime | pass | trial.finished output=One.
agents.config.provider | pass | trial.finished output=Hi.
workflow.mode | pass | ## Answer of a
workflow.preset | pass | ## Answer of fix
workflow.max_task_depth | pass | -You may hand parts of this to other agents
workflow.parallelism | pass | 2 agents at once
workflow.config.max_retries | error | code=step_retried
workflow.config.continue_on_error | error | This step broke
workflow.config.fallback_prompt | error | Again.
workflow.config.fallback_step_id | pass | trial.finished output=Two.
workflow.config.route_to | pass | trial.finished output=One.
workflow.config.synthesis_prompt | pass | prompt=Join.
checks.enabled | pass | check.finished status=fail
checks.fail_on_error | fail | reason=harness:step: expected `exit 1`
checks.timeout_seconds | pass | check.finished status=timeout
checks.custom_steps | pass | check=harness:n
context.instruction_files | pass | Notes.
context.skills_dir | pass | Another skill.
"#;

fn rows(table: &str) -> impl Iterator<Item = Vec<&str>> {
    table.trim().lines().map(|line| line.split(" | ").collect())
}

/// A trial's status, and its effects, one a line: what the model was sent, and what became of the
/// tools, the checks and the trial.
fn effects(project: &Project, harness: &Value) -> (Value, String) {
    const KEPT: &str =
        "model settings tools status reason check ok output prompt path enforcement code";
    let files = json!({"NOTES.md": "Notes.", ".agents/skills/birds/SKILL.md": "A skill.", "elsewhere/birds.md": "Another skill."});
    let script = json!([{"shell": "echo $WORD > made; cat made; sleep 0.1"}, {"say": "One."}, {"say": "Two."}]);
    let trial = project.run(json!({"harness": harness, "cases": [{"id": "a", "prompt": "Go.", "files": files, "script": script}]})).only();
    let (mut lines, mut agents) = (Vec::new(), 0);
    // The gateway's events race with the runtime's, so they are put last.
    let mut events: Vec<&Value> = trial.events.iter().collect();
    events.sort_by_key(|event| event["source"] == "gateway");
    for event in events {
        let (kind, data) = (event["kind"].as_str().unwrap(), &event["data"]);
        lines.push(kind.to_owned());
        for key in KEPT.split(' ') {
            match &data[key] {
                Value::Null => {}
                Value::String(text) => lines.push(format!("{kind} {key}={text}")),
                value => lines.push(format!("{kind} {key}={value}")),
            }
        }
        match kind {
            "model.requested" => lines.push(data["messages"][0]["content"].to_string()),
            "subagent.started" => {
                agents += 1;
                lines.push(format!("{agents} agents at once"));
            }
            "subagent.finished" => agents -= 1,
            _ => {}
        }
    }
    (trial.summary["status"].clone(), lines.join("\n"))
}

#[test]
fn each_field_is_honoured_advisory_or_refused_as_explain_says() {
    let project =
        Project::new().env("OLLAMA_BASE_URL", crate::support::Provider::saying("Hi.").url);
    for row in rows(FIELDS) {
        let (field, class) = (row[0], row[1]);
        let mut without: Value = serde_json::from_str(row.get(3).unwrap_or(&"{}")).unwrap();
        without["inherits"] = json!("permissive");
        let mut with = without.clone();
        let place = field.split('.').fold(&mut with, |value, key| match key {
            "agents" => &mut value.as_object_mut().unwrap().entry(key).or_insert(json!([{}]))[0],
            _ => &mut value[key],
        });
        *place = serde_json::from_str(
            &row[2].replace("SERVER", &repository("runner/engine/probes/server.sh")),
        )
        .unwrap();
        let explained = project
            .write("harness.json", &with)
            .proofmark(&["explain", "harness.json", "--format", "json"])
            .stdout_json();
        let said = explained[0]["findings"]
            .as_array()
            .unwrap()
            .iter()
            .find(|finding| finding["field"] == field);
        assert_eq!(
            said.map_or("label", |finding| finding["class"].as_str().unwrap()),
            class,
            "{field}"
        );
        let ((_, before), (status, after)) =
            (effects(&project, &without), effects(&project, &with));
        match class {
            "honoured" => {
                let row = rows(SIGNS).find(|row| row[0] == field).expect(field);
                assert_eq!(status, row[1], "{field}:\n{after}");
                let (sign, more, fewer) = match row[2].strip_prefix('-') {
                    Some(sign) => (sign, &before, &after),
                    None => (row[2], &after, &before),
                };
                assert!(
                    more.matches(sign).count() > fewer.matches(sign).count(),
                    "{field} shows no {}:\n{after}",
                    row[2]
                );
            }
            "refused" => {
                assert_eq!(status, "unsupported", "{field}:\n{after}");
                assert_contains(&after, field);
                assert_lacks(&after, "model.requested");
            }
            _ => {
                assert_eq!(status, "pass", "{field}:\n{after}");
                assert_eq!(before, after, "{field}");
            }
        }
    }
}

#[test]
fn that_walk_leaves_out_no_field_of_the_schema() {
    let schema = Project::new().proofmark(&["schema", "harness"]).stdout_json();
    let keys = |definition: &Value| {
        definition["properties"].as_object().unwrap().keys().cloned().collect::<Vec<_>>()
    };
    let top =
        if schema["properties"].is_object() { &schema } else { &schema["$defs"]["HarnessFile"] };
    let mut fields: BTreeSet<String> = keys(top).into_iter().collect();
    for (section, name) in [
        ("runtime", "RuntimeSection"),
        ("model_policy", "ModelPolicy"),
        ("execution_policy", "ExecutionPolicy"),
        ("agents", "Agent"),
        ("workflow", "Workflow"),
        ("checks", "Checks"),
        ("context", "Context"),
        ("observability", "Observability"),
    ] {
        fields.extend(keys(&schema["$defs"][name]).iter().map(|key| format!("{section}.{key}")));
    }
    fields.retain(|field| {
        rows(FIELDS).all(|row| row[0] != field && !row[0].starts_with(&format!("{field}.")))
    });
    // Other spellings, the two that make a harness what it is, and one that `network` tests.
    assert_eq!(
        Vec::from_iter(fields),
        [
            "execution_policy.allowed_hosts",
            "extends",
            "inherits",
            "model_policy.fallback",
            "name",
            "runtime.fallbacks"
        ]
    );
}
