//! What an outside agent takes for the server: only the allowed tools, and a ruling before each call.

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, BoxStream, StreamExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::served::{ServedTools, Server};
use super::tool::failure;

const VERSIONS: [&str; 3] = ["2025-11-25", "2025-06-18", "2025-03-26"];
const METHOD_NOT_FOUND: i32 = -32601;

/// How long a result waits for the agent to fetch the tools that its call has changed.
const RELIST_PATIENCE: Duration = Duration::from_secs(5);
/// And then for it to take them in, of which it gives no sign.
const RELIST_SETTLE: Duration = Duration::from_millis(500);

/// Answers an agent's messages to one server, whichever way they come.
pub(super) struct Handler {
    tools: Arc<ServedTools>,
    server: Arc<Server>,
    /// Set once the agent has asked for the tools.
    pub listed: CancellationToken,
    /// The tools that the agent knows of, or has been told to fetch.
    known: Mutex<Vec<Value>>,
    /// Changes each time that it asks for them.
    listings: watch::Sender<()>,
}

/// The response to a request.
pub(super) struct Answer {
    pub response: Value,
    /// Set if the request changed the server's tools.
    relisted: Option<watch::Receiver<()>>,
}

impl Answer {
    pub fn has_notice(&self) -> bool {
        self.relisted.is_some()
    }

    /// The response, after any notice. The agent is given time to act on that, so that its next
    /// model request has the new tools.
    pub fn messages(self) -> BoxStream<'static, Value> {
        let notice = json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"});
        let notices = stream::iter(self.has_notice().then_some(notice));
        let response = stream::once(async move {
            if let Some(mut relisted) = self.relisted {
                let _ = tokio::time::timeout(RELIST_PATIENCE, relisted.changed()).await;
                tokio::time::sleep(RELIST_SETTLE).await;
            }
            self.response
        });
        notices.chain(response).boxed()
    }
}

impl Handler {
    pub fn new(tools: Arc<ServedTools>, server: Arc<Server>) -> Arc<Self> {
        let (listed, listings) = (CancellationToken::new(), watch::Sender::new(()));
        Arc::new(Self { tools, server, listed, known: Mutex::default(), listings })
    }

    pub fn name(&self) -> &str {
        &self.server.settings.name
    }

    /// `None` for a message that is no request.
    pub async fn answer(&self, message: &Value) -> Option<Answer> {
        let (id, params, mut relisted) = (message.get("id")?, &message["params"], None);
        let result = match message["method"].as_str()? {
            "initialize" => self.greeting(&params["protocolVersion"]),
            "ping" => json!({}),
            "tools/list" => {
                let tools = self.tools.list(&self.server);
                self.known.lock().clone_from(&tools);
                self.listed.cancel();
                self.listings.send_replace(());
                json!({"tools": tools})
            }
            "tools/call" => {
                let (result, tools) = (self.call(params).await, self.server.definitions());
                if std::mem::replace(&mut *self.known.lock(), tools.clone()) != tools {
                    relisted = Some(self.listings.subscribe());
                }
                result
            }
            _ => {
                let error = json!({"code": METHOD_NOT_FOUND, "message": "Method not found"});
                let response = json!({"jsonrpc": "2.0", "id": id, "error": error});
                return Some(Answer { response, relisted });
            }
        };
        Some(Answer { response: json!({"jsonrpc": "2.0", "id": id, "result": result}), relisted })
    }

    async fn call(&self, params: &Value) -> Value {
        let tools = self.server.tools.lock().clone();
        let Some(tool) = tools.iter().find(|tool| tool.definition["name"] == params["name"]) else {
            return failure(&format!("There is no tool {}.", params["name"]));
        };
        let arguments = &params["arguments"];
        let arguments = if arguments.is_null() { &json!({}) } else { arguments };
        self.tools.call(tool, &self.tools.id_of(tool, arguments), arguments).await
    }

    fn greeting(&self, asked: &Value) -> Value {
        let mut greeting = json!({
            "protocolVersion": VERSIONS.into_iter().find(|version| asked == version).unwrap_or(VERSIONS[0]),
            "capabilities": {"tools": {"listChanged": true}},
            "serverInfo": {"name": self.name(), "version": env!("CARGO_PKG_VERSION")},
        });
        if let Some(instructions) = self.server.connection.instructions() {
            greeting["instructions"] = instructions.into();
        }
        greeting
    }
}
