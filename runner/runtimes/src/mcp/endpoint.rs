//! What an outside agent takes for the server: streamable HTTP on the gateway's port, with only
//! the allowed tools, and a ruling before each call.

use std::sync::Arc;

use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use proofmark_gateway::Gateway;
use serde_json::{Value, json};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::served::ServedTools;
use super::tool::failure;

const MAX_REQUEST_BYTES: usize = 16 << 20;
const VERSIONS: [&str; 3] = ["2025-11-25", "2025-06-18", "2025-03-26"];
const METHOD_NOT_FOUND: i32 = -32601;

pub(super) struct Endpoint {
    pub server: String,
    url: String,
    /// Set once the agent has asked for the tools.
    pub listed: CancellationToken,
    _attachment: Box<dyn Send + Sync>,
    /// Ends the calls in flight.
    _open: DropGuard,
}

struct Handler {
    tools: Arc<ServedTools>,
    server: String,
    instructions: Option<String>,
    listed: CancellationToken,
    closed: CancellationToken,
}

impl Endpoint {
    pub async fn attach(
        gateway: &Arc<Gateway>,
        tools: &Arc<ServedTools>,
        server: &str,
        instructions: Option<String>,
    ) -> Result<Self, String> {
        let (listed, closed) = (CancellationToken::new(), CancellationToken::new());
        let handler = Arc::new(Handler {
            tools: tools.clone(),
            server: server.to_owned(),
            instructions,
            listed: listed.clone(),
            closed: closed.clone(),
        });
        let attached = gateway.attach(move |request| handler.clone().serve(request)).await;
        let attachment = attached.map_err(|error| format!("the gateway cannot listen: {error}"))?;
        Ok(Self {
            server: server.to_owned(),
            url: attachment.url().to_owned(),
            listed,
            _attachment: Box::new(attachment),
            _open: closed.drop_guard(),
        })
    }

    pub fn url(&self) -> &str {
        &self.url
    }
}

impl Handler {
    async fn serve(self: Arc<Self>, request: Request) -> Response {
        let answered = self.closed.run_until_cancelled(self.respond(request)).await;
        answered.unwrap_or_else(|| StatusCode::NOT_FOUND.into_response())
    }

    async fn respond(&self, request: Request) -> Response {
        // Nothing is ever sent unasked, so there is no stream to open and no session to end.
        if request.method() != Method::POST {
            return (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "POST")]).into_response();
        }
        let Ok(body) = to_bytes(request.into_body(), MAX_REQUEST_BYTES).await else {
            return StatusCode::PAYLOAD_TOO_LARGE.into_response();
        };
        let Ok(message @ Value::Object(_)) = serde_json::from_slice(&body) else {
            return (StatusCode::BAD_REQUEST, "expected one JSON-RPC message").into_response();
        };
        let (Some(id), Some(method)) = (message.get("id"), message["method"].as_str()) else {
            return StatusCode::ACCEPTED.into_response();
        };
        let answer = match self.answer(method, &message["params"]).await {
            Some(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
            None => {
                let error = json!({"code": METHOD_NOT_FOUND, "message": "Method not found"});
                json!({"jsonrpc": "2.0", "id": id, "error": error})
            }
        };
        ([(header::CONTENT_TYPE, "application/json")], answer.to_string()).into_response()
    }

    async fn answer(&self, method: &str, params: &Value) -> Option<Value> {
        let mut tools = self.tools.all();
        tools.retain(|tool| tool.server == self.server);
        Some(match method {
            "initialize" => self.greeting(&params["protocolVersion"]),
            "ping" => json!({}),
            "tools/list" => {
                self.listed.cancel();
                json!({"tools": tools.iter().map(|tool| &tool.definition).collect::<Vec<_>>()})
            }
            "tools/call" => {
                match tools.iter().find(|tool| tool.definition["name"] == params["name"]) {
                    Some(tool) => {
                        let arguments = &params["arguments"];
                        let arguments = if arguments.is_null() { &json!({}) } else { arguments };
                        self.tools.call(tool, &self.tools.id_of(tool, arguments), arguments).await
                    }
                    None => failure(&format!("There is no tool {}.", params["name"])),
                }
            }
            _ => return None,
        })
    }

    fn greeting(&self, asked: &Value) -> Value {
        let mut greeting = json!({
            "protocolVersion": VERSIONS.into_iter().find(|version| asked == version).unwrap_or(VERSIONS[0]),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": self.server, "version": env!("CARGO_PKG_VERSION")},
        });
        if let Some(instructions) = &self.instructions {
            greeting["instructions"] = instructions.as_str().into();
        }
        greeting
    }
}
