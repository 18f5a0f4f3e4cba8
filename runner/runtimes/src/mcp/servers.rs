//! Starts and stops a trial's servers.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::{join_all, try_join_all};
use parking_lot::Mutex;
use proofmark_gateway::Gateway;
use proofmark_spec::harness::McpServer;
use tokio_util::sync::CancellationToken;

use super::connection::Connection;
use super::endpoint::Endpoint;
use super::served::ServedTools;
use super::tool::ServedTool;
use crate::trial::Context;

/// A trial's servers. None runs until a session opens.
pub(crate) struct Servers {
    context: Arc<Context>,
    pub tools: Arc<ServedTools>,
    connections: Mutex<Vec<Connection>>,
    endpoints: Mutex<Vec<Endpoint>>,
}

impl Servers {
    pub fn new(context: Arc<Context>) -> Self {
        let tools = Arc::new(ServedTools::new(context.clone()));
        Self { context, tools, connections: Mutex::default(), endpoints: Mutex::default() }
    }

    /// The name of each server, and where an outside agent reaches it.
    pub fn addresses(&self) -> Vec<(String, String)> {
        let address = |endpoint: &Endpoint| (endpoint.server.clone(), endpoint.url().to_owned());
        self.endpoints.lock().iter().map(address).collect()
    }

    /// Each server that has an endpoint, and the sign that the agent has asked for its tools.
    pub fn listings(&self) -> Vec<(String, CancellationToken)> {
        let listing = |endpoint: &Endpoint| (endpoint.server.clone(), endpoint.listed.clone());
        self.endpoints.lock().iter().map(listing).collect()
    }

    /// Starts the harness's servers and discovers their tools, unless they are running.
    pub async fn start(&self, gateway: &Arc<Gateway>) -> Result<(), String> {
        if !self.connections.lock().is_empty() {
            return Ok(());
        }
        let servers = &self.context.binding.mcp.servers;
        let connected = try_join_all(servers.iter().map(|server| self.connect(server))).await?;
        let (connections, tools): (Vec<_>, Vec<_>) = connected.into_iter().unzip();
        let tools: Vec<Arc<ServedTool>> = tools.into_iter().flatten().map(Arc::new).collect();
        let mut names = HashSet::new();
        if let Some(second) = tools.iter().find(|tool| !names.insert(&tool.lent_name)) {
            return Err(format!("two MCP tools are both named `{}`", second.lent_name));
        }
        let mut endpoints = Vec::new();
        if !self.context.binding.lends_tools() {
            for (server, connection) in servers.iter().zip(&connections) {
                let instructions = connection.instructions();
                endpoints.push(
                    Endpoint::attach(gateway, &self.tools, &server.name, instructions).await?,
                );
            }
        }
        self.tools.set(tools);
        *self.connections.lock() = connections;
        *self.endpoints.lock() = endpoints;
        Ok(())
    }

    /// Returns once every server's process is gone.
    pub async fn stop(&self) {
        self.endpoints.lock().clear();
        self.tools.set(Vec::new());
        let connections = std::mem::take(&mut *self.connections.lock());
        join_all(connections.into_iter().map(Connection::close)).await;
    }

    /// The one place where a server is started or reached. Nothing is sent to it before this.
    async fn connect(&self, server: &McpServer) -> Result<(Connection, Vec<ServedTool>), String> {
        let context = &self.context;
        let (name, policy) = (&server.name, context.permissions.launch_policy());
        if let Some(authorize) = &context.binding.hooks.authorize_server {
            authorize(server.clone()).await.map_err(|cause| {
                format!("the host does not allow the MCP server `{name}`: {cause}")
            })?;
        }
        let (connection, discovered) =
            Connection::open(&context.sandbox, &context.recorder, server)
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
            self.tools.note(format!("the MCP server `{name}` serves: {}", names.join(", "))).await;
        }
        Ok((connection, tools))
    }
}
