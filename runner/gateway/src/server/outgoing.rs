//! A request as its provider is sent it.

use std::sync::Arc;

use proofmark_spec::Wire;
use serde_json::json;

use super::exchange::Exchange;
use crate::translate::{self, Replier};
use crate::upstream::{Remedy, chatgpt, fit_to_model};
use crate::wire::{Request, format};

pub(super) struct Outgoing {
    pub request: Arc<Request>,
    /// The gateway asked for a count of tokens, which the runtime does not expect.
    pub hides_usage: bool,
    /// Its format or its settings are not what the evidence last showed.
    pub is_unrecorded: bool,
}

impl Outgoing {
    /// Also gives what translates the reply, if `wire` is not the runtime's. An `Err` names what
    /// cannot be translated.
    pub async fn of(exchange: &Exchange, wire: Wire) -> Result<(Self, Option<Replier>), String> {
        let (asked, route) = (&exchange.request, &exchange.route);
        let reaches_network = route.config.allow_network;
        let (mut request, replier, left_out) = if wire == asked.wire {
            let mut request = Request::clone(asked);
            let removed = match reaches_network {
                true => Vec::new(),
                false => format(wire).remove_hosted_tools(&mut request.body),
            };
            (request, None, removed)
        } else {
            let made = translate::request(asked, wire, &route.memory.lock(), reaches_network)?;
            (made.request, Some(made.replier), made.left_out)
        };
        if !left_out.is_empty() {
            let cause = match reaches_network {
                true => "a hosted tool cannot be translated",
                false => "the public internet is not allowed",
            };
            let message =
                format!("{cause}, so the provider was not offered: {}", left_out.join(", "));
            exchange.warn_once("hosted_tools_removed", message).await;
        }
        // Chat Completions counts a stream's tokens only when it is asked to.
        let hides_usage = route.config.is_opaque
            && wire == Wire::Chat
            && request.stream
            && request.body["stream_options"]["include_usage"] != true;
        if hides_usage {
            request.body["stream_options"] = json!({"include_usage": true});
        }
        let (is_fitted, known) = fit_to_model(&mut request);
        let is_plan = route.config.upstream.endpoint().is_some_and(|it| it.plan().is_some());
        let lost = if is_plan { chatgpt::fit(&mut request) } else { Vec::new() };
        if !lost.is_empty() {
            let message =
                format!("a ChatGPT plan refuses these, so they were not sent: {}", lost.join(", "));
            exchange.warn_once("setting_dropped", message).await;
        }
        let mut learned = route.ledger().remedies.clone();
        learned.retain(|(model, _)| *model == request.model);
        let learned = learned.into_iter().map(|(_, remedy)| remedy);
        let is_unrecorded = is_fitted || is_plan || hides_usage || replier.is_some();
        let mut outgoing = Self { request: Arc::new(request), hides_usage, is_unrecorded };
        for remedy in known.into_iter().chain(learned) {
            outgoing.apply(remedy, exchange).await;
        }
        Ok((outgoing, replier))
    }

    /// Returns whether that changed the request.
    pub async fn apply(&mut self, remedy: Remedy, exchange: &Exchange) -> bool {
        let changed = remedy.apply(Arc::make_mut(&mut self.request));
        self.is_unrecorded |= changed;
        if let Some(setting) = remedy.loses().filter(|_| changed) {
            let model = &self.request.model;
            let message =
                format!("`{model}` refuses the request's {setting}, so that was not sent");
            exchange.warn_once("setting_dropped", message).await;
        }
        changed
    }
}
