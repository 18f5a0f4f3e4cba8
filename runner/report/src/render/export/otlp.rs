//! Traces in OTLP's JSON encoding, under OpenTelemetry's GenAI conventions. A trial is a trace.
//! Prompts and outputs are left out, as the conventions advise.

use std::path::{Path, PathBuf};

use proofmark_evidence::payload::ResponseOutcome;
use proofmark_evidence::{
    Error, History, Payload, Run, RunDir, Status, Usage, each_history, sha256_hex,
};
use serde_json::{Value, json};

use crate::render::figures::CostBasis;
use crate::render::output::{lock_directory, write_file};

const SPANS_A_REQUEST: usize = 2000;
const INTERNAL: u8 = 1;
const CLIENT: u8 = 3;
const STATUS_ERROR: u8 = 2;

/// Hands over the run as export requests of a bounded size.
pub fn each_request<E: From<Error>>(
    directory: &RunDir,
    run: &Run,
    mut send: impl FnMut(Value) -> Result<(), E>,
) -> Result<(), E> {
    let request = |spans: Vec<Value>| {
        let resource = json!({"attributes": attributes(json!({"service.name": "proofmark", "proofmark.run": run.id, "proofmark.cost_basis": CostBasis::of(run)}))});
        json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": {"name": "proofmark"}, "spans": spans}]}]})
    };
    let mut pending = Vec::new();
    each_history(
        directory,
        run,
        |_| true,
        |history| {
            pending.extend(spans(&run.id, &history));
            if pending.len() >= SPANS_A_REQUEST {
                send(request(std::mem::take(&mut pending)))
            } else {
                Ok(())
            }
        },
    )?;
    if pending.is_empty() { Ok(()) } else { send(request(pending)) }
}

/// One export request a line, as the Collector's file receiver reads them.
pub fn write(directory: &RunDir, run: &Run, out: &Path) -> Result<PathBuf, Error> {
    // One file needs no lock, but taking it sweeps up after a killed export.
    lock_directory(out)?;
    let path = out.join("traces.otlp.jsonl");
    let lines = |file: &mut dyn std::io::Write| {
        each_request(directory, run, |request| {
            writeln!(file, "{request}").map_err(Error::io(&path))
        })
        .map_err(std::io::Error::other)
    };
    write_file(&path, lines).map(|()| path.clone())
}

struct Span {
    name: String,
    kind: u8,
    began_micros: i64,
    /// By a monotonic clock where the evidence has one, since the wall's may jump.
    length_micros: i64,
    attributes: Value,
    usage: Usage,
    /// Its type alone, since a reason may quote a prompt or an output.
    error: Option<String>,
}

fn spans(run: &str, history: &History<'_>) -> Vec<Value> {
    // Ids come from the evidence, so exporting twice gives the same traces.
    let trace = sha256_hex(format!("{run}/{}", history.trial.id).as_bytes());
    let id = |index: usize| sha256_hex(format!("{trace}/{index}").as_bytes())[..16].to_owned();
    let all = [agent_span(history)]
        .into_iter()
        .chain((0..history.events.len()).filter_map(|index| child_span(history, index)));
    let encoded = all.enumerate().map(|(index, mut span)| {
        span.attributes["gen_ai.usage.input_tokens"] = span.usage.input_tokens.into();
        span.attributes["gen_ai.usage.output_tokens"] = span.usage.output_tokens.into();
        span.attributes["gen_ai.usage.cache_read.input_tokens"] = span.usage.cached_input_tokens.into();
        span.attributes["error.type"] = span.error.as_deref().into();
        json!({
            "traceId": trace[..32],
            "spanId": id(index),
            "parentSpanId": if index == 0 { String::new() } else { id(0) },
            "name": span.name,
            "kind": span.kind,
            "startTimeUnixNano": span.began_micros.saturating_mul(1000).to_string(),
            "endTimeUnixNano": span.began_micros.saturating_add(span.length_micros).saturating_mul(1000).to_string(),
            "attributes": attributes(span.attributes),
            "status": span.error.map_or(json!({}), |message| json!({"code": STATUS_ERROR, "message": message})),
        })
    });
    encoded.collect()
}

fn provider<'a>(history: &History<'a>) -> &'a str {
    let model = history.trial.model().unwrap_or(&history.trial.start.model);
    match model.split('/').next().unwrap_or_default() {
        "google" => "gcp.gemini",
        other => other,
    }
}

/// A trial that was killed has only its events' times.
fn length_micros(History { trial, events, .. }: &History<'_>) -> i64 {
    let seen =
        events.last().zip(trial.started_micros).map_or(0, |(last, began)| last.unix_micros - began);
    trial
        .finished_micros
        .map_or(seen.max(0), |_| (trial.end.duration_ms as i64 + 1).saturating_mul(1000))
}

fn agent_span(history: &History<'_>) -> Span {
    let (trial, end) = (history.trial, &history.trial.end);
    let began = trial.started_micros.unwrap_or_default();
    Span {
        name: format!("invoke_agent {}", trial.start.runtime),
        kind: INTERNAL,
        began_micros: began,
        length_micros: length_micros(history),
        attributes: json!({
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.provider.name": provider(history),
            "gen_ai.agent.name": trial.start.runtime,
            "gen_ai.agent.version": end.runtime_version,
            "gen_ai.conversation.id": trial.id,
            "proofmark.case": trial.start.case,
            "proofmark.variant": trial.start.variant,
            "proofmark.harness": trial.start.harness,
            "proofmark.status": end.status,
        }),
        usage: end.usage,
        error: (end.status != Status::Pass).then(|| end.status.to_string()),
    }
}

/// The span that begins with this event, if one does.
fn child_span(history: &History<'_>, index: usize) -> Option<Span> {
    let (opening, later) = (&history.events[index], &history.events[index..]);
    let closing = later.iter().find(|event| match (&opening.payload, &event.payload) {
        (Payload::ModelRequested(request), Payload::ModelResponded(reply)) => {
            request.request == reply.request
        }
        (Payload::ToolCalled(call), Payload::ToolFinished(end)) => call.id == end.id,
        (Payload::ModelRequested(_) | Payload::ToolCalled(_), _) => false,
        _ => true,
    });
    let seen = closing.or(later.last())?.unix_micros - opening.unix_micros;
    let unfinished = Some("unfinished".to_owned());
    let mut span = Span {
        name: String::new(),
        kind: INTERNAL,
        began_micros: opening.unix_micros,
        length_micros: seen.clamp(0, length_micros(history)),
        attributes: Value::Null,
        usage: Usage::default(),
        error: unfinished,
    };
    match &opening.payload {
        Payload::ModelRequested(request) => {
            (span.name, span.kind) = (format!("chat {}", request.model), CLIENT);
            span.attributes = json!({"gen_ai.operation.name": "chat", "gen_ai.provider.name": provider(history), "gen_ai.request.model": request.model});
        }
        Payload::ToolCalled(call) => {
            span.name = format!("execute_tool {}", call.name);
            span.attributes = json!({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": call.name, "gen_ai.tool.call.id": call.id});
        }
        _ => return None,
    }
    match closing.map(|event| &event.payload) {
        Some(Payload::ModelResponded(reply)) => {
            span.attributes["gen_ai.response.model"] = reply.model.as_deref().into();
            span.attributes["gen_ai.response.finish_reasons"] =
                json!(reply.finish.map(|finish| [finish]));
            span.usage = reply.usage;
            span.error =
                (reply.outcome != ResponseOutcome::Complete).then(|| reply.outcome.to_string());
            span.length_micros = (reply.duration_ms as i64).saturating_mul(1000);
        }
        Some(Payload::ToolFinished(end)) => span.error = (!end.ok).then(|| "tool_error".to_owned()),
        _ => {}
    }
    Some(span)
}

fn attributes(fields: Value) -> Value {
    fn typed(value: &Value) -> Value {
        match value {
            Value::Number(number) => json!({"intValue": number.to_string()}),
            Value::Array(items) => {
                json!({"arrayValue": {"values": items.iter().map(typed).collect::<Vec<_>>()}})
            }
            text => json!({"stringValue": text}),
        }
    }
    let known = fields.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    known.map(|(key, value)| json!({"key": key, "value": typed(value)})).collect()
}
