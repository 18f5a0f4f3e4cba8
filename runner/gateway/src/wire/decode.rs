//! Rebuilds a reply from a response's bytes, as they arrive.

use proofmark_spec::Wire;
use serde_json::Value;

use super::codecs::{error_message, format};
use super::conversation::Reply;
use super::partial::PartialReply;
use super::sse::Splitter;

/// Reads one response's body, in pieces of any size.
pub(crate) struct Decoder {
    pub partial: PartialReply,
    wire: Wire,
    /// `None` for a body that is one JSON document.
    events: Option<Splitter>,
    document: Vec<u8>,
}

impl Decoder {
    pub fn new(wire: Wire, streamed: bool) -> Self {
        Self {
            partial: PartialReply::default(),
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

    /// The reply, once the body has ended. It is complete only if the body held its ending.
    pub fn finish(&mut self) -> Reply {
        if let Some(mut events) = self.events.take() {
            events.finish(|data| self.event(data));
        } else if let Ok(body) = serde_json::from_slice::<Value>(&self.document) {
            self.partial.reply.error = error_message(&body);
            format(self.wire).read_whole(&body, &mut self.partial.reply);
        }
        std::mem::take(&mut self.partial.reply)
    }

    fn event(&mut self, data: &[u8]) {
        // `[DONE]` is passed over: a proxy may close a broken stream with it.
        if let Ok(event) = serde_json::from_slice::<Value>(data) {
            self.partial.reply.error = self.partial.reply.error.take().or(error_message(&event));
            format(self.wire).read_event(&event, &mut self.partial);
        }
    }
}
