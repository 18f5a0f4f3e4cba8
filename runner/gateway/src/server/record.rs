//! The end of an exchange: what it came to, what it cost, and its place in the ledger and the log.

use axum::http::{HeaderMap, StatusCode};
use proofmark_evidence::payload::{ModelResponded, Purpose, Rates, ResponseOutcome};
use proofmark_evidence::{Payload, Source, Usage};

use super::exchange::{Exchange, Side};
use super::incoming::TOO_LARGE;
use super::route::Sighting;
use crate::upstream::{Trouble, Upstream};
use crate::wire::{Reply, error_message};

impl Exchange {
    /// Charges the reply, and writes it to the ledger and the evidence.
    pub async fn record(&mut self, abandoned: bool) {
        self.note_credit();
        let finish = |side: Side| side.finish(self.broke.as_deref() == Some(TOO_LARGE));
        let (reply, body) = self.given.take().map(finish).unwrap_or_default();
        let (theirs, provider_body) = self.providers.take().map(finish).unzip();
        let theirs = theirs.as_ref().unwrap_or(&reply);
        if let Some(client) = self.reply.take().filter(|client| !client.is_closed()) {
            let _ = client.send(reply.clone());
        }
        let redactor = self.route.config.log.redactor();
        let (outcome, error) = match (self.status, &reply.error) {
            (Some(status), _) if !status.is_success() => {
                let stated = serde_json::from_str(&body).ok().and_then(|body| error_message(&body));
                let message = redactor.head(stated.as_deref().unwrap_or(body.trim()), 500);
                (ResponseOutcome::Failed, Some(format!("HTTP {}: {message}", status.as_u16())))
            }
            (_, Some(error)) => (ResponseOutcome::Failed, Some(redactor.head(error, 500))),
            _ if reply.finish.is_some() || (self.request.counts_tokens && !abandoned) => {
                (ResponseOutcome::Complete, None)
            }
            _ if abandoned => (ResponseOutcome::Abandoned, None),
            _ => {
                let why = self.broke.take().unwrap_or_else(|| "the body ended".into());
                (
                    ResponseOutcome::Cut,
                    Some(format!("the model's reply was cut: {why} before it was finished")),
                )
            }
        };
        // A secret may be spread over the stream's events, where no search of the body finds it.
        let spells_secret = [&reply, theirs].into_iter().any(|reply| {
            let arguments = reply.tool_calls.iter().map(|call| &call.arguments);
            let mut texts = arguments.chain([&reply.text, &reply.reasoning]);
            texts.any(|text| redactor.finds(text.as_bytes()))
        });
        let (usage, rates) = self.charge(theirs, outcome);
        let was_refused =
            self.status.is_some_and(|status| !status.is_success()) && !self.may_be_billed;
        let made_up = !matches!(self.route.config.upstream, Upstream::Provider(_));
        let response = ModelResponded {
            request: self.number,
            outcome,
            http_status: self.status.map(|status| status.as_u16()),
            error,
            model: theirs.model.clone(),
            finish: reply.finish,
            text: reply.text,
            tool_calls: reply.tool_calls,
            usage,
            body: (!spells_secret).then_some(body),
            provider_body: provider_body.filter(|_| !spells_secret),
            rates,
            duration_ms: self.began.elapsed().as_millis() as u64,
        };
        // Should the turn make no other request, this one was its own after all, and went unanswered.
        if self.purpose == Purpose::Side
            && !self.request.counts_tokens
            && (made_up || response.error.is_some())
        {
            let fate = response.error.as_deref().unwrap_or("it got a made-up answer");
            self.route.ledger().turn.refused = Some(format!(
                "the turn's only model request looked like a side request, and {fate}"
            ));
        }
        {
            let mut ledger = self.route.ledger();
            ledger.note_response(&self.request, self.purpose, &response);
            ledger.refused += u64::from(was_refused);
            if self.route.config.is_opaque {
                ledger.turn.note_outcome(&self.request, self.purpose, &response);
            }
        }
        let calls = (response.is_usable() && self.purpose == Purpose::Main)
            .then(|| Sighting::Calls(response.tool_calls.clone()));
        self.route.config.log.emit(Source::Gateway, Payload::ModelResponded(response)).await;
        calls.into_iter().for_each(|calls| self.route.tell_follower(calls));
    }

    /// An account may run out in the middle of a reply.
    fn note_credit(&self) {
        let (config, side) = (&self.route.config, self.providers.as_ref().or(self.given.as_ref()));
        if let Some((endpoint, Side { decoder, .. })) = config.upstream.endpoint().zip(side)
            && let Some(said) = &decoder.partial.reply.error
            && Trouble::of(StatusCode::OK, &HeaderMap::new(), &decoder.error_event)
                == Trouble::OutOfCredit
        {
            endpoint.note_out_of_credit(config.log.redactor().head(said, 300));
        }
    }

    /// Returns the reply's usage with its cost, and the rates of that.
    fn charge(&self, reply: &Reply, outcome: ResponseOutcome) -> (Usage, Option<Rates>) {
        let (spending, model) = (&self.route.config.spending, &self.request.model);
        let was_billed = outcome == ResponseOutcome::Complete && !self.request.counts_tokens;
        let mut usage = self.recorded_usage.filter(|_| was_billed).unwrap_or(reply.usage);
        // Some servers fill in zeros, and no request has no tokens.
        if (usage.input_tokens, usage.output_tokens) == (Some(0), Some(0)) {
            usage = Usage::default();
        }
        let is_live = matches!(self.route.config.upstream, Upstream::Provider(_));
        // A report does not change with the table, so a replay keeps the rates that were recorded.
        let rates = spending.suites_rates(model, &usage).or_else(|| match is_live {
            // Azure is called by a deployment's name, and answers with the model's.
            true => [model]
                .into_iter()
                .chain(&reply.model)
                .find_map(|it| spending.list_rates(it, &usage)),
            false => self.recorded_rates.clone(),
        });
        if outcome != ResponseOutcome::Complete && self.may_be_billed && !self.request.counts_tokens
        {
            // A reply that failed at its very end has its counts, and a title is next to nothing.
            let is_counted = outcome == ResponseOutcome::Failed && usage.output_tokens > Some(1);
            usage.is_partial = !is_counted && self.purpose == Purpose::Main;
            spending.charge_unfinished(&self.request, reply, rates.as_ref());
        }
        let usage = spending.charge(usage, rates.as_ref(), was_billed);
        (usage, rates.filter(|_| usage.cost_usd.is_some()))
    }
}
