//! Passes a provider's response on to the runtime.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use axum::http::{StatusCode, header};
use proofmark_spec::Wire;
use regex::Regex;
use serde_json::Value;

use super::exchange::{Abandoned, Exchange, Side, content_type, is_event_stream};
use super::incoming::Incoming;
use super::outgoing::Outgoing;
use super::retry::{Stopped, ask};
use crate::translate::Replier;
use crate::upstream::Endpoint;
use crate::wire::{Decoder, Splitter, error_message, format};

/// How many responses one of Gemini's replies may take.
const MAX_RESPONSES: u32 = 64;

/// How often a runtime hears that a provider is still sending what it cannot be given yet.
const KEEP_ALIVE: Duration = Duration::from_secs(2);

/// Where a reply comes from.
pub(super) struct Source<'a> {
    pub endpoint: &'a Endpoint,
    pub outgoing: Outgoing,
    pub incoming: Incoming,
    pub responses: u32,
}

impl Source<'_> {
    /// Asks for the rest of a reply that Gemini has paused. Returns whether there is more to read.
    async fn go_on(
        &mut self,
        exchange: &mut Exchange,
        token: Option<String>,
    ) -> Result<bool, Abandoned> {
        // A runtime that speaks to Gemini itself also goes on by itself.
        let is_ours = self.outgoing.request.author.is_ours() && self.responses < MAX_RESPONSES;
        let Some(token) = token.filter(|_| is_ours) else { return Ok(false) };
        self.responses += 1;
        Arc::make_mut(&mut self.outgoing.request).body["continuationToken"] = token.into();
        let failure = match ask(exchange, self.endpoint, &mut self.outgoing).await {
            Ok(incoming) if incoming.status.is_success() => {
                self.incoming = incoming;
                return Ok(true);
            }
            Ok(incoming) => format!("HTTP {}", incoming.status.as_u16()),
            Err(Stopped::Halted(reason)) => reason,
            Err(Stopped::Abandoned) => return Err(Abandoned),
        };
        self.incoming.broke = Some(format!("the request for its rest failed ({failure})"));
        Ok(false)
    }
}

pub(super) async fn unchanged(
    exchange: &mut Exchange,
    mut source: Source<'_>,
) -> Result<(), Abandoned> {
    exchange.send_head(source.incoming.status, std::mem::take(&mut source.incoming.headers))?;
    loop {
        while let Some(bytes) = source.incoming.next().await {
            exchange.send(bytes).await?;
        }
        let is_ours = source.outgoing.request.author.is_ours();
        let token = exchange.given.as_mut().filter(|_| is_ours).and_then(Side::take_pause);
        if !source.go_on(exchange, token).await? {
            break;
        }
    }
    if let Some(why) = source.incoming.broke {
        exchange.drop_connection(why);
    }
    Ok(())
}

/// Passes on a Chat stream less its count of tokens, which comes in an event with no choices.
pub(super) async fn without_usage(
    exchange: &mut Exchange,
    mut source: Source<'_>,
) -> Result<(), Abandoned> {
    if !source.incoming.status.is_success() || !is_event_stream(&source.incoming.headers) {
        return unchanged(exchange, source).await;
    }
    exchange.send_head(source.incoming.status, std::mem::take(&mut source.incoming.headers))?;
    exchange.providers = Some(Side::new(Decoder::new(Wire::Chat, true)));
    let (mut splitter, mut is_open) = (Splitter::default(), true);
    while is_open {
        let mut events = Vec::new();
        let keep = |data: &[u8]| {
            let event: Value = serde_json::from_slice(data).unwrap_or_default();
            if !event["usage"].is_object()
                || !event["choices"][0].is_null()
                || !event["error"].is_null()
            {
                data.split(|byte| *byte == b'\n')
                    .for_each(|line| events.extend([b"data: ", line, b"\n"].concat()));
                events.push(b'\n');
            }
        };
        match source.incoming.next().await {
            Some(bytes) => {
                providers(exchange).feed(&bytes);
                splitter.feed(&bytes, keep);
            }
            None => {
                splitter.finish(keep);
                is_open = false;
            }
        }
        exchange.route.note_heard(exchange.purpose, false);
        exchange.send(events.into()).await?;
    }
    if let Some(why) = source.incoming.broke {
        exchange.drop_connection(why);
    }
    Ok(())
}

pub(super) async fn translated(
    exchange: &mut Exchange,
    mut source: Source<'_>,
    mut replier: Replier,
) -> Result<(), Abandoned> {
    let (route, status) = (exchange.route.clone(), source.incoming.status);
    let is_stream = status.is_success() && is_event_stream(&source.incoming.headers);
    let mut decoder = Decoder::new(source.outgoing.request.wire, is_stream);
    decoder.finish_reasons.clone_from(&route.config.finish_reasons);
    exchange.providers = Some(Side::new(decoder));
    let mut last_sent = Instant::now();
    loop {
        while !providers(exchange).decoder.is_over()
            && let Some(bytes) = source.incoming.next().await
        {
            let purpose = exchange.purpose;
            let theirs = providers(exchange).feed(&bytes);
            route.note_heard(purpose, theirs.began_thinking && !theirs.has_output());
            if !is_stream || (theirs.reply.error.is_some() && !theirs.has_begun()) {
                continue;
            }
            let mut events = replier.advance(&theirs.reply, &mut route.memory.lock());
            if events.is_empty() && last_sent.elapsed() >= KEEP_ALIVE {
                events = replier.keep_alive();
            }
            if !events.is_empty() {
                send(exchange, events).await?;
                last_sent = Instant::now();
            }
        }
        let token = providers(exchange).take_pause();
        if !source.go_on(exchange, token).await? {
            break;
        }
    }
    if !status.is_success() {
        return refusal(exchange, &source.incoming).await;
    }
    end(exchange, &mut replier, source.incoming.broke.take()).await?;
    // A body that is read to its end leaves its connection for the next request.
    tokio::spawn(async move {
        let rest = async { while source.incoming.next().await.is_some() {} };
        let _ = tokio::time::timeout(Duration::from_secs(1), rest).await;
    });
    Ok(())
}

fn providers(exchange: &mut Exchange) -> &mut Side {
    exchange.providers.as_mut().expect("the exchange is a translated one")
}

/// Ends the runtime's reply as the provider's ended: whole, with an error, or cut.
async fn end(
    exchange: &mut Exchange,
    replier: &mut Replier,
    broke: Option<String>,
) -> Result<(), Abandoned> {
    let route = exchange.route.clone();
    let theirs = &providers(exchange).decoder.partial.reply;
    let rest = match &theirs.error {
        Some(error) => Err(Some(error.clone())),
        None if theirs.finish.is_none() => Err(None),
        None => replier.finish(theirs, &mut route.memory.lock()).map_err(Some),
    };
    let redactor = route.config.log.redactor();
    let why = broke.unwrap_or_else(|| "the body ended".into());
    match (rest, exchange.given.is_some()) {
        (Ok(rest), _) => send(exchange, rest).await,
        (Err(Some(error)), true) => send(exchange, replier.fail(&redactor.text(&error))).await,
        (Err(None), true) => {
            exchange.drop_connection(why);
            Ok(())
        }
        (Err(error), false) => {
            let cut = || format!("the model's reply was cut: {why} before it was finished");
            let message = redactor.text(&error.unwrap_or_else(cut)).into_owned();
            exchange.send_error(StatusCode::BAD_GATEWAY, &message).await
        }
    }
}

async fn send(exchange: &mut Exchange, body: String) -> Result<(), Abandoned> {
    if exchange.given.is_none() {
        let kind = if exchange.request.stream { "text/event-stream" } else { "application/json" };
        exchange.send_head(StatusCode::OK, content_type(kind))?;
    }
    exchange.send(body.into()).await
}

/// Passes on an HTTP error. A runtime shortens its history only on its own vendor's words for one
/// that is too long.
async fn refusal(exchange: &mut Exchange, incoming: &Incoming) -> Result<(), Abandoned> {
    static TOO_LONG: LazyLock<Regex> = LazyLock::new(|| {
        let words =
            "(?i)context.(length|window|size)|prompt is too long|input token count.*exceeds";
        Regex::new(words).expect("it is valid")
    });
    let body = String::from_utf8_lossy(providers(exchange).received.head()).into_owned();
    let stated = serde_json::from_str(&body).ok().and_then(|body| error_message(&body));
    let (wire, mut message) = (exchange.request.wire, stated.unwrap_or(body));
    let is_too_long = incoming.status.is_client_error() && TOO_LONG.is_match(&message);
    if is_too_long && wire == Wire::Anthropic {
        message = format!("prompt is too long: {message}");
    }
    let mut error = format(wire).error(incoming.status.as_u16(), message.trim());
    if is_too_long && matches!(wire, Wire::Chat | Wire::Responses) {
        error["error"]["code"] = "context_length_exceeded".into();
    }
    let mut headers = content_type("application/json");
    headers.extend(
        incoming.headers.get(header::RETRY_AFTER).map(|it| (header::RETRY_AFTER, it.clone())),
    );
    exchange.send_head(incoming.status, headers)?;
    exchange.send(error.to_string().into()).await
}
