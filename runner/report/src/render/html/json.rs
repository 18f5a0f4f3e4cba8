//! Data for the page.

use serde::Serialize;

/// JSON in which nothing can end the element that holds it.
pub(super) fn embedded(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it serializes").replace('<', "\\u003c")
}
