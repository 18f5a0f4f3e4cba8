//! MCP's older HTTP transport, as a pair of pipes that carry one message a line.
//!
//! The server sends everything on one stream of events. The first event names the address to which
//! the client posts its own messages.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::StreamExt;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap};
use reqwest::{Client, Response, Url};
use sse_stream::SseStream;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, ReadHalf, WriteHalf};

use super::child::{MAX_MESSAGE_BYTES, over_the_limit};
use super::outage::Outage;

const PIPE_BYTES: usize = 64 << 10;

/// Opens the stream. It is served until the pipes are dropped, or until `outage` says why not.
pub(super) async fn connect(
    client: Client,
    address: Url,
    headers: HeaderMap,
    outage: Outage,
) -> Result<(ReadHalf<DuplexStream>, WriteHalf<DuplexStream>), String> {
    let request = client.get(address.clone()).headers(headers.clone());
    let response = accepted(request.header(ACCEPT, "text/event-stream").send().await)?;
    let unread = Arc::new(AtomicUsize::new(0));
    let counted = unread.clone();
    let bytes = response.bytes_stream().map(move |piece| {
        let piece = piece.map_err(|error| io::Error::other(error.without_url()))?;
        match counted.fetch_add(piece.len(), Ordering::Relaxed) > MAX_MESSAGE_BYTES {
            true => Err(io::Error::other(over_the_limit())),
            false => Ok(piece),
        }
    });
    let mut events = Box::pin(SseStream::from_bytes_stream(bytes));
    let endpoint = loop {
        let event = events.next().await.ok_or("it closed the connection")?;
        let event = event.map_err(|error| error.to_string())?;
        if event.event.as_deref() == Some("endpoint") {
            break address.join(&event.data.unwrap_or_default());
        }
    };
    // The headers may hold a key, which is for this server alone.
    let endpoint = endpoint.ok().filter(|endpoint| endpoint.origin() == address.origin());
    let endpoint = endpoint.ok_or("it asks for messages at an address that is not its own")?;

    let (theirs, ours) = tokio::io::duplex(PIPE_BYTES);
    tokio::spawn(async move {
        let (from_client, mut to_client) = tokio::io::split(ours);
        let receive = async {
            while let Some(event) = events.next().await {
                let event = event.map_err(|error| error.to_string())?;
                unread.store(0, Ordering::Relaxed);
                if let (None | Some("message"), Some(data)) = (event.event.as_deref(), event.data)
                    && to_client
                        .write_all((data.replace('\n', " ") + "\n").as_bytes())
                        .await
                        .is_err()
                {
                    return Ok(());
                }
            }
            Err("it closed the connection".to_owned())
        };
        let send = async {
            let mut lines = BufReader::new(from_client).lines();
            while let Ok(Some(line)) = lines.next_line().await {
                let post = client.post(endpoint.clone()).headers(headers.clone());
                accepted(post.header(CONTENT_TYPE, "application/json").body(line).send().await)?;
            }
            Ok(())
        };
        let ended = tokio::select! { ended = receive => ended, ended = send => ended };
        ended.unwrap_or_else(|cause| outage.begin(cause));
    });
    Ok(tokio::io::split(theirs))
}

fn accepted(response: reqwest::Result<Response>) -> Result<Response, String> {
    match response.map_err(|error| error.without_url().to_string())? {
        response if response.status().is_success() => Ok(response),
        response => Err(format!("it answered HTTP {}", response.status())),
    }
}
