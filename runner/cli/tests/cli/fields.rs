//! Every field of the harness format does what `explain` says that it does.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Project, repository};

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

fn rows() -> impl Iterator<Item = Vec<&'static str>> {
    FIELDS.trim().lines().map(|line| line.split(" | ").collect())
}

/// What the model was sent, and what became of the tools, the checks and the trial.
fn effects(project: &Project, harness: &Value) -> Value {
    let files = json!({"NOTES.md": "Notes.", ".agents/skills/birds/SKILL.md": "A skill."});
    let script = json!([{"shell": "echo $WORD > made; cat made; sleep 0.1"}, {"say": "One."}, {"say": "Two."}]);
    let trial = project.run(json!({"harness": harness, "cases": [{"id": "a", "prompt": "Go.", "files": files, "script": script}]})).only();
    let kept = [
        "model",
        "settings",
        "tools",
        "status",
        "check",
        "ok",
        "output",
        "prompt",
        "path",
        "enforcement",
        "code",
    ];
    let mut seen: Vec<Value> = trial
        .events
        .iter()
        .map(|event| json!([event["kind"], kept.map(|key| &event["data"][key])]))
        .collect();
    seen.extend(
        trial
            .values("model.requested", "messages")
            .iter()
            .map(|messages| messages[0]["content"].clone()),
    );
    seen.into()
}

#[test]
fn each_field_is_honoured_advisory_or_refused_as_explain_says() {
    let project =
        Project::new().env("OLLAMA_BASE_URL", crate::support::Provider::saying("Hi.").url);
    for row in rows() {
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
        let (before, after) = (effects(&project, &without), effects(&project, &with));
        assert_eq!(before == after, ["advisory", "label"].contains(&class), "{field}");
        let last =
            after.as_array().unwrap().iter().rfind(|event| event[0] == "trial.finished").unwrap();
        assert_eq!(last[1][3] == "unsupported", class == "refused", "{field}");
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
        rows().all(|row| row[0] != field && !row[0].starts_with(&format!("{field}.")))
    });
    // Other spellings, and the two that make a harness what it is.
    assert_eq!(
        Vec::from_iter(fields),
        ["extends", "inherits", "model_policy.fallback", "name", "runtime.fallbacks"]
    );
}
