//! The model side of a trial: the four wire formats, the scripted model, and the gateway through
//! which every runtime reaches either that or a real provider.

mod conversation;
mod gateway;
mod provider;
mod recording;
mod scripted;
mod sse;
mod wire;

pub use conversation::{Conversation, Image, Message, Reply, Tool};
pub use gateway::{
    Gateway, Halt, LastReply, Meter, Permit, Route, RouteSetup, Spending, TurnSetup, TurnWire,
    Upstream,
};
pub use provider::{Endpoint, Providers};
pub use recording::{Recording, Texts};
pub use scripted::{Dialect, Toolless, example_of};
pub use wire::{Piece, Request, texts_of};
