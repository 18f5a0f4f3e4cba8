//! A conversation and a reply, in no provider's format.

use proofmark_evidence::Usage;
use proofmark_evidence::payload::{Finish, ModelToolCall};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Clone, Default)]
pub struct Conversation {
    pub model: String,
    pub system: Option<String>,
    pub tools: Vec<Tool>,
    pub temperature: Option<f64>,
    /// An effort, such as `low` or `high`.
    pub reasoning: Option<String>,
    pub messages: Vec<Message>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// The JSON Schema of its arguments; null for a tool that takes free text, or a hosted one.
    pub parameters: Value,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Message {
    User { text: String, images: Vec<Image> },
    Assistant(Reply),
    ToolResult { id: String, name: String, output: String, is_error: bool },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Image {
    pub media_type: String,
    pub base64: String,
}

impl Image {
    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub model: Option<String>,
    pub text: String,
    pub reasoning: String,
    pub tool_calls: Vec<ModelToolCall>,
    /// Set only by the format's own sign that the reply is whole.
    pub finish: Option<Finish>,
    pub usage: Usage,
    /// An error that arrived inside a successful response.
    pub error: Option<String>,
    /// Signed reasoning, which the provider demands back with the next request.
    pub signed: Vec<Value>,
}

impl Reply {
    pub fn is_complete(&self) -> bool {
        self.finish.is_some() && self.error.is_none()
    }

    /// How an untroubled reply ends.
    pub(crate) fn natural_finish(&self) -> Finish {
        if self.tool_calls.is_empty() { Finish::Stop } else { Finish::ToolCalls }
    }
}
