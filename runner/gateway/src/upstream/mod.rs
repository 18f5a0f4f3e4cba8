//! Where replies come from. Each trial has one [`Upstream`]:
//!
//! - a real provider, which is an [`Endpoint`] that [`Providers`] resolves once a run;
//! - the case's [`Script`], whose steps a [`Dialect`] turns into the runtime's own tool calls;
//! - the [`Recording`] of an earlier trial, whose replies each answer one `Question`.

pub mod chatgpt;
mod connection;
mod family;
mod fit;
mod key;
mod outline;
mod presets;
mod prices;
mod provider;
mod question;
mod replay;
mod scripted;
mod trouble;

use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use connection::end_to_end;
pub use connection::with_causes;
pub(crate) use fit::{Remedy, fit_to_model};
pub use outline::RequestOutline;
pub use prices::PriceList;
pub use provider::{Endpoint, Providers};
pub use question::Texts;
pub(crate) use question::steady_digest;
pub use replay::Recording;
pub use scripted::{Dialect, Toolless, example_of};
pub(crate) use scripted::{Move, Script, input_tokens, side_reply};
pub(crate) use trouble::Trouble;

/// What answers a trial's model requests.
#[derive(Clone)]
pub enum Upstream {
    /// The case's script.
    Scripted,
    /// A real provider.
    Provider(Arc<Endpoint>),
    /// An earlier trial's replies, and this trial's directory, which takes the place of that one's.
    Replay(Arc<Recording>, PathBuf),
}

impl Upstream {
    /// The real provider, if it is one.
    pub fn endpoint(&self) -> Option<&Endpoint> {
        match self {
            Self::Provider(endpoint) => Some(endpoint),
            _ => None,
        }
    }
}

/// The text is a model's name, a provider's refusal, and the wait that it asks for.
#[cfg(fuzzing)]
pub(crate) fn fuzz_text(text: &str) {
    use axum::http::{HeaderMap, HeaderValue, header};
    use serde_json::json;

    let _ = (family::claude(text), family::gemini(text));
    assert!(!family::needs_responses(text) || family::is_openai_reasoner(text));

    let (wire, body) = (proofmark_spec::Wire::Chat, json!({"max_tokens": 64_000}));
    let request = crate::Request::new(wire, String::new(), HeaderMap::new(), body);
    for remedy in Remedy::candidates(text, &request) {
        assert!(!matches!(remedy, Remedy::LowerLimit(..1024 | 64_000..)));
    }

    let wait = HeaderValue::from_str(text).ok().map(|wait| (header::RETRY_AFTER, wait));
    let body = json!({"error": {"details": [{"retryDelay": text}]}});
    Trouble::asked_wait(&HeaderMap::from_iter(wait), &body);
}

/// The text is a part of a request that is held against a recording.
#[cfg(fuzzing)]
pub fn fuzz_replay(text: &str) {
    question::fuzz_comparison(text);
    replay::fuzz_secrets(text);
}
