//! The model side of a trial: the gateway through which every runtime reaches a model.
//!
//! Each module uses only those before it:
//!
//! - `wire` has the vendors' formats, and the [`Conversation`], [`Request`] and [`Reply`] in them.
//! - `translate` carries a request and its reply from one format to another.
//! - `upstream` has what answers: an [`Upstream`] is a provider, a script or a [`Recording`].
//! - `server` has the [`Gateway`], which gives each trial a [`Route`], keeps its budgets and records
//!   its exchanges.
//! - `proxy` has the [`Proxy`], which rules on a trial's other connections and records them.

#![warn(missing_docs)]

mod proxy;
mod server;
mod translate;
mod upstream;
mod wire;

pub use proxy::{Dialer, NetworkRules, Proxy, TaskNetwork, Traffic};
pub use server::{
    Gateway, Halt, Meter, Permit, Route, RouteConfig, Sighting, Spending, TurnConfig, TurnWire,
    WaitClock,
};
#[cfg(fuzzing)]
pub use upstream::fuzz_replay;
pub use upstream::{
    Dialect, Endpoint, PriceList, Providers, Recording, RequestOutline, Texts, Toolless, Upstream,
    chatgpt, example_of, with_causes,
};
pub use wire::push_streamed;
pub use wire::{
    AnswerForm, Conversation, Image, MALFORMED_CALL, Message, Piece, Reply, Request, Tool,
    ToolChoice, texts_of, without_reasoning,
};

/// A reply is the same wherever its bytes are split. The first two bytes choose the format and the place.
#[cfg(fuzzing)]
pub fn fuzz_stream(input: &[u8]) {
    use proofmark_spec::Wire;
    let [form, place, bytes @ ..] = input else { return };
    let wire = [Wire::Anthropic, Wire::Responses, Wire::Chat, Wire::Gemini][usize::from(form % 4)];
    let decode = |size: usize| {
        let mut decoder = wire::Decoder::new(wire, form % 8 < 4);
        bytes.chunks(size).for_each(|piece| decoder.feed(piece));
        decoder.finish()
    };
    assert_eq!(decode(usize::MAX), decode(usize::from(*place) + 1));
}

/// A translated reply is whole only if the provider's was, and then says the same.
#[cfg(fuzzing)]
pub fn fuzz_translation(input: &[u8]) {
    translate::fuzz::check(input);
}

/// Gives the text to each reader of a request's target, its path, or a provider's words.
#[cfg(fuzzing)]
pub fn fuzz_text(text: &str) {
    proxy::fuzz::check(text);
    upstream::fuzz_text(text);
    if let Some((wire, path)) = Request::recognize(text) {
        assert_eq!(Request::recognize(path), Some((wire, path)));
        assert!(path.split('/').all(|part| part != ".."));
    }
    let answer = without_reasoning(text);
    assert!(text.ends_with(answer) && without_reasoning(answer) == answer);
}
