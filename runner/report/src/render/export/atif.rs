//! Harbor's Agent Trajectory Interchange Format, version 1.8.

use std::collections::HashMap;

use proofmark_evidence::payload::{Purpose, ToolFinished};
use proofmark_evidence::{History, Payload, Run, Usage, rfc3339};
use serde_json::{Value, json};

use crate::render::figures::CostBasis;

/// `None` for a trial that took no turn, since a trajectory must have a step.
pub(super) fn trajectory(run: &Run, history: &History<'_>) -> Option<Value> {
    let (trial, end) = (history.trial, &history.trial.end);
    // The agent's steps come from the wire where it was seen, and otherwise from its own word.
    let on_wire = history.payloads().any(|payload| matches!(payload, Payload::ModelResponded(reply) if history.answered(reply, Purpose::Main).is_some()));
    let mut steps = Vec::new();
    // A provider may give many calls one id, so a result answers one call, and none made after it.
    let mut results = Vec::from_iter(history.payloads().map(|payload| match payload {
        Payload::ToolFinished(end) => Some(end),
        _ => None,
    }));
    let mut asked_at = HashMap::new();
    for (place, event) in history.events.iter().enumerate() {
        let mut step = match &event.payload {
            Payload::TurnStarted(turn) if !turn.prompt.is_empty() => {
                json!({"source": "user", "message": turn.prompt})
            }
            Payload::SessionControlled(control) if control.operation == "steer" => {
                json!({"source": "user", "message": control.detail["text"]})
            }
            Payload::ModelRequested(request) => {
                asked_at.insert(request.request, place);
                continue;
            }
            Payload::ModelResponded(reply)
                if let Some(request) = history.answered(reply, Purpose::Main) =>
            {
                let calls = reply.tool_calls.iter().enumerate().map(|(index, call)| {
                    let id = if call.id.is_empty() {
                        format!("call-{}-{index}", reply.request)
                    } else {
                        call.id.clone()
                    };
                    (
                        id,
                        &*call.name,
                        serde_json::from_str(&call.arguments)
                            .unwrap_or_else(|_| call.arguments.as_str().into()),
                    )
                });
                let since = asked_at.get(&reply.request).copied().unwrap_or(0);
                let mut step = agent_step(&mut results[since..], &reply.text, calls.collect());
                (step["model_name"], step["metrics"]) =
                    (request.model.as_str().into(), metrics("", reply.usage));
                step
            }
            Payload::MessageCompleted(message) if !on_wire => {
                agent_step(&mut [], &message.text, Vec::new())
            }
            Payload::ToolCalled(call) if !on_wire => agent_step(
                &mut results[place..],
                "",
                vec![(call.id.clone(), &call.name, call.arguments.clone())],
            ),
            _ => continue,
        };
        (step["step_id"], step["timestamp"]) =
            ((steps.len() + 1).into(), rfc3339(event.unix_micros).into());
        steps.push(step);
    }
    (!steps.is_empty()).then(|| {
        json!({
            "schema_version": "ATIF-v1.8",
            "session_id": format!("{}-{}", run.id, trial.start.index),
            "agent": {"name": trial.start.runtime, "version": end.runtime_version.as_deref().unwrap_or("unknown"), "model_name": trial.model()},
            "steps": steps,
            "final_metrics": metrics("total_", end.usage),
            "extra": {"run": run.id, "trial": trial.id, "status": end.status, "reason": end.reason, "cost_basis": CostBasis::of(run)},
        })
    })
}

/// `unclaimed` has the results that may be those of these calls.
fn agent_step(
    unclaimed: &mut [Option<&ToolFinished>],
    message: &str,
    calls: Vec<(String, &str, Value)>,
) -> Value {
    let mut step = json!({"source": "agent", "message": message});
    let result = |(id, ..): &(String, &str, Value)| {
        // A runtime may put a prefix before the model's id.
        let suffix = format!("__{id}");
        let end = unclaimed
            .iter_mut()
            .find_map(|it| it.take_if(|end| end.id == *id || end.id.ends_with(&suffix)))?;
        Some(json!({"source_call_id": id, "content": end.output}))
    };
    let results: Vec<Value> = calls.iter().filter_map(result).collect();
    if !results.is_empty() {
        step["observation"] = json!({"results": results});
    }
    if !calls.is_empty() {
        let call = |(id, name, arguments): (String, &str, Value)| json!({"tool_call_id": id, "function_name": name, "arguments": if arguments.is_object() { arguments } else { json!({"input": arguments}) }});
        step["tool_calls"] = calls.into_iter().map(call).collect();
    }
    step
}

fn metrics(prefix: &str, usage: Usage) -> Value {
    let counts = [
        ("prompt_tokens", usage.input_tokens),
        ("completion_tokens", usage.output_tokens),
        ("cached_tokens", usage.cached_input_tokens),
    ];
    counts
        .into_iter()
        .filter_map(|(name, count)| Some((format!("{prefix}{name}"), count?)))
        .collect()
}
