//! What tokens cost ([`Prices`]), and the limits on a run ([`Budgets`], [`Concurrency`]).

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use proofmark_evidence::Usage;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::pattern::Pattern;

/// A number of US dollars.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
#[schemars(inline)]
pub struct Dollars(pub f64);

impl TryFrom<f64> for Dollars {
    type Error = String;

    fn try_from(amount: f64) -> Result<Self, String> {
        if amount.is_finite() && amount >= 0.0 {
            Ok(Self(amount))
        } else {
            Err(format!("{amount} is not an amount of dollars"))
        }
    }
}

/// A model's price, for a million tokens.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// For tokens that are sent.
    pub input: Dollars,
    /// For tokens that come back.
    pub output: Dollars,
    /// As `input` by default.
    pub cached_input: Option<Dollars>,
}

impl Price {
    /// What this usage costs in US dollars; `None` where a count is unknown.
    pub fn cost(&self, usage: &Usage) -> Option<f64> {
        let input = usage.input_tokens?;
        let cached = usage.cached_input_tokens.unwrap_or(0).min(input);
        let parts = [
            (input - cached, self.input),
            (cached, self.cached_input.unwrap_or(self.input)),
            (usage.output_tokens?, self.output),
        ];
        Some(parts.iter().map(|(tokens, rate)| *tokens as f64 * rate.0).sum::<f64>() / 1e6)
    }
}

/// By model, as `provider/name` or a glob of such names.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Prices(BTreeMap<String, Price>);

impl Prices {
    /// The model's own entry, or else the longest glob that matches it.
    pub fn of(&self, model: &str) -> Option<Price> {
        let by_glob = || {
            let matches = |glob: &&String| {
                Pattern::try_from((*glob).clone()).is_ok_and(|glob| glob.matches(model))
            };
            self.0.get(self.0.keys().filter(matches).max_by_key(|glob| glob.len())?)
        };
        self.0.get(model).or_else(by_glob).copied()
    }

    /// Adds the entries that it has no price for.
    pub(crate) fn add_missing(&mut self, other: &Self) {
        let missing = other.0.iter().filter(|(model, _)| self.of(model).is_none());
        let missing: Vec<_> = missing.map(|(model, price)| (model.clone(), *price)).collect();
        self.0.extend(missing);
    }
}

/// Limits on what may be spent.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    /// Input and output together.
    pub tokens: Option<u64>,
    /// In US dollars, by the suite's `prices`.
    pub cost: Option<Dollars>,
    /// Requests to a model.
    pub requests: Option<u64>,
}

impl Budget {
    /// Whether it limits anything.
    pub fn is_set(&self) -> bool {
        self.tokens.or(self.requests).is_some() || self.cost.is_some()
    }

    /// The lower of each limit.
    pub fn tighter(self, other: Self) -> Self {
        fn lower<T: PartialOrd>(a: Option<T>, b: Option<T>) -> Option<T> {
            if a.is_none() || (b.is_some() && b < a) { b } else { a }
        }
        Self {
            tokens: lower(self.tokens, other.tokens),
            cost: lower(self.cost, other.cost),
            requests: lower(self.requests, other.requests),
        }
    }
}

/// The budget of each trial, and of the run.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Budgets {
    /// For each attempt at a trial, less its judges.
    pub trial: Budget,
    /// For every request of the run.
    pub run: Budget,
}

/// How many trials may run at once, within `--jobs`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Concurrency {
    /// By a runtime's name.
    pub runtimes: BTreeMap<String, NonZeroUsize>,
    /// Also how many requests each may be serving.
    pub providers: BTreeMap<String, NonZeroUsize>,
}

impl Concurrency {
    /// Keeps the lower of each limit.
    pub(crate) fn tighten(&mut self, other: &Self) {
        for (own, other) in
            [(&mut self.runtimes, &other.runtimes), (&mut self.providers, &other.providers)]
        {
            for (name, limit) in other {
                let kept = own.entry(name.clone()).or_insert(*limit);
                *kept = (*kept).min(*limit);
            }
        }
    }
}
