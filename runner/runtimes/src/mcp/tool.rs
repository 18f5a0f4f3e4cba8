//! One tool of a server, and its results.

use proofmark_evidence::ToolKind;
use proofmark_evidence::payload::ToolCalled;
use proofmark_gateway::Tool;
use proofmark_spec::harness::plain_tool_name;
use rmcp::model::CallToolRequestParams;
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::{Map, Value, json};

use super::connection::cause_of;
use crate::catalog::{Descriptor, lent_name, mcp_names};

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
    peer: Peer<RoleClient>,
}

impl ServedTool {
    pub(super) fn new(
        descriptor: &Descriptor,
        server: &str,
        discovered: &rmcp::model::Tool,
        peer: Peer<RoleClient>,
    ) -> Result<Self, String> {
        let name = discovered.name.to_string();
        let mut definition = json!(discovered);
        // Each runtime would otherwise mend the name in its own way.
        definition["name"] = plain_tool_name(&name).into();
        Ok(Self {
            server: server.to_owned(),
            lent_name: lent_name(server, &name),
            reported_as: mcp_names(descriptor, server, &name)?,
            name,
            definition,
            peer,
        })
    }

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

    /// An error is a fault of the server, and not its answer to a bad call.
    pub(super) async fn send(&self, arguments: Map<String, Value>) -> Result<Value, String> {
        let request = CallToolRequestParams::new(self.name.clone()).with_arguments(arguments);
        match self.peer.call_tool(request).await {
            Ok(result) => Ok(json!(result)),
            Err(ServiceError::McpError(refusal)) => Ok(failure(&refusal.message)),
            Err(fault) => Err(cause_of(&fault)),
        }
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
    let blocks: Vec<String> =
        result["content"].as_array().into_iter().flatten().map(block_text).collect();
    match &result["structuredContent"] {
        structured if blocks.is_empty() && !structured.is_null() => structured.to_string(),
        _ => blocks.join("\n"),
    }
}
