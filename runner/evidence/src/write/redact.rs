//! Removes secrets from text before it is stored, hashed, cut or printed.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::{Arc, OnceLock};

use aho_corasick::{AhoCorasick, MatchKind};
use serde_json::Value;

pub(crate) const MARK: &str = "[redacted]";

/// Finds a run's secrets, as they stand or escaped for JSON, and replaces them.
#[derive(Debug, Clone, Default)]
pub struct Redactor {
    spellings: Vec<String>,
    finder: Option<AhoCorasick>,
    /// What has taken its place, and that of its clones, since a further secret was learned.
    successor: Arc<OnceLock<Self>>,
    /// Those of its secrets that an agent may have chosen.
    doubtful: Arc<OnceLock<Self>>,
}

impl Redactor {
    /// What stands in for a secret.
    pub const MARK: &str = MARK;

    /// A shorter secret would also match ordinary words, and shred the evidence.
    pub const MIN_SECRET_BYTES: usize = 6;

    /// A redactor of these secrets. Any that is too short is passed over.
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let mut spellings = BTreeSet::new();
        for secret in secrets {
            // Output is recorded by the line, so each line of a secret is one too.
            let pieces = secret.lines().map(str::trim).chain([secret]);
            for piece in pieces.filter(|piece| piece.len() >= Self::MIN_SECRET_BYTES) {
                for escaped in json_spellings(piece) {
                    // Tool arguments are JSON inside a JSON string.
                    spellings.extend(json_spellings(&escaped));
                    spellings.insert(escaped);
                }
                spellings.insert(piece.to_owned());
            }
        }
        Self::of(spellings.into_iter().collect())
    }

    fn of(spellings: Vec<String>) -> Self {
        let finder = (!spellings.is_empty()).then(|| {
            AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostLongest)
                .build(&spellings)
                .expect("environment variables fit an automaton")
        });
        Self { spellings, finder, ..Self::default() }
    }

    /// Adds a secret that comes only once the run has begun, for every clone too.
    pub fn learn(&self, secret: &str) {
        while secret.len() >= Self::MIN_SECRET_BYTES
            && !self.latest().spellings.iter().any(|it| it == secret)
        {
            let (latest, added) = (self.latest(), Self::new([secret]).spellings);
            // If another has just learned one, this goes round again.
            let _ = latest.successor.set(Self::of([&latest.spellings[..], &added].concat()));
        }
    }

    /// As [`Self::learn`], for text that an agent could have written in order to have it hidden.
    pub fn learn_doubtful(&self, secret: &str) {
        self.doubtful.get_or_init(Self::default).learn(secret);
        self.learn(secret);
    }

    /// Whether a value holds a secret that an agent may have chosen.
    pub fn finds_doubtful(&self, value: &Value) -> bool {
        self.doubtful.get().is_some_and(|doubtful| doubtful.value(&mut value.clone()))
    }

    fn latest(&self) -> &Self {
        std::iter::successors(Some(self), |it| it.successor.get()).last().unwrap_or(self)
    }

    /// Whether it has no secret to look for.
    pub fn is_empty(&self) -> bool {
        self.latest().finder.is_none()
    }

    /// Whether these bytes hold a secret.
    pub fn finds(&self, bytes: &[u8]) -> bool {
        self.latest().finder.as_ref().is_some_and(|finder| finder.is_match(bytes))
    }

    /// The text, with each secret replaced.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.bytes(text.as_bytes()) {
            Cow::Borrowed(_) => Cow::Borrowed(text),
            Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()),
        }
    }

    /// The bytes, with each secret replaced.
    pub fn bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if !self.finds(bytes) {
            return Cow::Borrowed(bytes);
        }
        let (mut clean, mut from) = (Vec::with_capacity(bytes.len()), 0);
        for secret in self.spans(bytes) {
            clean.extend_from_slice(&bytes[from..secret.start]);
            clean.extend_from_slice(MARK.as_bytes());
            from = secret.end;
        }
        clean.extend_from_slice(&bytes[from..]);
        Cow::Owned(clean)
    }

    /// The first `limit` bytes of the redacted text.
    pub fn head(&self, text: &str, limit: usize) -> String {
        let text = self.text(text);
        text[..text.floor_char_boundary(limit)].to_owned()
    }

    /// The last `limit` bytes of the redacted text.
    pub fn tail(&self, text: &str, limit: usize) -> String {
        let text = self.text(text);
        text[text.ceil_char_boundary(text.len().saturating_sub(limit))..].to_owned()
    }

    /// Shortens bytes that were cut off, so that they do not end in the first part of a secret.
    pub fn without_partial_secret<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        &bytes[..bytes.len() - self.partial_secret_len(bytes)]
    }

    /// How many bytes at the end could be the start of a secret.
    pub(crate) fn partial_secret_len(&self, bytes: &[u8]) -> usize {
        let overlap = |secret: &String| {
            let longest = (secret.len() - 1).min(bytes.len());
            (1..=longest).rev().find(|&length| bytes.ends_with(&secret.as_bytes()[..length]))
        };
        self.latest().spellings.iter().filter_map(overlap).max().unwrap_or(0)
    }

    pub(crate) fn spans(&self, bytes: &[u8]) -> Vec<std::ops::Range<usize>> {
        let found = self.latest().finder.iter().flat_map(|finder| finder.find_iter(bytes));
        found.map(|secret| secret.range()).collect()
    }

    /// Redacts every string, key and number in a value. True if any held a secret.
    pub fn value(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) if self.finds(text.as_bytes()) => {
                *text = self.text(text).into_owned();
                true
            }
            Value::Number(number) if self.finds(number.to_string().as_bytes()) => {
                *value = MARK.into();
                true
            }
            Value::Array(items) => {
                items.iter_mut().map(|item| self.value(item)).filter(|held| *held).count() > 0
            }
            Value::Object(fields) => {
                let in_keys = fields.keys().any(|key| self.finds(key.as_bytes()));
                if in_keys {
                    let entries = std::mem::take(fields).into_iter();
                    *fields = entries.map(|(key, item)| (self.text(&key).into(), item)).collect();
                }
                let in_values = fields.values_mut().map(|item| self.value(item));
                in_values.filter(|held| *held).count() > 0 || in_keys
            }
            _ => false,
        }
    }
}

/// The ways in which common JSON writers spell text inside a string.
fn json_spellings(text: &str) -> [String; 3] {
    let quoted = Value::from(text).to_string();
    let plain = quoted[1..quoted.len() - 1].to_owned();
    let mut ascii = String::new();
    for unit in plain.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => ascii.push(byte.into()),
            _ => write!(ascii, "\\u{unit:04x}").expect("writing to a string"),
        }
    }
    [plain.replace('/', "\\/"), ascii, plain]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaped_spellings_are_redacted() {
        let redactor = Redactor::new(["pa\"ss/wörd"]);
        for text in [r#"pa"ss/wörd"#, r#"pa\"ss\/wörd"#, r#"pa\"ss/w\u00f6rd"#, r#"pa\\\"ss/wörd"#]
        {
            assert_eq!(redactor.text(&format!("<{text}>")), "<[redacted]>");
        }
    }

    #[test]
    fn cutting_never_leaves_part_of_a_secret() {
        let redactor = Redactor::new(["hunter2-hunter2"]);
        assert_eq!(redactor.head("key hunter2-hunter2", 10), "key [redac");
        assert_eq!(redactor.tail("hunter2-hunter2 end", 8), "ted] end");
        assert_eq!(redactor.without_partial_secret(b"key hunter2-hun"), b"key ");
    }
}
