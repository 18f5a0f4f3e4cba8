//! Answers a request from a real provider.

use std::time::{Duration, Instant};

use axum::http::{StatusCode, header};
use bytes::Bytes;
use proofmark_evidence::Status;
use proofmark_evidence::payload::Purpose;

use super::exchange::{Abandoned, Exchange, MAX_BODY_BYTES};
use super::halt::Halt;
use crate::upstream::{Endpoint, end_to_end, with_causes};
use crate::wire::format;

/// The waits before each further try of a request that got 429, 5xx or no connection.
const BACKOFF: [Duration; 3] =
    [Duration::from_millis(250), Duration::from_millis(750), Duration::from_secs(2)];

/// A provider that asks for a longer wait than this is not coming back within a trial.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(120);

pub(super) async fn serve(exchange: &mut Exchange, endpoint: &Endpoint) -> Result<(), Abandoned> {
    let body = outgoing_body(exchange).await;
    let slots = exchange.route.config.spending.slots.clone();
    let _slot = match slots {
        Some(slots) => Some(wait_for_provider(exchange, slots.acquire_owned()).await?),
        None => None,
    };
    let mut waits = BACKOFF.into_iter();
    loop {
        wait_for_provider(exchange, endpoint.rested()).await?;
        let prepared = match endpoint.prepare(&exchange.request, body.clone()) {
            Ok(prepared) => prepared,
            Err(reason) => {
                return exchange.stop_trial(Halt { status: Status::Error, reason }).await;
            }
        };
        let mut sent = exchange.unless_hung_up(prepared.send()).await?;
        // The error is told to the runtime, and a query may hold the key.
        if let Some(url) = sent.as_mut().err().and_then(reqwest::Error::url_mut) {
            url.set_query(None);
            let _ = (url.set_username(""), url.set_password(None));
        }
        let (failure, asked_wait) = match &sent {
            Ok(response) if is_transient(response.status()) => {
                (format!("HTTP {}", response.status().as_u16()), retry_after(response))
            }
            Ok(_) => (String::new(), None),
            Err(error) => (
                format!(
                    "the provider `{}` cannot be reached: {}",
                    endpoint.name,
                    with_causes(error)
                ),
                None,
            ),
        };
        if let Some(wait) = asked_wait.filter(|wait| *wait <= LONGEST_RETRY_AFTER) {
            endpoint.rest_for(wait);
            count_rest(exchange, wait);
        }
        let wait = waits
            .next()
            .filter(|_| !failure.is_empty())
            .map(|own| own.max(asked_wait.unwrap_or_default()));
        match (wait.filter(|wait| *wait <= LONGEST_RETRY_AFTER), sent) {
            (Some(wait), _) => {
                exchange
                    .warn(
                        "provider_retry",
                        format!("request {}: {failure}; trying again in {wait:?}", exchange.number),
                    )
                    .await;
                wait_for_provider(exchange, tokio::time::sleep(wait)).await?;
            }
            (None, Ok(response)) => return relay(exchange, response).await,
            (None, Err(_)) => return exchange.send_error(StatusCode::BAD_GATEWAY, &failure).await,
        }
    }
}

/// Waits off the agent's clock. A side request holds no agent up, so its waits are not counted.
async fn wait_for_provider<T>(
    exchange: &mut Exchange,
    wait: impl Future<Output = T>,
) -> Result<T, Abandoned> {
    if exchange.purpose != Purpose::Main {
        return exchange.unless_hung_up(wait).await;
    }
    let _counted = exchange.route.config.spending.trial.waits.start();
    let done = exchange.unless_hung_up(wait).await?;
    // The provider's silence is measured from when it is asked.
    exchange.route.ledger().turn.last_heard = Some(Instant::now());
    Ok(done)
}

/// Counts a `Retry-After` to its end, even where the refusal is passed on and the runtime waits.
fn count_rest(exchange: &Exchange, rest: Duration) {
    if exchange.purpose == Purpose::Main {
        let counted = exchange.route.config.spending.trial.waits.start();
        let ended = exchange.route.ended.clone();
        tokio::spawn(async move {
            ended.run_until_cancelled(tokio::time::sleep(rest)).await;
            drop(counted);
        });
    }
}

async fn outgoing_body(exchange: &Exchange) -> Bytes {
    if exchange.route.config.allow_network {
        return exchange.request.body.to_string().into();
    }
    let mut body = exchange.request.body.clone();
    let removed = format(exchange.request.wire).remove_hosted_tools(&mut body);
    if !removed.is_empty() {
        let message = format!(
            "the public internet is not allowed, so the provider was not offered: {}",
            removed.join(", ")
        );
        exchange.warn("hosted_tools_removed", message).await;
    }
    body.to_string().into()
}

fn is_transient(status: StatusCode) -> bool {
    status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error()
}

fn retry_after(response: &reqwest::Response) -> Option<Duration> {
    let value = response.headers().get(header::RETRY_AFTER)?.to_str().ok()?;
    match value.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => {
            httpdate::parse_http_date(value).ok()?.duration_since(std::time::SystemTime::now()).ok()
        }
    }
}

async fn relay(exchange: &mut Exchange, mut response: reqwest::Response) -> Result<(), Abandoned> {
    let status = response.status();
    exchange.send_head(status, end_to_end(response.headers()))?;
    // An error may quote the key that it rejects, so it is gathered and redacted before it goes on.
    let mut error_body = Vec::new();
    loop {
        match response.chunk().await {
            Ok(Some(_)) if exchange.received_bytes() + error_body.len() > MAX_BODY_BYTES => {
                exchange.drop_connection(format!(
                    "it passed the limit of {} MiB",
                    MAX_BODY_BYTES >> 20
                ));
            }
            Ok(Some(bytes)) if status.is_success() => {
                exchange.send(bytes).await?;
                continue;
            }
            Ok(Some(bytes)) => {
                error_body.extend_from_slice(&bytes);
                continue;
            }
            Ok(None) => {}
            Err(error) => exchange.drop_connection(format!(
                "the connection failed ({})",
                with_causes(&error.without_url())
            )),
        }
        break;
    }
    if error_body.is_empty() {
        return Ok(());
    }
    let redacted = exchange.route.config.log.redactor().bytes(&error_body).into_owned();
    exchange.send(redacted.into()).await
}
