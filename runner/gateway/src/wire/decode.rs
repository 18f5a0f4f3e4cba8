//! Rebuilds a reply from a response's bytes, as they arrive.

use std::collections::HashMap;

use proofmark_evidence::payload::ModelToolCall;
use proofmark_spec::Wire;
use serde_json::Value;

use super::{error_message, format};
use crate::Reply;
use crate::sse::Splitter;

/// Streamed text, for whoever shows progress.
#[derive(Debug, PartialEq)]
pub enum Piece {
    Text(String),
    Reasoning(String),
}

pub(crate) struct Decoder {
    pub reply: Reply,
    /// The stop reason, for a format that gives it before its closing event.
    pub stop_reason: String,
    pub pieces: Vec<Piece>,
    wire: Wire,
    /// `None` for a body that is one JSON document.
    events: Option<Splitter>,
    document: Vec<u8>,
    /// Each tool call's place in `reply`, by the index that the stream gives it.
    calls: HashMap<u64, usize>,
}

impl Decoder {
    pub fn new(wire: Wire, streamed: bool) -> Self {
        Self {
            reply: Reply::default(),
            stop_reason: String::new(),
            pieces: Vec::new(),
            wire,
            events: streamed.then(Splitter::default),
            document: Vec::new(),
            calls: HashMap::new(),
        }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        let Some(mut events) = self.events.take() else {
            return self.document.extend_from_slice(bytes);
        };
        events.feed(bytes, |data| self.event(data));
        self.events = Some(events);
    }

    pub fn finish(&mut self) -> Reply {
        if let Some(mut events) = self.events.take() {
            events.finish(|data| self.event(data));
        } else if let Ok(body) = serde_json::from_slice::<Value>(&self.document) {
            self.reply.error = error_message(&body);
            format(self.wire).read_whole(&body, &mut self.reply);
        }
        std::mem::take(&mut self.reply)
    }

    fn event(&mut self, data: &[u8]) {
        // `[DONE]` is passed over: a proxy may close a broken stream with it.
        if let Ok(event) = serde_json::from_slice::<Value>(data) {
            self.reply.error = self.reply.error.take().or(error_message(&event));
            format(self.wire).read_event(&event, self);
        }
    }

    pub fn text(&mut self, text: &str) {
        if !text.is_empty() {
            self.reply.text.push_str(text);
            self.pieces.push(Piece::Text(text.to_owned()));
        }
    }

    pub fn reasoning(&mut self, text: &str) {
        if !text.is_empty() {
            self.reply.reasoning.push_str(text);
            self.pieces.push(Piece::Reasoning(text.to_owned()));
        }
    }

    pub fn open_call(&mut self, index: &Value, call: ModelToolCall) {
        self.calls.insert(index.as_u64().unwrap_or(0), self.reply.tool_calls.len());
        self.reply.tool_calls.push(call);
    }

    pub fn call(&mut self, index: &Value) -> Option<&mut ModelToolCall> {
        self.reply.tool_calls.get_mut(*self.calls.get(&index.as_u64().unwrap_or(0))?)
    }
}
