//! Rebuilds a reply from a response's bytes, as they arrive.

use proofmark_evidence::payload::Finish;
use proofmark_spec::Wire;
use proofmark_spec::json_ext::repaired;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::codecs::{error_message, format};
use super::conversation::Reply;
use super::partial::PartialReply;
use super::sse::Splitter;

/// Reads one response's body, in pieces of any size.
pub(crate) struct Decoder {
    pub partial: PartialReply,
    /// The provider's own finish reasons for a reply that is whole.
    pub finish_reasons: Vec<String>,
    /// The event that made the reply fail.
    pub error_event: Value,
    /// The stream has said `[DONE]`.
    is_done: bool,
    wire: Wire,
    /// `None` for a body that is one JSON document.
    events: Option<Splitter>,
    document: Vec<u8>,
}

impl Decoder {
    pub fn new(wire: Wire, streamed: bool) -> Self {
        Self {
            partial: PartialReply::default(),
            finish_reasons: Vec::new(),
            error_event: Value::Null,
            is_done: false,
            wire,
            events: streamed.then(Splitter::default),
            document: Vec::new(),
        }
    }

    /// Reads the body's next bytes.
    pub fn feed(&mut self, bytes: &[u8]) {
        let Some(mut events) = self.events.take() else {
            return self.document.extend_from_slice(bytes);
        };
        events.feed(bytes, |data| self.event(data));
        self.events = Some(events);
    }

    /// Whether the reply is whole, and no count of its tokens is still to come.
    pub fn is_over(&self) -> bool {
        self.partial.reply.is_complete()
            && (self.is_done || matches!(self.wire, Wire::Anthropic | Wire::Responses))
    }

    /// Reads what is left, once a body has ended.
    pub fn end_body(&mut self) {
        if let Some(mut events) = self.events.take() {
            // Half an event at the very end is a cut, which the missing ending shows.
            events.finish(|data| parse(data).into_iter().for_each(|event| self.read(&event)));
            self.events = Some(events);
            return;
        }
        let document = std::mem::take(&mut self.document);
        if let Some(body) = parse(&document) {
            self.partial.reply.error = error_message(&body);
            format(self.wire).read_whole(&body, &mut self.partial.reply);
            self.weigh_ending();
        } else if serde_json::from_slice::<IgnoredAny>(&document).is_ok() {
            let cause = "the reply's JSON has over 127 levels, or a number too large";
            self.partial.reply.error = Some(cause.into());
        }
    }

    /// The reply, once the body has ended. It is complete only if the body held its ending.
    pub fn finish(&mut self) -> Reply {
        self.end_body();
        if self.partial.is_paused {
            self.partial.reply.finish = Some(Finish::Length);
        }
        std::mem::take(&mut self.partial.reply)
    }

    fn event(&mut self, data: &[u8]) {
        match parse(data) {
            Some(event) => self.read(&event),
            // `[DONE]` is no ending: a proxy may close a broken stream with it.
            None if data.is_empty() || data.starts_with(b"[DONE]") => {
                self.is_done |= !data.is_empty()
            }
            None => {
                let error = &mut self.partial.reply.error;
                error.get_or_insert_with(|| "an event of the reply's stream is not JSON".into());
            }
        }
    }

    fn read(&mut self, event: &Value) {
        let had_failed = self.partial.reply.error.is_some();
        self.partial.reply.error = self.partial.reply.error.take().or(error_message(event));
        format(self.wire).read_event(event, &mut self.partial);
        if !had_failed && self.partial.reply.error.is_some() {
            self.error_event = event.get("response").unwrap_or(event).clone();
        }
        self.weigh_ending();
    }

    fn weigh_ending(&mut self) {
        let reply = &mut self.partial.reply;
        let Some(word) = reply.unknown_ending.take() else { return };
        if self.finish_reasons.iter().any(|declared| declared.eq_ignore_ascii_case(&word)) {
            reply.finish = Some(reply.natural_finish());
        } else {
            reply.error.get_or_insert(format!(
                "the reply's finish reason is `{word}`; if that means a whole reply, add it to the provider's `finish_reasons`"
            ));
        }
    }
}

fn parse(bytes: &[u8]) -> Option<Value> {
    let mended = || serde_json::from_str(&repaired(&String::from_utf8_lossy(bytes))).ok();
    serde_json::from_slice(bytes).ok().or_else(mended)
}
