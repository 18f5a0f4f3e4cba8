//! What a host and a keeper say, each as a line of JSON.

use std::path::PathBuf;

use proofmark_evidence::payload::{QuestionAsked, ToolCalled};
use proofmark_evidence::{Labels, RunManifest};
use proofmark_runtimes::{Capability, Control};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::OwnedReadHalf;
use tokio::sync::mpsc;

use crate::api::conductor::{TurnOrder, TurnResult};
use crate::api::error::Error;
use crate::api::gate::GateRequest;
use crate::api::job::Patience;

/// A host and a keeper of different releases may mean different things by a message.
pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The session that a keeper is started for.
#[derive(Serialize, Deserialize)]
pub(super) struct Commission {
    pub version: String,
    pub store: PathBuf,
    pub helper: PathBuf,
    pub manifest: RunManifest,
    pub replay: Option<String>,
    pub gate: GateRequest,
    pub reports: Option<PathBuf>,
    pub sign_key: Option<PathBuf>,
    pub labels: Labels,
    pub patience: Patience,
    /// Whether these wait for a host.
    pub relays_approvals: bool,
    pub relays_questions: bool,
}

/// An [`Error`] on its way to a host.
#[derive(Serialize, Deserialize)]
pub(super) enum Refusal {
    Invalid(String),
    Unsupported(String),
    Other(String),
}

/// From a host.
#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    /// Makes the caller the session's host.
    Attach {
        version: String,
    },
    Turn(TurnOrder),
    Control(usize, Control),
    Answer(u64, Answer),
    Close,
    Cancel,
}

/// From a keeper.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Notice {
    /// `running` has the branch of each turn that has not ended, oldest first. If there is none,
    /// `last` is how the last one did.
    Welcome {
        capabilities: Vec<Capability>,
        forks: usize,
        running: Vec<usize>,
        last: Option<TurnResult>,
    },
    Refused(String),
    /// The oldest turn that was running has ended.
    TurnEnded(TurnResult),
    Waiting(u64, Matter),
    /// That matter's deadline has passed, or its turn has ended.
    Withdrawn(u64),
    Displaced,
}

/// What an agent waits for a host to answer.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Matter {
    Approval(ToolCalled),
    Question(QuestionAsked),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Answer {
    Approval(bool),
    Question(Option<String>),
}

/// A keeper's last word, of what the log cannot say.
#[derive(Default, Serialize, Deserialize)]
pub struct Ending {
    /// Why there is no result, as when the reports could not be written.
    pub failure: Option<String>,
    pub reports: Option<PathBuf>,
    pub sign_key: Option<PathBuf>,
    pub allow_unsupported: bool,
    pub warnings: Vec<String>,
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(message) => Self::Invalid(message),
            Error::Unsupported(message) => Self::Unsupported(message),
            other => Self::Other(other.to_string()),
        }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Invalid(message) => Self::Invalid(message),
            Refusal::Unsupported(message) => Self::Unsupported(message),
            Refusal::Other(message) => Self::Session(message),
        }
    }
}

/// The messages that come from the other side.
pub(super) struct Inbox<R = OwnedReadHalf>(Lines<BufReader<R>>);

impl<R: AsyncRead + Unpin> Inbox<R> {
    pub fn new(reader: R) -> Self {
        Self(BufReader::new(reader).lines())
    }

    /// `None` once the other side has gone, or has said something else. It is safe to cancel.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Option<T> {
        serde_json::from_str(&self.0.next_line().await.ok()??).ok()
    }
}

pub(super) fn line(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("a message is JSON")
}

/// Sending never waits, so a side that has stalled holds up no agent.
pub(super) fn split<T: Serialize + Send + 'static>(
    stream: UnixStream,
) -> (Inbox, mpsc::UnboundedSender<T>) {
    let ((reader, mut writer), (sender, mut outbox)) =
        (stream.into_split(), mpsc::unbounded_channel());
    tokio::spawn(async move {
        while let Some(text) = outbox.recv().await.map(|message: T| line(&message) + "\n") {
            if writer.write_all(text.as_bytes()).await.is_err() {
                break;
            }
        }
    });
    (Inbox::new(reader), sender)
}
