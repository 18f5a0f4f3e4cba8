//! List prices, from the table that Pydantic's genai-prices keeps.

use std::sync::Once;

use genai_prices::{PriceRequest, Usage, UsageKey};
use parking_lot::Mutex;
use proofmark_evidence::payload::Rates;

/// The crate is pinned to this version, which the evidence names.
const SOURCE: &str = "genai-prices 0.2.1";

const MILLION: f64 = 1e6;

/// Whose prices in the table are a provider's.
#[derive(Clone, PartialEq)]
pub enum PriceList {
    /// Those under this name.
    Named(&'static str),
    /// Those of whoever is at this address, if the table knows it.
    At(String),
}

impl PriceList {
    /// Today's rates for a request of this size.
    pub(crate) fn rates(&self, model: &str, input_tokens: u64) -> Option<Rates> {
        // A search that finds nothing tries every model's pattern.
        static UNLISTED: Mutex<Vec<(PriceList, String)>> = Mutex::new(Vec::new());
        if UNLISTED.lock().iter().any(|(list, name)| list == self && name == model) {
            return None;
        }
        let rates = self.look_up(model, input_tokens);
        UNLISTED.lock().extend(rates.is_none().then(|| (self.clone(), model.to_owned())));
        rates
    }

    /// The table gives only totals, so each rate comes from a request with only that kind of token.
    fn look_up(&self, model: &str, input_tokens: u64) -> Option<Rates> {
        let input = input_tokens.max(1) as f64;
        let total = |more: &[(UsageKey, f64)]| {
            let mut usage = Usage::from([(UsageKey::INPUT_TOKENS, input)]);
            for (key, count) in more {
                usage.insert(key.clone(), *count);
            }
            let request = match self {
                Self::Named(id) => PriceRequest::new(model, &usage).with_provider_id(id),
                Self::At(url) => PriceRequest::new(model, &usage).with_provider_api_url(url),
            };
            genai_prices::calculate(&request).ok().map(|price| price.total_price)
        };
        let rounded = |rate: f64| (rate * MILLION).round() / MILLION;
        let rate = |more: &[(UsageKey, f64)]| Some(rounded(total(more)? / input * MILLION));
        let written = (UsageKey::CACHE_WRITE_TOKENS, input);
        Some(Rates {
            source: SOURCE.into(),
            input: rate(&[])?,
            output: rounded(total(&[(UsageKey::OUTPUT_TOKENS, MILLION)])? - total(&[])?),
            cached_input: rate(&[(UsageKey::CACHE_READ_TOKENS, input)])?,
            cache_write: rate(std::slice::from_ref(&written))?,
            cache_write_1h: rate(&[written, (UsageKey::CACHE_WRITE_1H_TOKENS, input)])?,
        })
    }

    /// Reads the table while the agent starts, and not while it waits for a reply. The thread is
    /// its own, since only once that ends can the others use the gaps that the reading leaves.
    pub(super) fn warm() {
        static BEGUN: Once = Once::new();
        let read = || _ = genai_prices::Calculator::bundled();
        BEGUN.call_once(|| drop(std::thread::Builder::new().spawn(read)));
    }
}
