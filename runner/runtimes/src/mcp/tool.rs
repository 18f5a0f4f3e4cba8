//! One tool of a server, and its results.

use proofmark_evidence::ToolKind;
use proofmark_evidence::payload::ToolCalled;
use proofmark_gateway::Tool;
use proofmark_spec::harness::plain_tool_name;
use serde_json::{Value, json};

use crate::catalog::{Descriptor, distinct_name, lent_name, mcp_names};

/// A tool that a server listed and the harness allows.
pub(crate) struct ServedTool {
    pub server: String,
    /// The server's own name for it.
    pub name: String,
    /// Its name for `builtin` and the bridges.
    pub lent_name: String,
    /// The names by which this trial's runtime may tell of it.
    pub reported_as: Vec<String>,
    /// As an endpoint lists it.
    pub(super) definition: Value,
}

impl ServedTool {
    /// `all` are the server's tools, among which this one gets a name of its own.
    pub(super) fn new(
        descriptor: &Descriptor,
        server: &str,
        discovered: &rmcp::model::Tool,
        all: &[rmcp::model::Tool],
    ) -> Result<Self, String> {
        let name = discovered.name.to_string();
        // Each runtime would otherwise mend the name in its own way.
        let mut shown = plain_tool_name(&name);
        let clashes =
            |other: &rmcp::model::Tool| other.name != name && plain_tool_name(&other.name) == shown;
        if shown != name && all.iter().any(clashes) {
            shown = distinct_name(&name);
        }
        let mut definition = json!(discovered);
        definition["name"] = shown.as_str().into();
        Ok(Self {
            server: server.to_owned(),
            lent_name: lent_name(server, &shown),
            reported_as: mcp_names(descriptor, server, &shown)?,
            name,
            definition,
        })
    }

    /// As `builtin` and the bridges offer it.
    pub fn for_model(&self) -> Tool {
        let mut parameters = self.definition["inputSchema"].clone();
        // Providers refuse an object's schema without this.
        if parameters["properties"].is_null() {
            parameters["properties"] = json!({});
        }
        let description = self.definition["description"].as_str().unwrap_or(&self.name).to_owned();
        Tool { name: self.lent_name.clone(), description, parameters }
    }

    /// A call as the policy sees it, which is the same on every runtime.
    pub(super) fn ruled(&self, id: &str, arguments: Value) -> ToolCalled {
        let name = format!("mcp__{}__{}", self.server, self.name);
        ToolCalled { id: id.to_owned(), name, kind: ToolKind::Mcp, arguments }
    }
}

pub(super) fn failure(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}], "isError": true})
}

/// A result for a model that is given only text.
pub(crate) fn text_of(result: &Value) -> String {
    let block_text = |block: &Value| {
        let text = [&block["text"], &block["resource"]["text"], &block["uri"]];
        let text = text.into_iter().find_map(Value::as_str).map(str::to_owned);
        text.unwrap_or_else(|| {
            format!("[content of type {}, which is not passed on]", block["type"])
        })
    };
    let mut blocks: Vec<String> =
        result["content"].as_array().into_iter().flatten().map(block_text).collect();
    let structured = &result["structuredContent"];
    // Servers are asked to repeat it as text, and some wrap a plain value in `result`.
    let repeats = |block: &String| {
        let value = serde_json::from_str(block).unwrap_or(Value::Null);
        [json!({"result": block}), json!({"result": value}), value].contains(structured)
    };
    if !structured.is_null() && !blocks.iter().any(repeats) {
        blocks.push(structured.to_string());
    }
    blocks.join("\n")
}
