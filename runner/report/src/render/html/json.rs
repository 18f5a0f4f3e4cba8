//! Data for the page.

use serde::Serialize;

use crate::render::text::{clip, visible, without_colours};

const GAP: &str = "\n… cut …\n";

/// JSON in which nothing can end the element that holds it.
pub(super) fn embedded(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it serializes").replace('<', "\\u003c")
}

/// The text without colour codes, and with other control characters spelled out.
pub(super) fn plain(text: &str) -> String {
    visible(&without_colours(text))
}

/// The start of a text, made plain.
pub(super) fn short(text: &str, limit: usize) -> String {
    clip(&plain(text), limit).into_owned()
}

/// Cuts the middle from a long text, since a command's verdict comes last. Returns whether it did.
/// The mark has no count, because a text may be cut again.
pub(super) fn keep_ends(text: &mut String, limit: usize) -> bool {
    let is_long = text.len() > limit + GAP.len();
    if is_long {
        let head = &text[..text.floor_char_boundary(limit / 2)];
        let tail = &text[text.ceil_char_boundary(text.len() - limit / 2)..];
        *text = [head, GAP, tail].concat();
    }
    is_long
}
