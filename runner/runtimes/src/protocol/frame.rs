//! Finds the frame in a line of a runtime's stdout.

use proofmark_spec::json_ext::repaired;
use serde::de::IgnoredAny;
use serde_json::{Deserializer, Value};

/// The JSON objects on a line; none for plain text. JSON that cannot be held is an error, since it
/// may tell of a tool call.
pub(crate) fn parse_frames(line: &[u8]) -> Result<Vec<Value>, String> {
    if let Ok(frame @ Value::Object(_)) = serde_json::from_slice(line) {
        return Ok(vec![frame]);
    }
    // A frame may follow a byte-order mark, or any output that lacked its newline.
    let Some(start) = memchr::memmem::find(line, b"{\"") else { return Ok(Vec::new()) };
    let text = repaired(&String::from_utf8_lossy(&line[start..]));
    let well_formed = Deserializer::from_str(&text).into_iter::<IgnoredAny>().map_while(Result::ok);
    let values = Deserializer::from_str(&text).into_iter::<Value>().take(well_formed.count());
    let frames = values.filter(|value| value.as_ref().map_or(true, Value::is_object));
    frames.collect::<Result<_, _>>().map_err(|error| {
        format!("the runtime wrote a frame of over 127 levels, or with a number too large: {error}")
    })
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
            assert_eq!(parse_frames(line), Ok(vec![expected]));
        }
    }

    #[test]
    fn other_lines_are_plain_text() {
        for line in ["", "ready", "[1]", "null", "{\"cut", &"{\"a\":".repeat(100_000)] {
            assert_eq!(parse_frames(line.as_bytes()), Ok(Vec::new()));
        }
    }

    #[test]
    fn a_frame_that_cannot_be_held_is_not_plain_text() {
        let nested = |levels| "{\"a\":".repeat(levels) + "1" + &"}".repeat(levels);
        assert_eq!(parse_frames(nested(127).as_bytes()).unwrap().len(), 1);
        let second = nested(1) + &nested(128);
        for line in [nested(128), nested(100_000), second, r#"{"a": 1e999}"#.into()] {
            assert!(parse_frames(line.as_bytes()).is_err());
        }
    }
}
