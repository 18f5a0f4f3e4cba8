//! A provider's response, of which the start is read before any of it is passed on.

use std::collections::VecDeque;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use bytes::Bytes;
use proofmark_evidence::Redactor;
use proofmark_spec::Wire;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::exchange::{MAX_BODY_BYTES, content_type, is_event_stream};
use crate::upstream::{end_to_end, with_causes};
use crate::wire::{Decoder, format};

/// How long a stream that has said nothing is kept from the runtime, in case it fails.
const LONGEST_HOLD: Duration = Duration::from_secs(10);

/// Why a body that passed [`MAX_BODY_BYTES`] was broken off.
pub(super) const TOO_LARGE: &str = "it passed the limit of 64 MiB";

pub(super) struct Incoming {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// Why its body did not end in the ordinary way.
    pub broke: Option<String>,
    held: VecDeque<Bytes>,
    rest: Option<reqwest::Response>,
    bytes: usize,
}

impl Incoming {
    pub fn new(response: reqwest::Response) -> Self {
        let (status, headers) = (response.status(), end_to_end(response.headers()));
        Self { status, headers, broke: None, held: VecDeque::new(), rest: Some(response), bytes: 0 }
    }

    /// Stands for the response of a provider that gave none.
    pub fn absent(wire: Wire, message: &str) -> Self {
        let (status, headers) = (StatusCode::BAD_GATEWAY, content_type("application/json"));
        let body = format(wire).error(status.as_u16(), message).to_string();
        Self { status, headers, broke: None, held: [body.into()].into(), rest: None, bytes: 0 }
    }

    /// The body's next bytes.
    pub async fn next(&mut self) -> Option<Bytes> {
        match self.held.pop_front() {
            Some(bytes) => Some(bytes),
            None => self.receive().await,
        }
    }

    /// Reads as far as shows whether it failed before the model began. If so, gives the error's JSON,
    /// or else its text. `heard` is called whenever bytes arrive.
    pub async fn early_error(
        &mut self,
        wire: Wire,
        redactor: &Redactor,
        heard: impl Fn(),
    ) -> Option<Value> {
        if self.status.is_success() {
            return self.error_event(wire, heard).await;
        }
        let mut body = Vec::new();
        while let Some(bytes) = self.next().await {
            body.extend_from_slice(&bytes);
        }
        // An error may quote the key that it rejects.
        let body = redactor.bytes(&body).into_owned();
        let error = match serde_json::from_slice(&body) {
            // Google sends a stream's error in a list.
            Ok(Value::Array(list)) => list.into_iter().next().unwrap_or_default(),
            Ok(error) => error,
            Err(_) => String::from_utf8_lossy(&body).trim().into(),
        };
        self.held.extend((!body.is_empty()).then(|| body.into()));
        Some(error)
    }

    async fn error_event(&mut self, wire: Wire, heard: impl Fn()) -> Option<Value> {
        if !is_event_stream(&self.headers) {
            return None;
        }
        let (mut decoder, deadline) = (Decoder::new(wire, true), Instant::now() + LONGEST_HOLD);
        loop {
            let bytes = timeout_at(deadline, self.receive()).await.ok()??;
            heard();
            self.held.push_back(bytes.clone());
            for line in bytes.split_inclusive(|byte| *byte == b'\n') {
                decoder.feed(line);
                if decoder.partial.reply.error.is_some() {
                    return Some(decoder.error_event);
                } else if decoder.partial.has_begun() {
                    return None;
                }
            }
        }
    }

    async fn receive(&mut self) -> Option<Bytes> {
        match self.rest.as_mut()?.chunk().await {
            Ok(Some(bytes)) if self.bytes + bytes.len() <= MAX_BODY_BYTES => {
                self.bytes += bytes.len();
                return Some(bytes);
            }
            Ok(Some(_)) => {
                self.broke = Some(TOO_LARGE.into());
            }
            Ok(None) => {}
            Err(error) => {
                let cause = with_causes(&error.without_url());
                self.broke = Some(format!("the connection failed ({cause})"));
            }
        }
        self.rest = None;
        None
    }
}
