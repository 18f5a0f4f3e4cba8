//! Reads JSON of no fixed shape, where what is absent or of another type counts as empty.

use serde_json::Value;

/// A string's text, or else nothing.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A list's items, or else none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The text of content that is a string, or a list of blocks.
pub fn block_text(content: &Value) -> String {
    content.as_str().map_or_else(
        || items(content).iter().map(|block| text(&block["text"])).collect(),
        str::to_owned,
    )
}

/// Text as it is, and anything else as JSON.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
