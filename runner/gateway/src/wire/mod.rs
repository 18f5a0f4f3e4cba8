//! What the four formats have in common. Each knows how to read a request, write one, write a
//! reply and read one.

mod anthropic;
mod chat;
mod decode;
mod gemini;
mod responses;
#[cfg(test)]
mod tests;

use axum::http::HeaderMap;
pub(crate) use decode::Decoder;
pub use decode::Piece;
use proofmark_evidence::payload::{ModelRequested, ModelToolCall};
use proofmark_spec::Wire;
use proofmark_spec::json_ext::{block_text, items, text};
use serde_json::{Value, json};

use crate::{Conversation, Reply, Tool};

/// The keys under which a request holds its large parts.
pub(crate) struct Layout {
    pub system: &'static str,
    pub messages: &'static str,
}

pub(crate) trait Format: Sync {
    fn layout(&self) -> Layout;
    fn offered_tools(&self, body: &Value) -> Vec<Tool>;
    /// The tool that the request obliges the model to call.
    fn forced_tool<'a>(&self, body: &'a Value) -> Option<&'a str>;
    /// The schema that the request wants the answer to fit.
    fn answer_schema<'a>(&self, body: &'a Value) -> Option<&'a Value>;
    /// Removes the tools through which the provider itself would reach the network.
    fn remove_hosted_tools(&self, body: &mut Value) -> Vec<String>;
    /// The path, below the provider's base URL, and the body of a streamed request.
    fn request(&self, conversation: &Conversation) -> (String, Value);
    /// `id` sets the reply's ids apart from every other's.
    fn whole(&self, reply: &Reply, id: &str) -> Value;
    fn stream(&self, reply: &Reply, id: &str, request: &Value) -> Stream;
    fn error(&self, status: u16, message: &str) -> Value;
    fn read_whole(&self, body: &Value, reply: &mut Reply);
    fn read_event(&self, event: &Value, decoder: &mut Decoder);
}

/// A reply's events, parted where a fault would cut it.
#[derive(Default)]
pub(crate) struct Stream {
    pub content: Vec<String>,
    pub ending: Vec<String>,
}

pub(crate) fn format(wire: Wire) -> &'static dyn Format {
    match wire {
        Wire::Anthropic => &anthropic::Anthropic,
        Wire::Responses => &responses::Responses,
        Wire::Chat => &chat::Chat,
        Wire::Gemini => &gemini::Gemini,
    }
}

/// A request to a model.
#[derive(Debug, Clone)]
pub struct Request {
    pub wire: Wire,
    /// Below the provider's base URL, with any query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
    pub model: String,
    pub stream: bool,
    /// It asks only how many tokens it would take.
    pub counts_tokens: bool,
    pub tools: Vec<Tool>,
}

impl Request {
    /// The format that a path belongs to, and the path below that format's base URL.
    pub(crate) fn recognize(path: &str) -> Option<(Wire, &str)> {
        let bare = path.strip_prefix("/v1").filter(|rest| rest.starts_with('/')).unwrap_or(path);
        match bare {
            "/chat/completions" => Some((Wire::Chat, bare)),
            "/responses" | "/responses/input_tokens" => Some((Wire::Responses, bare)),
            "/messages" => Some((Wire::Anthropic, "/v1/messages")),
            "/messages/count_tokens" => Some((Wire::Anthropic, "/v1/messages/count_tokens")),
            _ => gemini::model_and_method(path).map(|_| (Wire::Gemini, path)),
        }
    }

    pub(crate) fn new(wire: Wire, path: String, headers: HeaderMap, body: Value) -> Self {
        let bare = path.split('?').next().unwrap_or_default();
        let (model, stream) = match gemini::model_and_method(bare) {
            Some((model, method)) => (model, method == "streamGenerateContent"),
            None => (body["model"].as_str().unwrap_or_default(), body["stream"] == true),
        };
        Self {
            model: model.to_owned(),
            stream,
            counts_tokens: ["count_tokens", "input_tokens", ":countTokens"]
                .iter()
                .any(|end| bare.ends_with(end)),
            tools: format(wire).offered_tools(&body),
            wire,
            path,
            headers,
            body,
        }
    }

    /// A request as the evidence holds it, with its whole conversation.
    pub fn stored(event: &ModelRequested, messages: Value) -> Option<Self> {
        let wire = Wire::try_from(event.wire.clone()).ok()?;
        let (layout, mut body) = (format(wire).layout(), event.settings.as_object()?.clone());
        let parts = [
            ("tools", event.tool_definitions.clone()),
            (layout.system, event.system.clone()),
            (layout.messages, messages),
        ];
        body.extend(parts.map(|(key, part)| (key.to_owned(), part)));
        Some(Self::new(wire, event.path.clone(), HeaderMap::new(), body.into()))
    }

    pub fn forced_tool(&self) -> Option<&str> {
        format(self.wire).forced_tool(&self.body)
    }

    /// The tools in it through which the provider itself would reach the network.
    pub fn hosted_tools(&self) -> Vec<String> {
        format(self.wire).remove_hosted_tools(&mut self.body.clone())
    }

    pub fn has_earlier_reply(&self) -> bool {
        let messages = items(&self.body[format(self.wire).layout().messages]);
        messages.iter().any(|message| message["role"] == "assistant" || message["role"] == "model")
    }

    /// The text of its system prompt and messages.
    pub fn texts(&self) -> Vec<&str> {
        let Layout { system, messages } = format(self.wire).layout();
        [system, messages].into_iter().flat_map(|key| texts_of(&self.body[key])).collect()
    }
}

/// Every string in a value.
pub fn texts_of(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(texts_of).collect(),
        Value::Object(fields) => fields.values().flat_map(texts_of).collect(),
        _ => Vec::new(),
    }
}

/// A tool that keeps its schema under `schema_key`. A hosted tool has a type and no name.
fn tool(definition: &Value, schema_key: &str) -> Tool {
    Tool {
        name: definition["name"].as_str().unwrap_or(text(&definition["type"])).to_owned(),
        description: String::new(),
        parameters: definition[schema_key].clone(),
    }
}

fn call(id: &Value, name: &Value, arguments: String) -> ModelToolCall {
    ModelToolCall { id: text(id).into(), name: text(name).into(), arguments, freeform: false }
}

/// For the formats that carry arguments as an object, where malformed text has no place.
fn argument_object(call: &ModelToolCall) -> Value {
    serde_json::from_str(&call.arguments).ok().filter(Value::is_object).unwrap_or_else(|| json!({}))
}

/// Removes the tools whose type begins with one of `prefixes`, and returns their types.
fn remove_typed_tools(body: &mut Value, prefixes: &[&str]) -> Vec<String> {
    let Some(tools) = body.get_mut("tools").and_then(Value::as_array_mut) else {
        return Vec::new();
    };
    let hosted =
        |tool: &mut Value| prefixes.iter().any(|prefix| text(&tool["type"]).starts_with(prefix));
    let removed: Vec<String> =
        tools.extract_if(.., hosted).map(|tool| text(&tool["type"]).into()).collect();
    if tools.is_empty() && !removed.is_empty() {
        remove_key(body, "tools");
        remove_key(body, "tool_choice");
    }
    removed
}

fn remove_key(body: &mut Value, key: &str) -> Option<String> {
    body.as_object_mut()?.shift_remove(key).map(|_| key.to_owned())
}

/// Drops the null and empty-list fields of a request, which some providers refuse.
fn compact(mut body: Value) -> Value {
    if let Some(fields) = body.as_object_mut() {
        fields.retain(|_, value| {
            !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty())
        });
    }
    body
}

/// Moves the conversation into a request. `json!` would copy it, once more for every turn.
fn with_messages(mut body: Value, layout: Layout, messages: Vec<Value>) -> Value {
    body[layout.messages] = messages.into();
    compact(body)
}

/// Text in a few pieces, so that a runtime's streaming is exercised.
fn pieces(text: &str) -> Vec<&str> {
    let (first, second) =
        (text.floor_char_boundary(text.len() / 3), text.floor_char_boundary(2 * text.len() / 3));
    [&text[..first], &text[first..second], &text[second..]]
        .into_iter()
        .filter(|piece| !piece.is_empty())
        .collect()
}

fn data_event(data: &Value) -> String {
    format!("data: {data}\n\n")
}

fn named_event(data: &Value) -> String {
    format!("event: {}\ndata: {data}\n\n", text(&data["type"]))
}

/// The message of an error object, as any of the providers shapes it.
pub(crate) fn error_message(body: &Value) -> Option<String> {
    let error = body.get("error").filter(|error| !error.is_null())?;
    Some(
        error["message"]
            .as_str()
            .or(error.as_str())
            .map_or_else(|| error.to_string(), str::to_owned),
    )
}
