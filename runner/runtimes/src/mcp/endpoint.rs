//! Where an outside agent reaches a server: streamable HTTP on the gateway's port, or a relay.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use proofmark_gateway::Gateway;
use proofmark_sandbox::Sandbox;
use serde_json::Value;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::child::MAX_MESSAGE_BYTES;
use super::handler::Handler;
use super::relay::Relay;

const EVENT_STREAM: &str = "text/event-stream";

/// What an agent is told of one server.
#[derive(Clone)]
pub(crate) struct Address {
    pub name: String,
    pub url: String,
    /// A command that serves the same over stdio. It is empty where there is none.
    pub relay: Vec<String>,
}

/// Serves until it is dropped.
pub(super) struct Endpoint {
    pub address: Address,
    /// Set once the agent has asked for the tools.
    pub listed: CancellationToken,
    _attachment: Box<dyn Send + Sync>,
    _relay: Option<Relay>,
    /// Ends the calls in flight.
    _open: DropGuard,
}

impl Endpoint {
    /// `relayed_in` is the sandbox of an agent that may take servers only over stdio.
    pub async fn attach(
        gateway: &Arc<Gateway>,
        handler: Arc<Handler>,
        relayed_in: Option<&Sandbox>,
    ) -> Result<Self, String> {
        // Most agents take HTTP, so only one that does not is refused for want of a relay.
        let relay = relayed_in.and_then(|sandbox| Relay::open(sandbox, handler.clone()).ok());
        let (name, listed) = (handler.name().to_owned(), handler.listed.clone());
        let closed = CancellationToken::new();
        let open = closed.clone().drop_guard();
        let attached = gateway.attach(move |request| {
            let answering =
                closed.clone().run_until_cancelled_owned(respond(handler.clone(), request));
            async { answering.await.unwrap_or_else(|| StatusCode::NOT_FOUND.into_response()) }
        });
        let attachment =
            attached.await.map_err(|error| format!("the gateway cannot listen: {error}"))?;
        let command = relay.as_ref().map(|relay| relay.command.clone()).unwrap_or_default();
        Ok(Self {
            address: Address { name, url: attachment.url().to_owned(), relay: command },
            listed,
            _attachment: Box::new(attachment),
            _relay: relay,
            _open: open,
        })
    }
}

async fn respond(handler: Arc<Handler>, request: Request) -> Response {
    // A notice goes with a call's result, so there is no stream to open and no session to end.
    if request.method() != Method::POST {
        return (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "POST")]).into_response();
    }
    let accepted = request.headers().get(header::ACCEPT).and_then(|value| value.to_str().ok());
    let takes_events = accepted.is_some_and(|types| types.contains(EVENT_STREAM));
    let Ok(body) = to_bytes(request.into_body(), MAX_MESSAGE_BYTES).await else {
        return StatusCode::PAYLOAD_TOO_LARGE.into_response();
    };
    let Ok(message @ Value::Object(_)) = serde_json::from_slice(&body) else {
        return (StatusCode::BAD_REQUEST, "expected one JSON-RPC message").into_response();
    };
    match handler.answer(&message).await {
        None => StatusCode::ACCEPTED.into_response(),
        Some(answer) if answer.has_notice() && takes_events => {
            let event =
                |message| Ok::<_, Infallible>(format!("event: message\ndata: {message}\n\n"));
            let events = Body::from_stream(answer.messages().map(event));
            ([(header::CONTENT_TYPE, EVENT_STREAM)], events).into_response()
        }
        Some(answer) => ([(header::CONTENT_TYPE, "application/json")], answer.response.to_string())
            .into_response(),
    }
}
