//! One [`Format`] for each vendor's API. A new format is a file here, and an arm in [`format()`].

mod anthropic;
mod chat;
mod gemini;
mod responses;
mod shared;

pub(super) use gemini::model_and_method;
use proofmark_spec::Wire;
pub(crate) use shared::error_message;

use super::format::Format;

/// The codec of a wire format.
pub(crate) fn format(wire: Wire) -> &'static dyn Format {
    match wire {
        Wire::Anthropic => &anthropic::Anthropic,
        Wire::Responses => &responses::Responses,
        Wire::Chat => &chat::Chat,
        Wire::Gemini => &gemini::Gemini,
    }
}
