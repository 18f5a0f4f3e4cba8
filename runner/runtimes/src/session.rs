//! What the engine asks of any runtime.

use std::fmt::Display;

use async_trait::async_trait;
use proofmark_evidence::Usage;
use proofmark_evidence::payload::TurnOutcome;
use proofmark_gateway::Image;
use proofmark_sandbox::SandboxPath;
use tokio::sync::mpsc;

/// One conversation with a running agent. It is ready once it has performed [`Operation::Open`].
#[async_trait]
pub trait Session: Send + Sync {
    /// Carries out one operation. It may be dropped midway, after which only [`Self::close`] is called.
    async fn perform(
        &mut self,
        operation: Operation,
        controls: &mut mpsc::Receiver<Control>,
    ) -> Result<TurnEnd, Failure>;

    /// Takes in what trails the end of a turn, for a bounded time.
    async fn settle(&mut self) {}

    /// Returns once the runtime and every process that it started are gone.
    async fn close(&mut self, closing: Closing);

    /// What a later session needs in order to resume or fork this one.
    fn conversation(&self) -> Option<String>;

    /// False once the session can take no further turn, though its conversation can be resumed.
    fn is_usable(&self) -> bool {
        true
    }
}

/// Whether a session begins a conversation, or goes on from the one with this id.
#[derive(Debug, Clone, PartialEq)]
pub enum Start {
    Fresh,
    Resume(String),
    Fork(String),
}

/// One thing that a session is asked to do.
#[derive(Debug, Clone)]
pub enum Operation {
    /// The handshake.
    Open,
    Prompt(Prompt),
    SetModel(String),
    Compact,
    History,
}

/// What the user says in a turn.
#[derive(Debug, Clone, Default)]
pub struct Prompt {
    pub text: String,
    /// Each image, and a copy of it that the runtime can read.
    pub images: Vec<(Image, SandboxPath)>,
}

impl Prompt {
    /// Whether a runtime could take it for a slash command, though it is more than a command's name.
    pub(crate) fn could_pass_for_command(&self) -> bool {
        let is_name = |c: char| c.is_alphanumeric() || "-_:".contains(c);
        self.text.trim().strip_prefix('/').is_some_and(|rest| !rest.chars().all(is_name))
    }
}

/// Done to a turn while it runs.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub enum Control {
    Steer(String),
    Interrupt,
}

/// Why a session is closed, which decides how long it is given to exit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Closing {
    /// Its work is done.
    Finished,
    /// It will be resumed, so it gets longer to save its state.
    ToResume,
    /// It is still at work.
    Abort,
}

/// How an operation ended, in the runtime's own telling.
#[derive(Debug, Clone, PartialEq)]
pub struct TurnEnd {
    pub outcome: TurnOutcome,
    pub reason: Option<String>,
    pub usage: Usage,
    /// Set where the answer is not the last message, as for [`Operation::History`].
    pub output: Option<String>,
}

impl TurnEnd {
    pub fn new(outcome: TurnOutcome) -> Self {
        Self { outcome, reason: None, usage: Usage::default(), output: None }
    }

    pub fn completed() -> Self {
        Self::new(TurnOutcome::Completed)
    }

    pub fn failed(reason: impl Into<String>) -> Self {
        Self::new(TurnOutcome::Failed).because(reason)
    }

    /// The end of [`Operation::History`], from each message's role and text.
    pub fn history<'a>(messages: impl IntoIterator<Item = (&'a str, impl Display)>) -> Self {
        let lines: Vec<String> =
            messages.into_iter().map(|(role, text)| format!("{role}: {text}")).collect();
        Self { output: Some(lines.join("\n")), ..Self::completed() }
    }

    pub fn because(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }
}

/// An operation that did not reach an end.
#[derive(Debug, Clone, PartialEq)]
pub enum Failure {
    Broken(String),
    /// Found only once the runtime had described itself, or the workspace was in place.
    Unsupported(String),
}

impl From<String> for Failure {
    fn from(reason: String) -> Self {
        Self::Broken(reason)
    }
}

impl From<proofmark_sandbox::Error> for Failure {
    fn from(error: proofmark_sandbox::Error) -> Self {
        Self::Broken(error.to_string())
    }
}
