//! Holds streamed text back while it could be spelling a secret, one piece at a time.

use super::redact::{MARK, Redactor};
use crate::format::kinds::{Kind, Payload};
use crate::format::vocabulary::Source;

pub(crate) struct Pending {
    pub source: Source,
    pub payload: Payload,
    pub raw: Option<Vec<u8>>,
}

/// Pieces of one stream, whose joined text ends in the first part of a secret.
struct Held {
    stream: (Kind, Option<String>),
    pieces: Vec<Pending>,
}

#[derive(Default)]
pub(crate) struct DeltaGuard {
    held: Vec<Held>,
}

impl DeltaGuard {
    /// Takes an event, and returns those that are now safe to store, in order.
    pub fn admit(&mut self, mut event: Pending, redactor: &Redactor) -> Vec<Pending> {
        let kind = event.payload.kind();
        let Some(delta) = delta_of(&mut event.payload) else {
            // A tool call can come between two pieces of text; only the turn's end closes a stream.
            let ends_streams = matches!(kind, Kind::TurnFinished | Kind::TrialFinished);
            let ended = self.held.extract_if(.., |_| ends_streams);
            return ended.flat_map(|held| held.pieces).chain([event]).collect();
        };
        let stream = (kind, delta.id.clone());
        let earlier = self.held.extract_if(.., |held| held.stream == stream).next();
        let mut pieces = earlier.map(|held| held.pieces).unwrap_or_default();
        pieces.push(event);

        let joined: String = pieces.iter_mut().map(|piece| text_of(piece).as_str()).collect();
        let secrets = redactor.spans(joined.as_bytes());
        let after_secrets = secrets.last().map_or(0, |secret| secret.end);
        let mut open = redactor.partial_secret_len(&joined.as_bytes()[after_secrets..]);
        blank_out(&mut pieces, &secrets);

        let mut safe = pieces.len();
        while open > 0 {
            safe -= 1;
            open = open.saturating_sub(text_of(&mut pieces[safe]).len());
        }
        if safe < pieces.len() {
            self.held.push(Held { stream, pieces: pieces.split_off(safe) });
        }
        pieces
    }
}

/// Removes each secret from the pieces that it spans, and drops their raw frames.
fn blank_out(pieces: &mut [Pending], secrets: &[std::ops::Range<usize>]) {
    let mut start = 0;
    for piece in pieces {
        let end = start + text_of(piece).len();
        for secret in secrets.iter().rev().filter(|s| s.start < end && s.end > start) {
            let part = secret.start.max(start) - start..secret.end.min(end) - start;
            text_of(piece).replace_range(part, if secret.start >= start { MARK } else { "" });
            if let Some(raw) = &mut piece.raw {
                *raw = format!("\"{MARK}\"").into_bytes();
            }
        }
        start = end;
    }
}

fn delta_of(payload: &mut Payload) -> Option<&mut crate::payload::Delta> {
    match payload {
        Payload::MessageDelta(delta)
        | Payload::ReasoningDelta(delta)
        | Payload::ToolDelta(delta) => Some(delta),
        _ => None,
    }
}

fn text_of(piece: &mut Pending) -> &mut String {
    &mut delta_of(&mut piece.payload).expect("only deltas are held").text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::payload::Delta;

    fn stored(pieces: &[&str], redactor: &Redactor) -> Vec<Pending> {
        let mut guard = DeltaGuard::default();
        let mut events = Vec::new();
        for text in pieces {
            let payload = Payload::MessageDelta(Delta { id: None, text: text.to_string() });
            let raw = Some(text.as_bytes().to_vec());
            events.extend(guard.admit(Pending { source: Source::Runtime, payload, raw }, redactor));
        }
        events.extend(guard.held.into_iter().flat_map(|held| held.pieces));
        events
    }

    #[test]
    fn a_secret_is_gone_wherever_the_stream_is_split() {
        let redactor = Redactor::new(["s3cr3t-s3cr3x"]);
        let text = "a s3 s3cr3t-s3cr3x s3cr3t-s3cr3xs3";
        for first in 0..text.len() {
            for second in first..text.len() {
                let pieces = [&text[..first], &text[first..second], &text[second..]];
                let mut events = stored(&pieces, &redactor);
                let raw: Vec<u8> = events.iter().flat_map(|e| e.raw.clone().unwrap()).collect();
                let joined: String = events.iter_mut().map(|e| text_of(e).as_str()).collect();
                assert_eq!(joined, "a s3 [redacted] [redacted]s3", "{pieces:?}");
                assert!(!String::from_utf8(raw).unwrap().contains("cr"), "{pieces:?}");
            }
        }
    }
}
