//! The tools of all of a trial's servers, and the ruling before each call.

use std::sync::Arc;

use parking_lot::Mutex;
use proofmark_evidence::payload::{Stream, ToolCalled};
use proofmark_evidence::{Payload, Source, ToolKind, random_hex};
use serde_json::Value;

use super::tool::{ServedTool, failure};
use crate::trial::Context;

/// The tools that the harness allows. There are none until a session opens.
pub(crate) struct ServedTools {
    context: Arc<Context>,
    tools: Mutex<Vec<Arc<ServedTool>>>,
    /// The first server that was lost.
    failure: Mutex<Option<String>>,
}

impl ServedTools {
    pub(super) fn new(context: Arc<Context>) -> Self {
        Self { context, tools: Mutex::default(), failure: Mutex::default() }
    }

    pub(super) fn set(&self, tools: Vec<Arc<ServedTool>>) {
        *self.tools.lock() = tools;
    }

    pub fn all(&self) -> Vec<Arc<ServedTool>> {
        self.tools.lock().clone()
    }

    pub fn failure(&self) -> Option<String> {
        self.failure.lock().clone()
    }

    /// The tool that `builtin` and the bridges offer under this name.
    pub fn lent(&self, name: &str) -> Option<Arc<ServedTool>> {
        self.tools.lock().iter().find(|tool| tool.lent_name == name).cloned()
    }

    /// A call that the runtime tells of, as the policy sees it, if it is to one of these tools.
    pub fn ruled_form(&self, call: &ToolCalled) -> Option<ToolCalled> {
        let descriptor = &self.context.binding.row;
        let (name, arguments) =
            match descriptor.mcp.through.as_ref().filter(|carrier| carrier.tool == call.name) {
                Some(carrier) => {
                    (call.arguments[&carrier.name].as_str()?, &call.arguments[&carrier.arguments])
                }
                None => (call.name.as_str(), &call.arguments),
            };
        // `web_search` is the runtime's own tool, though a server `web` has a tool `search`.
        if descriptor.kind_of(name).is_some_and(|kind| kind != ToolKind::Mcp) {
            return None;
        }
        let tools = self.tools.lock();
        let tool = tools.iter().find(|tool| tool.reported_as.iter().any(|own| own == name))?;
        Some(tool.ruled(&call.id, arguments.clone()))
    }

    /// The runtime's id for a call that reached an endpoint, if it has told of it yet.
    pub(super) fn id_of(&self, tool: &ServedTool, arguments: &Value) -> String {
        let pending = self.context.recorder.pending_calls();
        let mut told = pending.iter().filter_map(|call| self.ruled_form(call));
        let same = told.find(|call| *call == tool.ruled(&call.id, arguments.clone()));
        same.map_or_else(|| format!("mcp_{}", random_hex::<6>()), |call| call.id)
    }

    /// Rules on a call, and makes it if it is allowed. Returns an MCP result either way.
    pub async fn call(&self, tool: &ServedTool, id: &str, arguments: &Value) -> Value {
        let Some(fields) = arguments.as_object() else {
            return failure("The arguments must be a JSON object.");
        };
        let decision = self.context.permissions.admit(&tool.ruled(id, arguments.clone())).await;
        if !decision.allowed {
            return failure(&decision.refusal());
        }
        let (server, name) = (&tool.server, &tool.name);
        self.note(format!("the MCP server `{server}` was sent the call {id} to `{name}`")).await;
        tool.send(fields.clone()).await.unwrap_or_else(|cause| {
            let reason = format!("the MCP server `{server}` failed in a call to `{name}`: {cause}");
            self.failure.lock().get_or_insert_with(|| reason.clone());
            failure(&reason)
        })
    }

    /// Logs the runner's own word on a server, beside what the runtime says.
    pub(super) async fn note(&self, text: String) {
        self.context.recorder.log.emit(Source::Runner, Payload::log(Stream::Protocol, text)).await;
    }
}
