//! Finds the frame in a line of a runtime's stdout.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

/// The JSON objects on a line; none for plain text.
pub(crate) fn parse_frames(line: &[u8]) -> Vec<Value> {
    if let Ok(frame @ Value::Object(_)) = serde_json::from_slice(line) {
        return vec![frame];
    }
    // A frame may follow a byte-order mark, or any output that lacked its newline.
    let Some(start) = memchr::memmem::find(line, b"{\"") else { return Vec::new() };
    let text = repaired(&String::from_utf8_lossy(&line[start..]));
    let values = serde_json::Deserializer::from_str(&text).into_iter::<Value>();
    values.map_while(Result::ok).filter(Value::is_object).collect()
}

/// Mends what real JSON writers emit and strict readers refuse: JavaScript's lone surrogates, and
/// Python's `NaN` and `Infinity`.
fn repaired(text: &str) -> String {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(?:[^"\\]|\\.)*"|NaN|-?Infinity"#).expect("a valid pattern")
    });
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})|\\.")
            .expect("a valid pattern")
    });
    let mend = |token: &Captures<'_>| match token[0].starts_with('"') {
        true => ESCAPE
            .replace_all(&token[0], |escape: &Captures<'_>| {
                escape.get(1).map_or(&escape[0], |_| "\u{fffd}").to_owned()
            })
            .into_owned(),
        false => "null".to_owned(),
    };
    TOKEN.replace_all(text, mend).into_owned()
}

/// What a frame calls itself.
pub(crate) fn name_of(frame: &Value) -> Option<String> {
    let names =
        ["/params/update/sessionUpdate", "/params/event/type", "/method", "/type", "/event"];
    let name = names.into_iter().find_map(|pointer| frame.pointer(pointer)?.as_str())?;
    // Anything longer is not a name, and cutting it could leave part of a secret.
    (name.len() <= 200).then(|| name.to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::parse_frames;

    #[test]
    fn odd_frames_are_still_read() {
        for (line, expected) in [
            (&b"\xef\xbb\xbf{\"a\": 1}\r"[..], json!({"a": 1})),
            (b"50% done{\"a\": 1}", json!({"a": 1})),
            (b"{\"a\": \"caf\xe9\"}", json!({"a": "caf\u{fffd}"})),
            (
                br#"{"a": "\ud83d \ud83d\ude00 \\ud83d NaN", "b": NaN}"#,
                json!({"a": "\u{fffd} \u{1f600} \\ud83d NaN", "b": null}),
            ),
        ] {
            assert_eq!(parse_frames(line), [expected]);
        }
    }

    #[test]
    fn other_lines_are_plain_text() {
        for line in ["", "ready", "[1]", "null", "{\"cut", &"{\"a\":".repeat(100_000)] {
            assert!(parse_frames(line.as_bytes()).is_empty());
        }
    }
}
