//! The turns of a session, which come from the embedding program.

use proofmark_evidence::{Status, Usage};
use proofmark_runtimes::{Capability, Control};
use proofmark_spec::Turn;
use tokio::sync::{mpsc, oneshot};

/// A session's turns. It ends when `asks` is closed, or is sent `None`.
pub struct Feed {
    pub asks: mpsc::UnboundedReceiver<Option<Ask>>,
    /// Told once the runtime is ready.
    pub opened: Option<oneshot::Sender<Vec<Capability>>>,
}

/// One turn to take.
pub struct Ask {
    /// The first conversation is 0, and each fork has the next number.
    pub branch: usize,
    pub turn: Turn,
    /// What is done to the turn while it runs.
    pub controls: mpsc::UnboundedReceiver<Control>,
    pub reply: oneshot::Sender<Result<Said, (Status, String)>>,
}

/// The end of a turn.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Said {
    pub branch: usize,
    pub text: String,
    pub interrupted: bool,
    pub usage: Usage,
}
