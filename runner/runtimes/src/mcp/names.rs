//! What each runtime calls a server's tool.

use proofmark_evidence::ToolKind;
use proofmark_evidence::payload::ToolCalled;
use proofmark_spec::harness::plain_tool_name;
use proofmark_spec::json_ext::plain;
use serde_json::json;

use super::tool::lent_name;
use crate::render::Renderer;
use crate::{Context, Row};

/// The runtime's names for a tool, the likeliest first.
pub(crate) fn names_of(row: &Row, server: &str, tool: &str) -> Result<Vec<String>, String> {
    if row.borrows_tools() {
        return Ok(vec![lent_name(server, tool)]);
    }
    let renderer = Renderer::new(&json!({"server": server, "tool": plain_tool_name(tool)}));
    row.mcp
        .names
        .iter()
        .map(|template| renderer.render(template).map(|name| plain(&name)))
        .collect()
}

/// A call that the runtime tells of, as the policy sees it, if it is to one of the harness's servers.
pub(crate) fn ruled_form(context: &Context, call: &ToolCalled) -> Option<ToolCalled> {
    let row = &context.binding.row;
    let (name, arguments) =
        match row.mcp.through.as_ref().filter(|carrier| carrier.tool == call.name) {
            Some(carrier) => {
                (call.arguments[&carrier.name].as_str()?, &call.arguments[&carrier.arguments])
            }
            None => (call.name.as_str(), &call.arguments),
        };
    // `web_search` is the runtime's own tool, though a server `web` has a tool `search`.
    if row.kind_of(name).is_some_and(|kind| kind != ToolKind::Mcp) {
        return None;
    }
    let state = context.mcp.state();
    let tool = state.tools.iter().find(|tool| tool.reported_as.iter().any(|own| own == name))?;
    Some(tool.ruled(&call.id, arguments.clone()))
}
