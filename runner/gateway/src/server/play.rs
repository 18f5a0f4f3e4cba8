//! Answers a request from the case's script, or from a recording.

use std::path::Path;
use std::time::Duration;

use axum::http::StatusCode;
use proofmark_evidence::payload::Purpose;
use proofmark_evidence::{Kind, Payload, Status, TrialLog, random_hex};
use proofmark_spec::ScriptedFault;
use serde_json::json;

use super::exchange::{Abandoned, Exchange, content_type};
use super::halt::Halt;
use crate::upstream::{Move, Recording, input_tokens, side_reply};
use crate::wire::{Reply, Stream, format};

pub(super) async fn serve(exchange: &mut Exchange) -> Result<(), Abandoned> {
    let (route, request) = (exchange.route.clone(), exchange.request.clone());
    if request.counts_tokens {
        let tokens = input_tokens(&request);
        return exchange
            .send_json(StatusCode::OK, &json!({"input_tokens": tokens, "totalTokens": tokens}))
            .await;
    }
    let id = format!("{}{}", exchange.number, random_hex::<4>());
    let played = match exchange.purpose {
        Purpose::Side => Ok(Move::Reply(side_reply(&request, &id))),
        _ => route.ledger().script.play(&request, &*route.config.dialect, &id),
    };
    let (fault, reply) = match played {
        Err(reason) => return exchange.stop_trial(Halt { status: Status::Error, reason }).await,
        Ok(Move::Fault(ScriptedFault::Http(status), _)) => {
            let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
            // Nothing is gained by a runtime's waiting, so it is told not to.
            let mut headers = content_type("application/json");
            headers.insert("retry-after-ms", 1.into());
            exchange.send_head(status, headers)?;
            return exchange
                .send(
                    format(request.wire)
                        .error(status.as_u16(), "scripted fault")
                        .to_string()
                        .into(),
                )
                .await;
        }
        Ok(Move::Fault(fault, reply)) => (Some(fault), reply),
        Ok(Move::Reply(reply)) => (None, reply),
    };
    deliver(exchange, &reply, &id, fault).await
}

pub(super) async fn replay(
    exchange: &mut Exchange,
    recording: &Recording,
    scratch: &Path,
) -> Result<(), Abandoned> {
    let (route, request) = (exchange.route.clone(), exchange.request.clone());
    let index = {
        let served = &mut route.ledger().replayed;
        let find = || recording.find(&request, served, route.config.log.redactor());
        let next = || (0..).find(|index| !served.contains(index)).unwrap_or_default();
        let index = route.config.is_opaque.then(find).flatten().unwrap_or_else(next);
        served.insert(index);
        index
    };
    if recording.is_out_of_time_at(index) {
        let reason = "the agent ran out of time at this request in the recording".into();
        return exchange.stop_trial(Halt { status: Status::Timeout, reason }).await;
    }
    let replayed = match recording.answer(
        index,
        &request,
        route.config.dialect.volatile_lines(),
        scratch,
        route.config.log.redactor(),
    ) {
        Ok(replayed) => replayed,
        Err(reason) => return miss(exchange, recording, reason).await,
    };
    if let Some(difference) = replayed.changed_output {
        if has_other_outcome(recording, index, &route.config.log).await {
            let reason = Recording::stale(index, "a tool's success", &difference);
            return miss(exchange, recording, reason).await;
        }
        exchange
            .warn(
                "tool_output_changed",
                format!("a tool's output differs from the recording:\n{difference}"),
            )
            .await;
    }
    (exchange.recorded_usage, exchange.recorded_rates) =
        (Some(replayed.reply.usage), replayed.rates);
    let Some(body) = replayed.body else {
        return deliver(exchange, &replayed.reply, &random_hex::<6>(), None).await;
    };
    let is_json = body.trim_start().starts_with(['{', '[']);
    exchange.send_head(
        StatusCode::OK,
        content_type(if is_json { "application/json" } else { "text/event-stream" }),
    )?;
    exchange.send(body.into()).await
}

async fn miss(
    exchange: &mut Exchange,
    recording: &Recording,
    reason: String,
) -> Result<(), Abandoned> {
    recording.note_miss();
    exchange.stop_trial(Halt { status: Status::Error, reason }).await
}

/// Whether the runtime says that a call ended otherwise than in the recording. A request need not
/// show that, and the runtime's word may trail it. Only a log that keeps its events can tell.
async fn has_other_outcome(recording: &Recording, index: usize, log: &TrialLog) -> bool {
    const TRIES: u32 = 40;
    const PAUSE: Duration = Duration::from_millis(50);
    let mut awaited = recording.calls_before(index);
    for _ in 0..TRIES {
        let Ok(events) = log.kept(&[Kind::ToolFinished]).await else { break };
        for event in events {
            let Payload::ToolFinished(end) = event else { continue };
            if awaited.contains(&&*end.id) && recording.contradicts(&end) {
                return true;
            }
            awaited.retain(|id| *id != end.id);
        }
        if awaited.is_empty() {
            break;
        }
        tokio::time::sleep(PAUSE).await;
    }
    false
}

async fn deliver(
    exchange: &mut Exchange,
    reply: &Reply,
    id: &str,
    fault: Option<ScriptedFault>,
) -> Result<(), Abandoned> {
    let request = exchange.request.clone();
    let (media_type, Stream { content, ending }) = match request.stream {
        true => ("text/event-stream", format(request.wire).stream(reply, id, &request.body)),
        false => {
            let mut body = format(request.wire).whole(reply, id).to_string();
            let ending = body.split_off(body.floor_char_boundary(body.len() / 2));
            ("application/json", Stream { content: body, ending })
        }
    };
    exchange.send_head(StatusCode::OK, content_type(media_type))?;
    exchange.send(content.into()).await?;
    match fault {
        None => return exchange.send(ending.into()).await,
        Some(ScriptedFault::Stall) => std::future::pending().await,
        Some(ScriptedFault::Cut) => exchange.drop_connection("the connection dropped".into()),
        Some(_) => {}
    }
    Ok(())
}
