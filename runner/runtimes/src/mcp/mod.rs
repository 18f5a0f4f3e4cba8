//! A harness's MCP servers. Proofmark alone connects to them, and every call is ruled on here:
//! `builtin` and the bridges borrow their tools, and other agents reach them through an endpoint.

mod connection;
mod endpoint;
mod names;
mod session;
mod settings;
mod tool;

use std::collections::HashSet;
use std::sync::Arc;

use connection::Connection;
use endpoint::Endpoint;
use futures_util::future::{join_all, try_join_all};
pub(crate) use names::{names_of, ruled_form};
use parking_lot::{Mutex, MutexGuard};
use proofmark_evidence::payload::{Stream, ToolCalled};
use proofmark_evidence::{Payload, Source};
use proofmark_spec::harness::McpServer;
use serde_json::Value;
pub(crate) use session::WithServers;
pub(crate) use settings::Settings;
pub(crate) use tool::ServedTool;

use crate::Context;
use crate::builtin::tools::{ToolOutput, shortened};

/// A trial's servers. It is empty until a session opens.
#[derive(Default)]
pub struct Servers(Mutex<State>);

#[derive(Default)]
struct State {
    connections: Vec<Connection>,
    endpoints: Vec<Endpoint>,
    /// Only those that the harness allows.
    tools: Vec<Arc<ServedTool>>,
    /// The first server that was lost.
    failure: Option<String>,
}

impl Servers {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    pub(crate) fn tools(&self) -> Vec<Arc<ServedTool>> {
        self.state().tools.clone()
    }

    /// The tool that `builtin` and the bridges offer under this name.
    pub(crate) fn lent(&self, name: &str) -> Option<Arc<ServedTool>> {
        self.state().tools.iter().find(|tool| tool.lent_name == name).cloned()
    }

    /// The name of each server, and where an outside agent reaches it.
    pub(crate) fn addresses(&self) -> Vec<(String, String)> {
        let address = |endpoint: &Endpoint| (endpoint.server.clone(), endpoint.url().to_owned());
        self.state().endpoints.iter().map(address).collect()
    }

    /// Returns once every server's process is gone.
    pub async fn stop(&self) {
        let connections = {
            let mut state = self.state();
            state.endpoints.clear();
            state.tools.clear();
            std::mem::take(&mut state.connections)
        };
        join_all(connections.into_iter().map(Connection::close)).await;
    }
}

/// Starts the harness's servers and discovers their tools, unless they are running.
async fn start(context: &Arc<Context>) -> Result<(), String> {
    if !context.mcp.state().connections.is_empty() {
        return Ok(());
    }
    let servers = &context.binding.mcp.servers;
    let connected = try_join_all(servers.iter().map(|server| connect(context, server))).await?;
    let (connections, tools): (Vec<_>, Vec<_>) = connected.into_iter().unzip();
    let tools: Vec<Arc<ServedTool>> = tools.into_iter().flatten().map(Arc::new).collect();
    let mut names = HashSet::new();
    if let Some(second) = tools.iter().find(|tool| !names.insert(&tool.lent_name)) {
        return Err(format!("two MCP tools are both named `{}`", second.lent_name));
    }
    let mut endpoints = Vec::new();
    if !context.binding.row.borrows_tools() {
        for (server, connection) in servers.iter().zip(&connections) {
            endpoints
                .push(Endpoint::attach(context, &server.name, connection.instructions()).await?);
        }
    }
    *context.mcp.state() = State { connections, endpoints, tools, failure: None };
    Ok(())
}

/// The one place where a server is started or reached. Nothing is sent to it before this.
async fn connect(
    context: &Context,
    server: &McpServer,
) -> Result<(Connection, Vec<ServedTool>), String> {
    let (name, policy) = (&server.name, context.permissions.launch_policy());
    if let Some(authorize) = &context.binding.hooks.authorize_server {
        authorize(server.clone())
            .await
            .map_err(|cause| format!("the host does not allow the MCP server `{name}`: {cause}"))?;
    }
    let (connection, discovered) = Connection::open(context, server)
        .await
        .map_err(|cause| format!("the MCP server `{name}` did not start: {cause}"))?;
    let offered: Vec<&str> = discovered.iter().map(|tool| &*tool.name).collect();
    if let Some(missing) =
        server.tools.iter().flatten().find(|tool| !offered.contains(&tool.as_str()))
    {
        let hint = proofmark_spec::nearest_hint(missing, offered);
        return Err(format!("the MCP server `{name}` has no tool `{missing}`; {hint}"));
    }
    let allowed = discovered.iter().filter(|tool| {
        server.tools.as_ref().is_none_or(|list| list.iter().any(|listed| *listed == tool.name))
            && policy.lists_mcp_tool(name, &tool.name)
    });
    let tools = allowed
        .map(|tool| ServedTool::new(&context.binding.row, name, tool, connection.peer()))
        .collect::<Result<Vec<_>, _>>()?;
    let names: Vec<&str> = tools.iter().map(|tool| tool.name.as_str()).collect();
    if names.is_empty() {
        let message = format!(
            "the harness allows no tool of the MCP server `{name}`, which has: {}",
            offered.join(", ")
        );
        context.recorder.log.warn("mcp", message).await;
    } else {
        note(context, format!("the MCP server `{name}` serves: {}", names.join(", "))).await;
    }
    Ok((connection, tools))
}

/// Rules on a call, and makes it if it is allowed. Returns an MCP result either way.
async fn call(context: &Context, tool: &ServedTool, id: &str, arguments: &Value) -> Value {
    let Some(fields) = arguments.as_object() else {
        return tool::failure("The arguments must be a JSON object.");
    };
    let decision = context.permissions.admit(&tool.ruled(id, arguments.clone())).await;
    if !decision.allowed {
        return tool::failure(&decision.refusal());
    }
    let (server, name) = (&tool.server, &tool.name);
    note(context, format!("the MCP server `{server}` was sent the call {id} to `{name}`")).await;
    tool.send(fields.clone()).await.unwrap_or_else(|cause| {
        let reason = format!("the MCP server `{server}` failed in a call to `{name}`: {cause}");
        context.mcp.state().failure.get_or_insert_with(|| reason.clone());
        tool::failure(&reason)
    })
}

/// A call by `builtin` or a bridge.
pub(crate) async fn perform(context: &Context, tool: &ServedTool, made: &ToolCalled) -> ToolOutput {
    let result = call(context, tool, &made.id, &made.arguments).await;
    let text = shortened(context, tool::text_of(&result).as_bytes(), false);
    ToolOutput { text, ok: result["isError"] != true, exit_code: None }
}

/// The runner's own word on a server, beside what the runtime says.
async fn note(context: &Context, text: String) {
    context.recorder.log.emit(Source::Runner, Payload::log(Stream::Protocol, text)).await;
}
