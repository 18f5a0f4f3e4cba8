//! HTTP at the gateway's edge: finds the trial, reads the request, and streams the answer back.

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::serve::ListenerExt;
use futures_util::TryStreamExt;
use proofmark_spec::Wire;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::attachment::{self, Attachments};
use super::dispatch;
use super::exchange::{Answer, MAX_BODY_BYTES};
use super::route::{Routes, TAG_LENGTH, TAG_PREFIX};
use crate::wire::{Request, format};

pub(super) async fn serve(listener: TcpListener, routes: Routes, attachments: Attachments) {
    // Without this, each small event waits for the acknowledgement of the one before.
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    let attached = any(async move |request: axum::extract::Request| {
        match attachments.at(request.uri().path()) {
            Some(handler) => handler(request).await,
            None => StatusCode::NOT_FOUND.into_response(),
        }
    });
    let router = Router::new().route(&format!("{}{{secret}}", attachment::PREFIX), attached);
    if let Err(error) = axum::serve(listener, router.fallback(answer).with_state(routes)).await {
        tracing::error!("the gateway stopped: {error}");
    }
}

async fn answer(State(routes): State<Routes>, request: axum::extract::Request) -> Response {
    let (parts, body) = request.into_parts();
    let (tag, path) = match parts
        .uri
        .path()
        .strip_prefix(TAG_PREFIX)
        .and_then(|rest| rest.split_at_checked(TAG_LENGTH))
    {
        Some((tag, path)) => (Some(tag), path),
        None => (None, parts.uri.path()),
    };
    let recognized = Request::recognize(path);
    let wire = recognized.map_or(Wire::Chat, |(wire, _)| wire);
    let refuse = |status: StatusCode, message: &str| {
        json_response(status, &format(wire).error(status.as_u16(), message))
    };

    let Some(route) =
        credentials(&parts).find_map(|credential| routes.lock().get(credential).cloned())
    else {
        let addressed = routes.lock().values().find(|route| Some(&*route.tag) == tag).cloned();
        if let Some(route) = addressed.filter(|_| parts.method == Method::POST) {
            route
                .note_refused(&format!(
                    "the runtime sent POST {path} without the trial's credential"
                ))
                .await;
        }
        return refuse(StatusCode::UNAUTHORIZED, "this credential belongs to no running trial");
    };
    let path = match (&parts.method, recognized) {
        (&Method::POST, Some((_, path))) => with_query(path, &parts),
        // A client that tries a WebSocket first falls back at once on this status.
        (&Method::GET, Some(_)) => return refuse(StatusCode::UPGRADE_REQUIRED, "use POST"),
        (&Method::GET, None) if path.ends_with("/models") => {
            let model = json!({"id": route.told_model(), "object": "model", "type": "model"});
            return json_response(
                StatusCode::OK,
                &json!({"object": "list", "data": [model], "models": []}),
            );
        }
        // Anything else would lend the real key to APIs that leave no evidence.
        (method, _) => {
            if method == Method::POST {
                route
                    .note_refused(&format!(
                        "the runtime sent POST {path}, which the gateway does not serve (HTTP 404)"
                    ))
                    .await;
            }
            return refuse(StatusCode::NOT_FOUND, "the gateway serves model requests only");
        }
    };
    let read = to_bytes(body, MAX_BODY_BYTES).await;
    let body = match read.map(|bytes| serde_json::from_slice::<Value>(&bytes)) {
        Ok(Ok(body)) if body.is_object() => body,
        unreadable => {
            let limit = MAX_BODY_BYTES >> 20;
            let message = match unreadable {
                Err(_) => {
                    format!("the request was cut short, or is larger than the limit of {limit} MiB")
                }
                Ok(Err(error)) => format!("the request is not JSON: {error}"),
                Ok(Ok(_)) => "the request is not a JSON object".to_owned(),
            };
            route.note_unreadable(&message).await;
            return refuse(StatusCode::BAD_REQUEST, &message);
        }
    };
    let Some(Answer { status, headers, mut body, .. }) =
        dispatch::begin(route, Request::new(wire, path, parts.headers, body)).await
    else {
        return refuse(StatusCode::UNAUTHORIZED, "the trial has ended");
    };
    let chunks = futures_util::stream::poll_fn(move |context| body.poll_recv(context));
    (status, headers, Body::from_stream(chunks.map_ok(|chunk| chunk.bytes))).into_response()
}

fn credentials(parts: &Parts) -> impl Iterator<Item = &str> {
    let names = ["x-api-key", "authorization", "x-goog-api-key", "api-key"].into_iter();
    let in_headers =
        names.filter_map(|name| parts.headers.get(name)?.to_str().ok()?.rsplit(' ').next());
    in_headers.chain(query_pairs(parts).filter_map(|pair| pair.strip_prefix("key=")))
}

fn query_pairs(parts: &Parts) -> impl Iterator<Item = &str> {
    parts.uri.query().into_iter().flat_map(|query| query.split('&'))
}

fn with_query(path: &str, parts: &Parts) -> String {
    let kept: Vec<&str> = query_pairs(parts).filter(|pair| !pair.starts_with("key=")).collect();
    if kept.is_empty() { path.to_owned() } else { format!("{path}?{}", kept.join("&")) }
}

fn json_response(status: StatusCode, body: &Value) -> Response {
    (status, [(header::CONTENT_TYPE, "application/json")], body.to_string()).into_response()
}
