//! Where replies come from. Each trial has one [`Upstream`]:
//!
//! - a real provider, which is an [`Endpoint`] that [`Providers`] resolves once a run;
//! - the case's [`Script`], whose steps a [`Dialect`] turns into the runtime's own tool calls;
//! - the [`Recording`] of an earlier trial, whose replies each answer one `Question`.

mod provider;
mod question;
mod replay;
mod scripted;

use std::path::PathBuf;
use std::sync::Arc;

pub use provider::{Endpoint, Providers};
pub(crate) use provider::{end_to_end, with_causes};
pub use question::Texts;
pub use replay::Recording;
pub use scripted::{Dialect, Toolless, example_of};
pub(crate) use scripted::{Move, Script, input_tokens, side_reply};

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
