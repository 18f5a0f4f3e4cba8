//! One request and its response, from arrival to evidence.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use bytes::Bytes;
use proofmark_evidence::payload::{ModelResponded, Purpose, ResponseOutcome};
use proofmark_evidence::{Payload, Source, Status};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::route::{Hold, RouteState, Upstream};
use super::{Halt, forward, play};
use crate::wire::{Decoder, error_message, format};
use crate::{Piece, Reply, Request};

pub(super) const MAX_BODY_BYTES: usize = 64 << 20;

/// A client may hang up on seeing the finish reason, before the usage that follows it.
const TRAILING_USAGE: Duration = Duration::from_secs(1);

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

/// Serves a request in a task of its own, so that it is recorded even if the runtime hangs up.
/// `None` if the trial ended first.
pub(super) async fn begin(route: Arc<RouteState>, request: Request) -> Option<Answer> {
    let (head, answer) = oneshot::channel();
    if !route.ended.is_cancelled() {
        route.exchanges.clone().spawn(Box::pin(run(route, Arc::new(request), head)));
    } else {
        drop(head);
    }
    answer.await.ok()
}

async fn run(route: Arc<RouteState>, request: Arc<Request>, head: oneshot::Sender<Answer>) {
    let (mut requested, limit) = {
        let mut ledger = route.ledger();
        let side =
            request.counts_tokens || (!ledger.all_main && route.setup.dialect.is_side(&request));
        let purpose = if side { Purpose::Side } else { Purpose::Main };
        let requested = ledger.note_request(&request, route.setup.log.next_request(), purpose);
        (requested, ledger.limit_reached(purpose, &route.setup))
    };
    let (number, purpose) = (requested.request, requested.purpose);
    if route.setup.is_judge {
        requested.purpose = Purpose::Judge;
    }
    let own = usize::from(purpose == Purpose::Main);
    route.open_requests.send_modify(|open| *open += own);
    tracing::debug!(number, wire = %request.wire, %purpose, "model request");
    route.setup.log.emit(Source::Gateway, Payload::ModelRequested(requested)).await;

    let (chunks, body) = mpsc::channel(16);
    let mut exchange = Exchange {
        route: route.clone(),
        request,
        number,
        purpose,
        began: Instant::now(),
        head: Some((head, body)),
        chunks: chunks.clone(),
        reply: None,
        status: None,
        decoder: None,
        received: Vec::new(),
        broke: None,
        drops_connection: false,
    };
    let mut abandoned = true;
    let hung_up = async {
        chunks.closed().await;
        tokio::time::sleep(TRAILING_USAGE).await;
    };
    tokio::select! {
        served = exchange.serve(limit) => abandoned = served.is_err(),
        () = hung_up => {}
        () = route.ended.cancelled() => {}
    }
    exchange.record(abandoned).await;
    route.open_requests.send_modify(|open| *open -= own);
    if exchange.drops_connection {
        // Lets what was sent leave first, so that the runtime sees a reply cut in the middle.
        tokio::time::sleep(Duration::from_millis(20)).await;
        let _ = chunks.try_send(Err(io::ErrorKind::ConnectionAborted.into()));
    }
}

/// The runtime hung up before the reply was whole.
pub(super) struct Abandoned;

pub(super) struct Exchange {
    pub route: Arc<RouteState>,
    pub request: Arc<Request>,
    pub number: u64,
    pub purpose: Purpose,
    began: Instant,
    head: Option<(oneshot::Sender<Answer>, mpsc::Receiver<io::Result<Chunk>>)>,
    chunks: mpsc::Sender<io::Result<Chunk>>,
    reply: Option<oneshot::Sender<Reply>>,
    status: Option<StatusCode>,
    decoder: Option<Decoder>,
    received: Vec<u8>,
    /// Why the body did not end in the ordinary way.
    broke: Option<String>,
    drops_connection: bool,
}

impl Exchange {
    async fn serve(&mut self, limit: Option<Halt>) -> Result<(), Abandoned> {
        if let Some(halt) = limit {
            return self.stop_trial(halt).await;
        }
        if let Some(permit) = &self.route.setup.permit
            && let Err(cause) = permit(&self.request.model).await
        {
            let reason =
                format!("the host does not allow the model `{}`: {cause}", self.request.model);
            return self.stop_trial(Halt { status: Status::Unsupported, reason }).await;
        }
        if !self.request.counts_tokens
            && let Err(halt) = self.route.setup.spending.admit(&self.request.model)
        {
            return match self.purpose {
                Purpose::Main => self.stop_trial(halt).await,
                // A title that comes too late for the budget does not spoil a finished task.
                _ => self.send_error(StatusCode::BAD_REQUEST, &halt.reason).await,
            };
        }
        if self.purpose == Purpose::Main && *self.route.hold.borrow() != Hold::Open {
            let (mut hold, turn) = (self.route.hold.subscribe(), self.route.ledger().turns);
            self.route.hold.send_if_modified(|hold| {
                *hold == Hold::Armed && std::mem::replace(hold, Hold::Holding) == Hold::Armed
            });
            self.unless_hung_up(async { drop(hold.wait_for(|hold| *hold == Hold::Open).await) })
                .await?;
            // A request left over from an earlier turn must not take this turn's steps.
            if self.route.ledger().turns != turn {
                return Err(Abandoned);
            }
        }
        match self.route.setup.upstream.clone() {
            Upstream::Replay(recording, scratch) if self.purpose == Purpose::Main => {
                play::replay(self, &recording, &scratch).await
            }
            Upstream::Scripted | Upstream::Replay(..) => play::serve(self).await,
            Upstream::Provider(endpoint) => forward::serve(self, &endpoint).await,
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
        self.decoder =
            Some(Decoder::new(self.request.wire, status.is_success() && is_event_stream(&headers)));
        let (head, body) = self.head.take().ok_or(Abandoned)?;
        let (sender, reply) = oneshot::channel();
        self.reply = Some(sender);
        head.send(Answer { status, headers, body, reply }).map_err(|_| Abandoned)
    }

    pub async fn send(&mut self, bytes: Bytes) -> Result<(), Abandoned> {
        self.received.extend_from_slice(&bytes);
        let decoder = self.decoder.as_mut().ok_or(Abandoned)?;
        let was_complete = decoder.reply.is_complete();
        decoder.feed(&bytes);
        let pieces = std::mem::take(&mut decoder.pieces);
        if self.purpose == Purpose::Main {
            self.route.ledger().turn.last_heard = Some(Instant::now());
        }
        match self.chunks.send(Ok(Chunk { bytes, pieces })).await {
            Err(_) if !was_complete => {
                // The runtime never got the ending, so it cannot have acted on it.
                decoder.reply.finish = None;
                Err(Abandoned)
            }
            _ => Ok(()),
        }
    }

    pub fn received_bytes(&self) -> usize {
        self.received.len()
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
        self.route.setup.log.emit(Source::Gateway, Payload::warning(code, message)).await;
    }

    async fn record(&mut self, abandoned: bool) {
        let reply = self.decoder.as_mut().map(Decoder::finish).unwrap_or_default();
        let body = String::from_utf8(std::mem::take(&mut self.received))
            .unwrap_or_else(|invalid| String::from_utf8_lossy(invalid.as_bytes()).into_owned());
        if let Some(client) = self.reply.take().filter(|client| !client.is_closed()) {
            let _ = client.send(reply.clone());
        }
        let redactor = self.route.setup.log.redactor();
        let (outcome, error) = match (self.status, &reply.error) {
            (Some(status), _) if !status.is_success() => {
                let stated = serde_json::from_str(&body).ok().and_then(|body| error_message(&body));
                let message = redactor.head(stated.as_deref().unwrap_or(body.trim()), 500);
                (ResponseOutcome::Failed, Some(format!("HTTP {}: {message}", status.as_u16())))
            }
            (_, Some(error)) => (ResponseOutcome::Failed, Some(redactor.head(error, 500))),
            _ if reply.finish.is_some() || (self.request.counts_tokens && !abandoned) => {
                (ResponseOutcome::Complete, None)
            }
            _ if abandoned => (ResponseOutcome::Abandoned, None),
            _ => {
                let why = self.broke.take().unwrap_or_else(|| "the body ended".into());
                (
                    ResponseOutcome::Cut,
                    Some(format!("the model's reply was cut: {why} before it was finished")),
                )
            }
        };
        // A secret may be spread over the stream's events, where no search of the body finds it.
        let arguments = reply.tool_calls.iter().map(|call| &call.arguments);
        let spells_secret = arguments
            .chain([&reply.text, &reply.reasoning])
            .any(|text| redactor.finds(text.as_bytes()));
        let was_billed = outcome == ResponseOutcome::Complete && !self.request.counts_tokens;
        let usage = self.route.setup.spending.charge(&self.request.model, reply.usage, was_billed);
        let response = ModelResponded {
            request: self.number,
            outcome,
            http_status: self.status.map(|status| status.as_u16()),
            error,
            model: reply.model,
            finish: reply.finish,
            text: reply.text,
            tool_calls: reply.tool_calls,
            usage,
            body: (!spells_secret).then_some(body),
            duration_ms: self.began.elapsed().as_millis() as u64,
        };
        // Should the turn make no other request, this one was its own after all, and went unanswered.
        let made_up = !matches!(self.route.setup.upstream, Upstream::Provider(_));
        if self.purpose == Purpose::Side
            && !self.request.counts_tokens
            && (made_up || response.error.is_some())
        {
            let fate = response.error.as_deref().unwrap_or("it got a made-up answer");
            self.route.ledger().turn.refused = Some(format!(
                "the turn's only model request looked like a side request, and {fate}"
            ));
        }
        self.route.ledger().note_response(&self.request, self.purpose, &response);
        self.route.setup.log.emit(Source::Gateway, Payload::ModelResponded(response)).await;
    }
}

pub(super) fn content_type(value: &'static str) -> HeaderMap {
    HeaderMap::from_iter([(header::CONTENT_TYPE, HeaderValue::from_static(value))])
}

fn is_event_stream(headers: &HeaderMap) -> bool {
    headers
        .get(header::CONTENT_TYPE)
        .is_some_and(|value| value.as_bytes().starts_with(b"text/event-stream"))
}
