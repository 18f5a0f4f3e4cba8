//! Reads a line that is laid out as the writer lays it out, in one pass that builds nothing.
//!
//! Most of the time of `verify` and of every report goes into finding where a line's short strings
//! end. Whatever is unusual is declined here, and serde then reads it or says what is wrong with
//! it. So the one rule is that what this accepts, serde reads in the same way.

use crate::format::event::{Event, Name};

const MAX_DEPTH: u32 = 64;

/// Parses a line, by skimming it where that is possible.
pub(crate) fn parse(line: &str) -> serde_json::Result<Event<'_>> {
    event(line).map_or_else(|| serde_json::from_str(line), Ok)
}

fn event(line: &str) -> Option<Event<'_>> {
    let mut line = Cursor { text: line, at: 0 };
    let event = Event {
        seq: line.field(r#"{"seq":"#, Cursor::natural)?.parse().ok()?,
        prev: line.label(r#","prev":""#)?,
        ts: line.label(r#","ts":""#)?,
        kind: line.label(r#","kind":""#)?,
        source: line.label(r#","source":""#)?,
        trial: line.label(r#","trial":""#).map(|id| Name(id.into())),
        step: line.label(r#","step":""#).map(|id| Name(id.into())),
        data: line.field(r#","data":"#, Cursor::outermost)?,
        raw: line.field(r#","raw":"#, Cursor::outermost),
    };
    (line.rest() == b"}").then_some(event)
}

/// Each method passes over what it names, or gives `None`.
struct Cursor<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    fn next(&mut self) -> Option<u8> {
        self.rest().first().copied().inspect(|_| self.at += 1)
    }

    #[inline(always)]
    fn word(&mut self, word: &str) -> Option<()> {
        self.rest().starts_with(word.as_bytes()).then(|| self.at += word.len())
    }

    /// The text of a field's value. The cursor stays where it was if there is none.
    #[inline(always)]
    fn field(&mut self, key: &str, value: fn(&mut Self) -> Option<()>) -> Option<&'a str> {
        let mut ahead = Self { ..*self };
        ahead.word(key).and_then(|()| value(&mut ahead))?;
        let start = std::mem::replace(&mut self.at, ahead.at) + key.len();
        self.text.get(start..self.at)
    }

    /// A field that is a string without escapes. `key` has its opening quote.
    #[inline(always)]
    fn label(&mut self, key: &str) -> Option<&'a str> {
        let unescaped = |cursor: &mut Self| (cursor.past_plain_text()? == b'"').then_some(());
        self.field(key, unescaped)?.strip_suffix('"')
    }

    /// Passes the next quote, backslash or control character, and returns it.
    #[inline(always)]
    fn past_plain_text(&mut self) -> Option<u8> {
        const EACH: u64 = u64::MAX / 255;
        while let Some(bytes) = self.rest().first_chunk() {
            let bytes = u64::from_le_bytes(*bytes);
            // Sets the high bit of the first byte that is below `limit`, and of none before it.
            let below = |bytes: u64, limit: u64| bytes.wrapping_sub(EACH * limit) & !bytes;
            let equal = |byte: u8| below(bytes ^ (EACH * u64::from(byte)), 1);
            let stops = (equal(b'"') | equal(b'\\') | below(bytes, 0x20)) & (EACH << 7);
            if stops != 0 {
                self.at += stops.trailing_zeros() as usize / 8;
                return self.next();
            }
            self.at += 8;
        }
        std::iter::from_fn(|| self.next()).find(|byte| matches!(byte, b'"' | b'\\' | ..0x20))
    }

    #[inline(always)]
    fn rest_of_string(&mut self) -> Option<()> {
        loop {
            match self.past_plain_text()? {
                b'"' => return Some(()),
                b'\\' => self.escape()?,
                _ => return None,
            }
        }
    }

    fn escape(&mut self) -> Option<()> {
        match self.next()? {
            b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => Some(()),
            b'u' => self.rest().get(..4)?.iter().all(u8::is_ascii_hexdigit).then(|| self.at += 4),
            _ => None,
        }
    }

    fn digits(&mut self) -> Option<()> {
        let count = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then(|| self.at += count)
    }

    fn natural(&mut self) -> Option<()> {
        self.word("0").or_else(|| self.digits())
    }

    /// Without an exponent.
    fn number(&mut self) -> Option<()> {
        self.word("-");
        self.natural()?;
        self.word(".").map_or(Some(()), |()| self.digits())
    }

    /// The value of `data` or `raw`, where it is an object.
    fn outermost(&mut self) -> Option<()> {
        self.word("{").and_then(|()| self.rest_of_object(0))
    }

    fn rest_of_object(&mut self, depth: u32) -> Option<()> {
        self.members(b'}', depth, |cursor| {
            cursor.word("\"")?;
            cursor.rest_of_string()?;
            cursor.word(":")?;
            cursor.word(" ");
            cursor.value(depth)
        })
    }

    fn rest_of_list(&mut self, depth: u32) -> Option<()> {
        self.members(b']', depth, |cursor| cursor.value(depth))
    }

    /// Python writes a space after each comma and colon.
    #[inline(always)]
    fn members(
        &mut self,
        end: u8,
        depth: u32,
        member: impl Fn(&mut Self) -> Option<()>,
    ) -> Option<()> {
        if depth > MAX_DEPTH {
            return None;
        } else if self.rest().first() == Some(&end) {
            return self.next().map(drop);
        }
        loop {
            member(self)?;
            match self.next()? {
                b',' => self.word(" "),
                other => return (other == end).then_some(()),
            };
        }
    }

    #[inline(always)]
    fn value(&mut self, depth: u32) -> Option<()> {
        match self.next()? {
            b'"' => self.rest_of_string(),
            b'{' => self.rest_of_object(depth + 1),
            b'[' => self.rest_of_list(depth + 1),
            b't' => self.word("rue"),
            b'f' => self.word("alse"),
            b'n' => self.word("ull"),
            _ => {
                self.at -= 1;
                self.number()
            }
        }
    }
}

/// Whether the line was skimmed. It is also the entry point of `fuzz/targets/lines.rs`.
#[cfg(any(test, fuzzing))]
pub fn assert_skimmed_as_parsed(line: &str) -> bool {
    let skimmed = event(line);
    skimmed
        .inspect(|event| {
            assert_eq!(serde_json::from_str(line).ok().as_ref(), Some(event), "{line}")
        })
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::assert_skimmed_as_parsed;

    const LINE: &str = r#"{"seq":10,"prev":"00ff","ts":"now","kind":"k","source":"s","trial":"café #1","step":"a","data":{"text":"a \"long\" one\n\u00e9\\","n":[0,-12.50,true,false,null,[],{}]},"raw":{"a": {"b": "c"}, "d": [1, 2]}}"#;

    #[test]
    fn no_one_edit_makes_it_accept_what_serde_reads_otherwise() {
        assert!(assert_skimmed_as_parsed(LINE));
        let others = (0..128).map(char::from).chain(['é', '\u{2028}']).map(String::from);
        let mut skimmed = 0;
        for other in others.chain([String::new()]) {
            for (at, old) in LINE.char_indices() {
                for rest in [&LINE[at..], &LINE[at + old.len_utf8()..], ""] {
                    skimmed +=
                        u32::from(assert_skimmed_as_parsed(&[&LINE[..at], &other, rest].concat()));
                }
            }
        }
        assert!(skimmed > 5000, "{skimmed}");
    }

    #[test]
    fn deep_nesting_is_declined() {
        let nested = "[".repeat(100_000) + &"]".repeat(100_000);
        assert!(!assert_skimmed_as_parsed(&LINE.replace("[]", &nested)));
    }
}
