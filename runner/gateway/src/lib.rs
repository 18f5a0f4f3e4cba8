//! The model side of a trial: the four wire formats, the scripted model, and the gateway through
//! which every runtime reaches either that or a real provider.

mod conversation;
mod provider;
mod recording;
mod scripted;
mod server;
mod sse;
mod wire;

pub use conversation::{Conversation, Image, Message, Reply, Tool};
pub use provider::{Endpoint, Providers};
pub use recording::{Recording, Texts};
pub use scripted::{Dialect, Toolless, example_of};
pub use server::{
    Gateway, Halt, LastReply, Meter, Permit, Route, RouteConfig, Spending, TurnConfig, TurnWire,
    Upstream,
};
pub use wire::{Piece, Request, texts_of};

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
