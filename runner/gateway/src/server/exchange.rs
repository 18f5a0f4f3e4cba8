//! One response: sent to the runtime, and decoded on the way.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use bytes::Bytes;
use proofmark_evidence::payload::{Purpose, Rates};
use proofmark_evidence::{Payload, Source, Usage};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::halt::Halt;
use super::received::Received;
use super::route::RouteState;
use crate::wire::{Decoder, PartialReply, Piece, Reply, Request, format};

pub(super) const MAX_BODY_BYTES: usize = 64 << 20;

/// A response as the runtime gets it. An `Err` in the body drops the connection.
pub(super) struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: mpsc::Receiver<io::Result<Chunk>>,
    /// Given before the body ends.
    pub reply: oneshot::Receiver<Reply>,
}

/// Part of a body, with the text in it, so that a client in this process need not decode it again.
pub(super) struct Chunk {
    pub bytes: Bytes,
    pub pieces: Vec<Piece>,
}

/// The runtime hung up before the reply was whole.
pub(super) struct Abandoned;

/// A response's bytes so far, and what they say.
pub(super) struct Side {
    pub decoder: Decoder,
    pub received: Received,
}

impl Side {
    pub fn new(decoder: Decoder) -> Self {
        Self { decoder, received: Received::default() }
    }

    pub fn feed(&mut self, bytes: &[u8]) -> &mut PartialReply {
        self.decoder.partial.pieces.clear();
        self.received.add(bytes);
        self.decoder.feed(bytes);
        &mut self.decoder.partial
    }

    /// At the end of a body: the token with which to ask for the rest, if the reply is paused.
    pub fn take_pause(&mut self) -> Option<String> {
        self.decoder.end_body();
        self.decoder.partial.take_pause()
    }

    /// Of a response that `is_too_large`, only its model and its counts are kept.
    pub fn finish(mut self, is_too_large: bool) -> (Reply, String) {
        let mut reply = self.decoder.finish();
        let body = if is_too_large {
            reply = Reply { model: reply.model, usage: reply.usage, ..Reply::default() };
            Vec::new()
        } else {
            self.received.whole().unwrap_or_else(|error| {
                reply.error.get_or_insert(format!("cannot read the response back: {error}"));
                Vec::new()
            })
        };
        let body = String::from_utf8(body)
            .unwrap_or_else(|invalid| String::from_utf8_lossy(invalid.as_bytes()).into_owned());
        (reply, body)
    }
}

/// One request that is being answered.
pub(super) struct Exchange {
    pub route: Arc<RouteState>,
    pub request: Arc<Request>,
    pub number: u64,
    pub purpose: Purpose,
    pub began: Instant,
    head: Option<(oneshot::Sender<Answer>, mpsc::Receiver<io::Result<Chunk>>)>,
    pub chunks: mpsc::Sender<io::Result<Chunk>>,
    pub reply: Option<oneshot::Sender<Reply>>,
    pub status: Option<StatusCode>,
    /// What the runtime has been sent; `None` until the response begins.
    pub given: Option<Side>,
    /// What the provider sent, where that is translated.
    pub providers: Option<Side>,
    /// Why the body did not end in the ordinary way.
    pub broke: Option<String>,
    pub drops_connection: bool,
    /// A provider has the request, and has not refused it.
    pub may_be_billed: bool,
    /// A replayed reply's counts, some of which are lost where it has to be written anew.
    pub recorded_usage: Option<Usage>,
    pub recorded_rates: Option<Rates>,
}

impl Exchange {
    pub fn new(
        route: Arc<RouteState>,
        request: Arc<Request>,
        number: u64,
        purpose: Purpose,
        head: oneshot::Sender<Answer>,
    ) -> Self {
        let (chunks, body) = mpsc::channel(16);
        Self {
            route,
            request,
            number,
            purpose,
            began: Instant::now(),
            head: Some((head, body)),
            chunks,
            reply: None,
            status: None,
            given: None,
            providers: None,
            broke: None,
            drops_connection: false,
            may_be_billed: false,
            recorded_usage: None,
            recorded_rates: None,
        }
    }

    /// Waits for something, while the runtime still waits for the response to begin.
    pub async fn unless_hung_up<T>(
        &mut self,
        work: impl Future<Output = T>,
    ) -> Result<T, Abandoned> {
        let Some((head, _)) = &mut self.head else { return Ok(work.await) };
        tokio::select! {
            biased;
            () = head.closed() => Err(Abandoned),
            done = work => Ok(done),
        }
    }

    pub fn send_head(&mut self, status: StatusCode, headers: HeaderMap) -> Result<(), Abandoned> {
        self.status = Some(status);
        let mut decoder =
            Decoder::new(self.request.wire, status.is_success() && is_event_stream(&headers));
        decoder.finish_reasons.clone_from(&self.route.config.finish_reasons);
        self.given = Some(Side::new(decoder));
        let (head, body) = self.head.take().ok_or(Abandoned)?;
        let (sender, reply) = oneshot::channel();
        self.reply = Some(sender);
        head.send(Answer { status, headers, body, reply }).map_err(|_| Abandoned)
    }

    pub async fn send(&mut self, bytes: Bytes) -> Result<(), Abandoned> {
        let given = self.given.as_mut().ok_or(Abandoned)?;
        let was_complete = given.decoder.partial.reply.is_complete();
        let partial = given.feed(&bytes);
        let pieces = std::mem::take(&mut partial.pieces);
        if self.providers.is_none() {
            self.route.note_heard(self.purpose, partial.began_thinking && !partial.has_output());
        }
        match self.chunks.send(Ok(Chunk { bytes, pieces })).await {
            Err(_) if !was_complete => {
                // The runtime never got the ending, so it cannot have acted on it.
                partial.reply.finish = None;
                Err(Abandoned)
            }
            _ => Ok(()),
        }
    }

    pub async fn send_json(&mut self, status: StatusCode, body: &Value) -> Result<(), Abandoned> {
        self.send_head(status, content_type("application/json"))?;
        self.send(body.to_string().into()).await
    }

    pub async fn send_error(&mut self, status: StatusCode, message: &str) -> Result<(), Abandoned> {
        self.send_json(status, &format(self.request.wire).error(status.as_u16(), message)).await
    }

    /// Ends the trial, with a status that no client retries.
    pub async fn stop_trial(&mut self, halt: Halt) -> Result<(), Abandoned> {
        let reason = halt.reason.clone();
        self.route.stop_trial(halt);
        self.send_error(StatusCode::BAD_REQUEST, &reason).await
    }

    pub fn drop_connection(&mut self, why: String) {
        (self.broke, self.drops_connection) = (Some(why), true);
    }

    pub async fn warn(&self, code: &str, message: String) {
        self.route.config.log.emit(Source::Gateway, Payload::warning(code, message)).await;
    }

    /// For what would otherwise be said at every request.
    pub async fn warn_once(&self, code: &str, message: String) {
        if self.route.ledger().warned.insert(message.clone()) {
            self.warn(code, message).await;
        }
    }

    /// Records a request that is not sent as the runtime wrote it.
    pub async fn note_forwarded(&self, sent: &Arc<Request>) {
        let mut event =
            self.route.ledger().note_forwarded(&self.request, sent, self.number, self.purpose);
        event.purpose = self.route.config.purpose.unwrap_or(event.purpose);
        self.route.config.log.emit(Source::Gateway, Payload::ModelForwarded(event)).await;
    }
}

pub(super) fn content_type(value: &'static str) -> HeaderMap {
    HeaderMap::from_iter([(header::CONTENT_TYPE, HeaderValue::from_static(value))])
}

pub(super) fn is_event_stream(headers: &HeaderMap) -> bool {
    headers
        .get(header::CONTENT_TYPE)
        .is_some_and(|value| value.as_bytes().starts_with(b"text/event-stream"))
}
