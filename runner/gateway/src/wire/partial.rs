//! A reply whose stream has not ended.

use std::collections::{HashMap, HashSet};

use proofmark_evidence::Usage;
use proofmark_evidence::payload::ModelToolCall;
use serde_json::Value;

use super::conversation::Reply;

/// Streamed text, for whoever shows progress.
#[derive(Debug, PartialEq)]
pub enum Piece {
    /// Part of the answer.
    Text(String),
    /// Part of the reasoning.
    Reasoning(String),
}

/// What a stream's events have said so far.
#[derive(Default)]
pub(crate) struct PartialReply {
    pub reply: Reply,
    /// The stop reason, for a format that gives it before its closing event.
    pub stop_reason: String,
    /// The text that nobody has taken yet.
    pub pieces: Vec<Piece>,
    /// The stream has said that the model began to think, which it may do in silence.
    pub began_thinking: bool,
    /// The latest token from which Gemini can go on with the reply.
    pub continuation: Option<String>,
    /// The stream has ended before the reply, which goes on in the response to another request.
    pub is_paused: bool,
    /// What the earlier responses of such a reply used.
    pub earlier_usage: Option<Usage>,
    /// The calls that came with their arguments, which a server may send again in pieces.
    seeded: HashSet<usize>,
    /// Each tool call's place in `reply`, by the index that the stream gives it.
    calls: HashMap<u64, usize>,
}

/// Appends a piece. A long text grows in one large step, since each step holds it twice, and room
/// that is never written takes no memory.
pub fn push_streamed(text: &mut String, piece: &str) {
    const LONG_BYTES: usize = 2 << 20;
    if text.len() > LONG_BYTES && text.capacity() - text.len() < piece.len() {
        text.reserve(32 * LONG_BYTES);
    }
    text.push_str(piece);
}

impl PartialReply {
    /// Adds to the answer.
    pub fn text(&mut self, text: &str) {
        if !text.is_empty() {
            push_streamed(&mut self.reply.text, text);
            self.pieces.push(Piece::Text(text.to_owned()));
        }
    }

    /// Adds to the reasoning.
    pub fn reasoning(&mut self, text: &str) {
        if !text.is_empty() {
            push_streamed(&mut self.reply.reasoning, text);
            self.pieces.push(Piece::Reasoning(text.to_owned()));
        }
    }

    /// Begins the tool call that the stream numbers `index`.
    pub fn open_call(&mut self, index: &Value, call: ModelToolCall) {
        self.calls.insert(index.as_u64().unwrap_or(0), self.reply.tool_calls.len());
        if !call.arguments.is_empty() {
            self.seeded.insert(self.reply.tool_calls.len());
        }
        self.reply.tool_calls.push(call);
    }

    /// Adds to the arguments of the call that the stream numbers `index`.
    pub fn arguments(&mut self, index: &Value, piece: &str) {
        let Some(place) = self.place_of(index).filter(|_| !piece.is_empty()) else { return };
        let arguments = &mut self.reply.tool_calls[place].arguments;
        if self.seeded.remove(&place) {
            arguments.clear();
        }
        arguments.push_str(piece);
    }

    /// The token with which to ask for the rest, if the reply is paused. It then counts as cut
    /// until that rest has come.
    pub fn take_pause(&mut self) -> Option<String> {
        if !std::mem::take(&mut self.is_paused) {
            return None;
        }
        self.earlier_usage = Some(self.reply.usage);
        self.continuation.take()
    }

    /// Whether the model has written anything but thoughts.
    pub fn has_output(&self) -> bool {
        !self.reply.text.is_empty() || !self.reply.tool_calls.is_empty()
    }

    /// Whether the provider has got as far as running the model.
    pub fn has_begun(&self) -> bool {
        self.has_output()
            || self.began_thinking
            || !self.reply.reasoning.is_empty()
            || self.reply.finish.is_some()
    }

    /// The tool call that the stream numbers `index`, if it has begun.
    pub fn call(&mut self, index: &Value) -> Option<&mut ModelToolCall> {
        let place = self.place_of(index)?;
        self.reply.tool_calls.get_mut(place)
    }

    /// Where that call is among the reply's.
    pub fn place_of(&self, index: &Value) -> Option<usize> {
        self.calls.get(&index.as_u64().unwrap_or(0)).copied()
    }
}
