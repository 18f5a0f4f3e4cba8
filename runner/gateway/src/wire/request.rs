//! A request as a runtime sent it.

use axum::http::HeaderMap;
use proofmark_evidence::payload::ModelRequested;
use proofmark_spec::Wire;
use serde_json::Value;

use super::codecs::{format, model_and_method};
use super::conversation::Tool;
use super::format::Layout;

/// A request to a model.
#[derive(Debug, Clone)]
pub struct Request {
    /// The format that it is in.
    pub wire: Wire,
    /// Below the provider's base URL, with any query.
    pub path: String,
    /// Its headers, the trial's credential included.
    pub headers: HeaderMap,
    /// Its JSON, as it was sent.
    pub body: Value,
    /// The model that it names.
    pub model: String,
    /// Whether it asks for a streamed reply.
    pub stream: bool,
    /// It asks only how many tokens it would take.
    pub counts_tokens: bool,
    /// The tools that it offers the model.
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
            _ => model_and_method(path).map(|_| (Wire::Gemini, path)),
        }
    }

    pub(crate) fn new(wire: Wire, path: String, headers: HeaderMap, body: Value) -> Self {
        let bare = path.split('?').next().unwrap_or_default();
        let (model, stream) = match model_and_method(bare) {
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

    /// The tool that it obliges the model to call.
    pub fn forced_tool(&self) -> Option<&str> {
        format(self.wire).forced_tool(&self.body)
    }

    /// The tools in it through which the provider itself would reach the network.
    pub fn hosted_tools(&self) -> Vec<String> {
        format(self.wire).remove_hosted_tools(&mut self.body.clone())
    }

    /// Whether its conversation already holds a reply of the model's.
    pub fn has_earlier_reply(&self) -> bool {
        let messages = self.body[format(self.wire).layout().messages].as_array();
        messages
            .into_iter()
            .flatten()
            .any(|message| message["role"] == "assistant" || message["role"] == "model")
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
