//! Prices and budgets. A request is refused once a budget is used up, so the replies that are
//! already on their way may take it past its limit.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use proofmark_evidence::payload::Rates;
use proofmark_evidence::{Status, Usage};
use proofmark_spec::Model;
use proofmark_spec::suite::{Budget, Prices};
use tokio::sync::Semaphore;

use super::halt::Halt;
use super::waiting::WaitClock;
use crate::upstream::PriceList;
use crate::wire::{Reply, Request};

/// What a token of English or of code takes, roughly.
const BYTES_PER_TOKEN: usize = 4;

/// A budget, and what has been spent of it.
#[derive(Default)]
pub struct Meter {
    /// The limits that it keeps.
    pub budget: Budget,
    spent: Mutex<Spent>,
    pub(super) waits: WaitClock,
}

#[derive(Default)]
struct Spent {
    requests: u64,
    tokens: u64,
    cost: f64,
    /// Some reply came without its token counts.
    is_uncounted: bool,
}

impl Meter {
    /// A meter with nothing spent.
    pub fn new(budget: Budget) -> Self {
        Self { budget, ..Self::default() }
    }

    /// For a trial's meter: how long its agents have waited for a provider to take a request. That
    /// is `Retry-After`, back-off and the limit on requests at once. It grows during a wait.
    pub fn provider_wait(&self) -> Duration {
        self.waits.read()
    }

    fn spent(&self) -> MutexGuard<'_, Spent> {
        self.spent.lock()
    }

    /// Counts requests and their usage, whether or not the budget allows them.
    pub fn add(&self, requests: u64, usage: &Usage) {
        let mut spent = self.spent();
        spent.requests += requests;
        let counts = [usage.input_tokens, usage.output_tokens].into_iter().flatten();
        spent.tokens = counts.fold(spent.tokens, u64::saturating_add);
        spent.cost += usage.cost_usd.unwrap_or(0.0);
    }

    /// The limit that has been reached, if one has.
    pub fn used_up(&self) -> Option<String> {
        self.spent().reaches(&self.budget)
    }

    /// Counts one request, unless it must be refused. `status` is what a spent budget means.
    fn admit(&self, whose: &str, status: Status, unpriced: Option<&str>) -> Result<(), Halt> {
        let (mut spent, Budget { tokens, cost, .. }) = (self.spent(), self.budget);
        let unkeepable = |why: &str| Halt {
            status: Status::Error,
            reason: format!("the {whose}'s budget cannot be kept: {why}"),
        };
        if let Some(limit) = spent.reaches(&self.budget) {
            Err(Halt { status, reason: format!("the {whose}'s budget of {limit} is used up") })
        } else if let Some(model) = unpriced.filter(|_| cost.is_some()) {
            Err(unkeepable(&format!("`prices` has none for {model}")))
        } else if spent.is_uncounted && (tokens.is_some() || cost.is_some()) {
            Err(unkeepable("the provider does not count tokens"))
        } else {
            spent.requests += 1;
            Ok(())
        }
    }
}

impl Spent {
    fn reaches(&self, budget: &Budget) -> Option<String> {
        let requests = budget
            .requests
            .filter(|limit| self.requests >= *limit)
            .map(|limit| format!("{limit} requests"));
        let tokens = budget
            .tokens
            .filter(|limit| self.tokens >= *limit)
            .map(|limit| format!("{limit} tokens"));
        let cost =
            budget.cost.filter(|limit| self.cost >= limit.0).map(|limit| format!("${}", limit.0));
        requests.or(tokens).or(cost)
    }
}

/// What one route's requests are charged to.
pub struct Spending {
    /// The model that the trial was given.
    pub model: Model,
    /// The suite's prices.
    pub prices: Arc<Prices>,
    /// Where the provider's list prices are, for a model that the suite has none for.
    pub list: Option<PriceList>,
    /// The trial's meter.
    pub trial: Arc<Meter>,
    /// The run's meter.
    pub run: Arc<Meter>,
    /// The provider's limit on requests at once.
    pub slots: Option<Arc<Semaphore>>,
}

impl Spending {
    /// A runtime may call a smaller model of the same provider on the side.
    fn name_of(&self, called: &str) -> String {
        match &self.model {
            Model::Scripted(None) => self.model.to_string(),
            model => model.renamed(called).to_string(),
        }
    }

    pub(super) fn suites_rates(&self, called: &str, usage: &Usage) -> Option<Rates> {
        self.prices.of(&self.name_of(called)).map(|price| price.rates(usage))
    }

    pub(super) fn list_rates(&self, called: &str, usage: &Usage) -> Option<Rates> {
        self.list.as_ref()?.rates(called, usage.input_tokens.unwrap_or(0))
    }

    pub(super) fn admit(&self, called: &str) -> Result<(), Halt> {
        let limits_cost = [&self.trial, &self.run].iter().any(|meter| meter.budget.cost.is_some());
        // A script that has no price costs nothing.
        let is_unpriced = limits_cost
            && !matches!(self.model, Model::Scripted(_))
            && self.suites_rates(called, &Usage::NOTHING).is_none()
            && self.list_rates(called, &Usage::NOTHING).is_none();
        let unpriced = is_unpriced.then(|| self.name_of(called));
        self.trial.admit("trial", Status::Timeout, unpriced.as_deref())?;
        // That others spent the run's budget says nothing of this agent.
        self.run.admit("run", Status::Error, unpriced.as_deref())
    }

    /// Charges the budgets with an estimate of what a broken reply did not get to count. A provider
    /// bills it all the same.
    pub(super) fn charge_unfinished(
        &self,
        request: &Request,
        reply: &Reply,
        rates: Option<&Rates>,
    ) {
        let arguments = reply.tool_calls.iter().map(|call| &call.arguments);
        let written: usize =
            arguments.chain([&reply.text, &reply.reasoning]).map(String::len).sum();
        let tokens = |bytes: usize| (bytes / BYTES_PER_TOKEN) as u64;
        let read = tokens(request.texts().iter().map(|text| text.len()).sum());
        let uncounted = Usage {
            input_tokens: Some(if reply.usage.input_tokens.is_some() { 0 } else { read }),
            output_tokens: Some(
                tokens(written).saturating_sub(reply.usage.output_tokens.unwrap_or(0)),
            ),
            ..Usage::default()
        };
        self.charge(uncounted, rates, false);
    }

    /// Returns the usage with its cost.
    pub(super) fn charge(
        &self,
        mut usage: Usage,
        rates: Option<&Rates>,
        is_complete: bool,
    ) -> Usage {
        usage.cost_usd = rates.and_then(|rates| rates.cost(&usage));
        for meter in [&self.trial, &self.run] {
            meter.add(0, &usage);
            meter.spent().is_uncounted |=
                is_complete && usage.input_tokens.and(usage.output_tokens).is_none();
        }
        usage
    }
}
