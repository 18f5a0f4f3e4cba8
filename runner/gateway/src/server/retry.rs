//! Asks a provider until it answers, or until asking again would not help.

use std::time::{Duration, Instant};

use axum::http::StatusCode;
use proofmark_evidence::payload::Purpose;
use proofmark_spec::json_ext::plain;
use serde_json::Value;

use super::exchange::{Abandoned, Exchange};
use super::incoming::Incoming;
use super::outgoing::Outgoing;
use crate::upstream::{Endpoint, Remedy, Trouble, with_causes};
use crate::wire::error_message;

/// A provider that asks for a longer wait than this is not coming back within a trial.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(120);

/// Why there is no response to pass on.
pub(super) enum Stopped {
    Abandoned,
    /// The trial cannot go on, for this reason.
    Halted(String),
}

impl From<Abandoned> for Stopped {
    fn from(_: Abandoned) -> Self {
        Self::Abandoned
    }
}

/// The response to pass on, which is an error if the provider gave nothing better.
pub(super) async fn ask(
    exchange: &mut Exchange,
    endpoint: &Endpoint,
    outgoing: &mut Outgoing,
) -> Result<Incoming, Stopped> {
    let (mut tries, mut refused_key) = (0, None);
    loop {
        wait_for_provider(exchange, endpoint.rested()).await?;
        endpoint.out_of_credit().map_or(Ok(()), |reason| Err(Stopped::Halted(reason)))?;
        let key = wait_for_provider(exchange, endpoint.current_key(refused_key.as_deref())).await?;
        let key = key.map_err(Stopped::Halted)?;
        if let Some(key) = key.as_ref().filter(|_| endpoint.renews_key()) {
            let redactor = exchange.route.config.log.redactor();
            endpoint.login_tokens().iter().chain([key]).for_each(|it| redactor.learn(it));
        }
        exchange.may_be_billed = true;
        let (incoming, error) = send(exchange, endpoint, outgoing, key.as_deref()).await?;
        exchange.may_be_billed = error.is_none() || exchange.given.is_some();
        let Some(error) = error else { return Ok(incoming) };
        let said =
            error_message(&error).unwrap_or_else(|| plain(error.get("message").unwrap_or(&error)));

        let trouble = Trouble::of(incoming.status, &incoming.headers, &error);
        if trouble == Trouble::OutOfCredit {
            endpoint.note_out_of_credit(exchange.route.config.log.redactor().head(&said, 300));
            continue;
        }
        let is_unauthorized =
            matches!(incoming.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
        if is_unauthorized && refused_key.is_none() && endpoint.renews_key() {
            refused_key = key;
            continue;
        }
        if matches!(incoming.status, StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY)
            && mend(exchange, outgoing, &said).await
        {
            continue;
        }

        let asked = Trouble::asked_wait(&incoming.headers, &error);
        if let Some(rest) = asked.filter(|wait| *wait <= LONGEST_RETRY_AFTER) {
            endpoint.rest_for(rest);
            count_rest(exchange, rest);
        }
        let wait =
            trouble.backoff(tries).map(|own| asked.filter(|wait| !wait.is_zero()).unwrap_or(own));
        let Some(wait) = wait.filter(|wait| *wait <= LONGEST_RETRY_AFTER) else {
            return Ok(incoming);
        };
        let failure = match incoming.status {
            StatusCode::OK | StatusCode::BAD_GATEWAY => {
                exchange.route.config.log.redactor().head(&said, 300)
            }
            status => format!("HTTP {}", status.as_u16()),
        };
        let message = format!("request {}: {failure}; trying again in {wait:?}", exchange.number);
        exchange.warn("provider_retry", message).await;
        wait_for_provider(exchange, tokio::time::sleep(wait)).await?;
        tries += 1;
    }
}

/// One try, and its error if it failed before the model began.
async fn send(
    exchange: &mut Exchange,
    endpoint: &Endpoint,
    outgoing: &mut Outgoing,
    key: Option<&str>,
) -> Result<(Incoming, Option<Value>), Stopped> {
    let prepared = endpoint.prepare(&outgoing.request, key).map_err(Stopped::Halted)?;
    if std::mem::take(&mut outgoing.is_unrecorded) {
        exchange.note_forwarded(&outgoing.request).await;
    }
    let (route, purpose, wire) = (exchange.route.clone(), exchange.purpose, outgoing.request.wire);
    let receive = async {
        let mut incoming = prepared.send().await.map_or_else(
            |mut error| {
                // The error is told to the runtime, and a query may hold the key.
                if let Some(url) = error.url_mut() {
                    url.set_query(None);
                    let _ = (url.set_username(""), url.set_password(None));
                }
                let (name, cause) = (&endpoint.name, with_causes(&error));
                Incoming::absent(wire, &format!("the provider `{name}` cannot be reached: {cause}"))
            },
            Incoming::new,
        );
        let heard = || route.note_heard(purpose, false);
        let error = incoming.early_error(wire, route.config.log.redactor(), heard).await;
        (incoming, error)
    };
    Ok(exchange.unless_hung_up(receive).await?)
}

/// Changes the setting that a refusal names, for the rest of the trial. Another trial may ask for
/// something else, and must not depend on which came first.
async fn mend(exchange: &Exchange, outgoing: &mut Outgoing, said: &str) -> bool {
    for remedy in Remedy::candidates(said, &outgoing.request) {
        if outgoing.apply(remedy, exchange).await {
            exchange.route.ledger().remedies.push((outgoing.request.model.clone(), remedy));
            return true;
        }
    }
    false
}

/// Waits off the agent's clock. A side request holds no agent up, so its waits are not counted.
pub(super) async fn wait_for_provider<T>(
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
