//! The formats in which runtimes and providers talk. Nothing here does I/O.
//!
//! A [`Conversation`] and a [`Reply`] belong to no vendor. A [`Request`] is the JSON that a runtime
//! sent, with the few facts that the gateway reads from it. [`format()`] gives each vendor's
//! [`Format`](format::Format), which writes requests and replies and reads both. A [`Decoder`] feeds it a
//! response's bytes as they arrive, and builds the reply.

mod codecs;
mod conversation;
mod decode;
mod format;
mod partial;
mod reading;
mod request;
mod sse;
#[cfg(test)]
mod tests;

pub(crate) use codecs::{NAMESPACE_END, error_message, format, signature_of};
pub use conversation::{
    AnswerForm, Conversation, Image, MALFORMED_CALL, Message, Reply, Tool, ToolChoice,
    without_reasoning,
};
pub(crate) use decode::Decoder;
pub(crate) use format::{Encoder, Layout, Stream};
pub(crate) use partial::PartialReply;
pub use partial::Piece;
pub use partial::push_streamed;
pub(crate) use reading::{Reading, join};
pub(crate) use request::Author;
pub use request::{Request, texts_of};
pub(crate) use sse::Splitter;
