//! What each wire format must be able to do.

use serde_json::Value;

use super::conversation::{Conversation, Reply, Tool};
use super::partial::PartialReply;

/// The keys under which a request holds its large parts.
pub(crate) struct Layout {
    pub system: &'static str,
    pub messages: &'static str,
}

/// One vendor's API, in both directions.
pub(crate) trait Format: Sync {
    /// Where a request keeps its system prompt and its messages.
    fn layout(&self) -> Layout;
    /// The tools in a request.
    fn offered_tools(&self, body: &Value) -> Vec<Tool>;
    /// The tool that the request obliges the model to call.
    fn forced_tool<'a>(&self, body: &'a Value) -> Option<&'a str>;
    /// The schema that the request wants the answer to fit.
    fn answer_schema<'a>(&self, body: &'a Value) -> Option<&'a Value>;
    /// Removes the tools through which the provider itself would reach the network.
    fn remove_hosted_tools(&self, body: &mut Value) -> Vec<String>;
    /// The path, below the provider's base URL, and the body of a streamed request.
    fn request(&self, conversation: &Conversation) -> (String, Value);
    /// A reply as one JSON document. `id` sets the reply's ids apart from every other's.
    fn whole(&self, reply: &Reply, id: &str) -> Value;
    /// A reply as server-sent events, in answer to `request`.
    fn stream(&self, reply: &Reply, id: &str, request: &Value) -> Stream;
    /// The body of an error response.
    fn error(&self, status: u16, message: &str) -> Value;
    /// Reads a response that is one JSON document.
    fn read_whole(&self, body: &Value, reply: &mut Reply);
    /// Reads one event of a streamed response.
    fn read_event(&self, event: &Value, partial: &mut PartialReply);
}

/// A reply's events, parted where a fault would cut it.
#[derive(Default)]
pub(crate) struct Stream {
    pub content: Vec<String>,
    pub ending: Vec<String>,
}
