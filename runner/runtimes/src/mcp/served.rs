//! The tools of all of a trial's servers, and the ruling before each call.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use proofmark_evidence::payload::{Stream, ToolCalled};
use proofmark_evidence::{Payload, Source, ToolKind, random_hex};
use proofmark_spec::harness::McpServer;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::connection::Connection;
use super::outage::Outage;
use super::relisting::Relisting;
use super::tool::{ServedTool, failure};
use crate::trial::Context;

/// A server that is connected.
pub(super) struct Server {
    pub settings: McpServer,
    pub connection: Connection,
    /// Only those that the harness allows.
    pub tools: Mutex<Vec<Arc<ServedTool>>>,
}

impl Server {
    /// Keeps those of the server's tools that the harness allows.
    pub fn set_tools(&self, context: &Context, listed: &[rmcp::model::Tool]) -> Result<(), String> {
        let McpServer { name, tools: wanted, .. } = &self.settings;
        let allowed = listed.iter().filter(|tool| {
            wanted.as_ref().is_none_or(|list| list.iter().any(|own| *own == tool.name))
                && context.permissions.launch_policy().lists_mcp_tool(name, &tool.name)
        });
        let served =
            allowed.map(|tool| ServedTool::new(&context.binding.descriptor, name, tool, listed));
        *self.tools.lock() = served.map(|tool| tool.map(Arc::new)).collect::<Result<_, _>>()?;
        Ok(())
    }

    /// Its allowed tools, as an endpoint lists them.
    pub fn definitions(&self) -> Vec<Value> {
        self.tools.lock().iter().map(|tool| tool.definition.clone()).collect()
    }

    /// The names of its allowed tools, as a list for a message.
    pub fn tool_names(&self) -> String {
        self.tools.lock().iter().map(|tool| tool.name.as_str()).collect::<Vec<_>>().join(", ")
    }
}

/// The tools that the harness allows. There are none until a session opens.
pub(crate) struct ServedTools {
    context: Arc<Context>,
    pub(super) servers: Mutex<Vec<Arc<Server>>>,
    /// Each call that has been sent and not answered, by its id, with its server and its tool.
    unanswered: Mutex<BTreeMap<String, (String, String)>>,
    /// Of the first server that broke.
    outage: Outage,
    relisting: Relisting,
    /// A call is given up just before the trial's time ends, so that the agent is not blamed for it.
    deadline: Instant,
    /// A call that has had less time than this is not what used up the trial's.
    least_wait: Duration,
}

impl ServedTools {
    pub(super) fn new(context: Arc<Context>, time_left: Duration) -> Self {
        let least_wait = time_left / 10;
        let deadline = Instant::now() + (time_left - least_wait.min(Duration::from_secs(1)));
        Self {
            context,
            servers: Mutex::default(),
            unanswered: Mutex::default(),
            outage: Outage::default(),
            relisting: Relisting::default(),
            deadline,
            least_wait,
        }
    }

    pub fn all(&self) -> Vec<Arc<ServedTool>> {
        self.servers.lock().iter().flat_map(|server| server.tools.lock().clone()).collect()
    }

    /// Resolves, with the reason, once a server has broken.
    pub async fn broken(&self) -> String {
        self.outage.wait().await
    }

    /// Closes a turn's calls. A runtime with a limit of its own goes on without an answer, so in a
    /// turn that was not cut short, a call that has none means that its server broke.
    pub fn end_turn(&self, is_complete: bool) {
        let left = std::mem::take(&mut *self.unanswered.lock());
        if let Some((server, tool)) = left.values().next().filter(|_| is_complete) {
            self.note_broken(server, tool, "it had not answered when the agent gave up");
        }
    }

    /// A server's tools, for an agent that has asked for them.
    pub(super) fn list(&self, server: &Server) -> Vec<Value> {
        self.relisting.fetched(&self.context, &server.settings.name);
        server.definitions()
    }

    /// Why the turn cannot be judged, if the agent went on with tools that a call had changed.
    pub fn take_missed_change(&self) -> Option<String> {
        self.relisting.take_missed(&self.context)
    }

    /// The same for a turn that was cut short, so that the agent is not blamed for the time it took.
    pub fn note_missed_change(&self) {
        if let Some(reason) = self.take_missed_change() {
            self.context.recorder.note_fault(reason);
        }
    }

    fn note_broken(&self, server: &str, tool: &str, cause: &str) -> String {
        let reason = format!("the MCP server `{server}` failed in a call to `{tool}`: {cause}");
        self.context.recorder.note_fault(reason.clone());
        self.outage.begin(reason.clone());
        reason
    }

    /// What the servers want a model to be told, each under its name.
    pub fn instructions(&self) -> Vec<String> {
        let told = |server: &Arc<Server>| {
            let text =
                server.connection.instructions().filter(|_| !server.tools.lock().is_empty())?;
            Some(format!("Instructions of the MCP server `{}`:\n{text}", server.settings.name))
        };
        self.servers.lock().iter().filter_map(told).collect()
    }

    /// The tool that `builtin` and the bridges offer under this name.
    pub fn lent(&self, name: &str) -> Option<Arc<ServedTool>> {
        self.all().into_iter().find(|tool| tool.lent_name == name)
    }

    /// A call that the runtime tells of, as the policy sees it, if it is to one of these tools.
    pub fn ruled_form(&self, call: &ToolCalled) -> Option<ToolCalled> {
        let descriptor = &self.context.binding.descriptor;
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
        let tools = self.all();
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
        let (owner, name) = (&tool.server, &tool.name);
        let found =
            self.servers.lock().iter().find(|server| server.settings.name == *owner).cloned();
        let Some(server) = found else { return failure("The server has been stopped.") };
        self.note(format!("the MCP server `{owner}` was sent the call {id} to `{name}`")).await;
        let calling = async {
            self.unanswered.lock().insert(id.to_owned(), (owner.clone(), name.clone()));
            let result = server.connection.call(name, fields.clone()).await?;
            self.unanswered.lock().remove(id);
            self.refresh(&server, name).await?;
            Ok(result)
        };
        let limit = self.deadline.saturating_duration_since(Instant::now()).max(self.least_wait);
        let silent = |_| Err(format!("it had not answered after {limit:.1?}"));
        let answered: Result<Value, String> = timeout(limit, calling).await.unwrap_or_else(silent);
        answered.unwrap_or_else(|cause| failure(&self.note_broken(owner, name, &cause)))
    }

    /// Takes in the tools that a call to `tool` may have added, changed or removed.
    async fn refresh(&self, server: &Server, tool: &str) -> Result<(), String> {
        if !server.connection.may_have_other_tools() {
            return Ok(());
        }
        let before = server.definitions();
        server.set_tools(&self.context, &server.connection.list_tools().await?)?;
        let (name, now) = (&server.settings.name, server.definitions());
        if now.len() != before.len() || now.iter().any(|tool| !before.contains(tool)) {
            // `builtin` reads the list anew for each request.
            if !self.context.binding.is_in_process() {
                self.relisting.changed(&self.context, name, tool);
            }
            self.note(format!("the MCP server `{name}` now serves: {}", server.tool_names())).await;
        }
        Ok(())
    }

    /// Logs the runner's own word on a server, beside what the runtime says.
    pub(super) async fn note(&self, text: String) {
        self.context.recorder.log.emit(Source::Runner, Payload::log(Stream::Protocol, text)).await;
    }
}
