//! A conversation that the host leads, turn by turn. It is one trial, with evidence like any other.

use std::sync::Arc;

use parking_lot::Mutex;
use proofmark_engine::{Ask, Feed, Said};
use proofmark_runtimes::Control;
use proofmark_spec::Turn;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio_util::sync::DropGuard;

use super::error::{Error, public};
use super::host::Host;
use super::job::Job;
use super::plan::steps;
use super::report::{Report, Status, Usage};

/// What the user says. Text converts into one.
#[derive(Debug, Clone)]
pub struct Prompt {
    text: String,
    script: Value,
}

impl Prompt {
    /// With the scripted model's steps, as a suite writes them.
    pub fn scripted(text: impl Into<String>, steps: Value) -> Self {
        Self { text: text.into(), script: steps }
    }
}

impl<T: Into<String>> From<T> for Prompt {
    fn from(text: T) -> Self {
        Self::scripted(text, Value::Null)
    }
}

/// The end of a turn.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Reply {
    /// The agent's last message.
    pub text: String,
    /// The turn was cut short.
    pub interrupted: bool,
    /// As the gateway counted it.
    pub usage: Usage,
}

/// An open conversation. Share it by reference to steer a turn while another task awaits it.
/// Dropping it, and all its forks, cancels it.
pub struct Session {
    trial: Arc<SessionState>,
    branch: usize,
    /// To the latest turn.
    controls: Mutex<Option<mpsc::UnboundedSender<Control>>>,
}

struct SessionState {
    asks: mpsc::UnboundedSender<Option<Ask>>,
    capabilities: Vec<&'static str>,
    run: Mutex<Option<JoinHandle<Result<Report, Error>>>>,
    _cancel: DropGuard,
}

impl Host {
    /// Starts the runtime of a [`Job::session`], and returns once it is ready.
    pub async fn session(&self, job: Job) -> Result<Session, Error> {
        if job.request.manifest.prompt.is_none() {
            return Err(Error::Invalid("a session takes `Job::session()`, and not a suite".into()));
        }
        let ((asks, receiver), (opened, ready)) = (mpsc::unbounded_channel(), oneshot::channel());
        let (host, _cancel) = (self.clone(), job.request.execution.cancel.clone().drop_guard());
        let run = tokio::spawn(async move {
            host.run_fed(job, Some(Feed { asks: receiver, opened: Some(opened) })).await
        });
        let Ok(capabilities) = ready.await else {
            let trial = joined(run).await?.trials.remove(0);
            return Err(failure(trial.status, trial.reason.unwrap_or_default()));
        };
        let capabilities = capabilities.into_iter().map(|capability| capability.as_str()).collect();
        Ok(Session {
            trial: Arc::new(SessionState {
                asks,
                capabilities,
                run: Mutex::new(Some(run)),
                _cancel,
            }),
            branch: 0,
            controls: Mutex::default(),
        })
    }
}

impl Session {
    /// Which of `steer`, `interrupt`, `fork`, `history` and the rest the runtime offers.
    pub fn capabilities(&self) -> &[&'static str] {
        &self.trial.capabilities
    }

    /// Takes a turn. One that breaks, or that runs out of time, ends the session.
    pub async fn prompt(&self, prompt: impl Into<Prompt>) -> Result<Reply, Error> {
        self.ask(turn(prompt.into())?).await.map(Reply::of)
    }

    /// Copies the conversation, and takes a turn in the copy: some runtimes make it only then. The
    /// two share the workspace, and take their turns one at a time.
    pub async fn fork(&self, prompt: impl Into<Prompt>) -> Result<(Self, Reply), Error> {
        let said = self.ask(Turn { fork: true, ..turn(prompt.into())? }).await?;
        Ok((
            Self { trial: self.trial.clone(), branch: said.branch, controls: Mutex::default() },
            Reply::of(said),
        ))
    }

    /// The runtime's own record of the conversation, with `user:` or `assistant:` before each message.
    pub async fn history(&self) -> Result<String, Error> {
        self.ask(Turn { history: true, ..Turn::default() }).await.map(|said| said.text)
    }

    /// Says more to the turn that is running. Returns whether one was.
    pub fn steer(&self, text: impl Into<String>) -> Result<bool, Error> {
        self.control("steer", Control::Steer(text.into()))
    }

    /// Stops the turn that is running. Returns whether one was.
    pub fn interrupt(&self) -> Result<bool, Error> {
        self.control("interrupt", Control::Interrupt)
    }

    /// Ends the runtime, for its forks too, and seals the evidence.
    pub async fn close(self) -> Result<Report, Error> {
        let _ = self.trial.asks.send(None);
        let run = self.trial.run.lock().take();
        joined(run.ok_or_else(ended)?).await
    }

    async fn ask(&self, turn: Turn) -> Result<Said, Error> {
        let ((sender, controls), (reply, said)) = (mpsc::unbounded_channel(), oneshot::channel());
        *self.controls.lock() = Some(sender);
        self.trial
            .asks
            .send(Some(Ask { branch: self.branch, turn, controls, reply }))
            .map_err(|_| ended())?;
        said.await
            .map_err(|_| ended())?
            .map_err(|(status, reason)| failure(Status::of(status), reason))
    }

    fn control(&self, capability: &str, control: Control) -> Result<bool, Error> {
        if !self.capabilities().contains(&capability) {
            return Err(Error::Unsupported(format!("the runtime does not offer `{capability}`")));
        }
        Ok(self.controls.lock().as_ref().is_some_and(|turn| turn.send(control).is_ok()))
    }
}

impl Reply {
    fn of(Said { text, interrupted, usage, .. }: Said) -> Self {
        Self { text, interrupted, usage: Usage::of(usage) }
    }
}

fn turn(Prompt { text, script }: Prompt) -> Result<Turn, Error> {
    Ok(Turn { prompt: Some(text), script: steps(&script).map_err(public)?, ..Turn::default() })
}

async fn joined(run: JoinHandle<Result<Report, Error>>) -> Result<Report, Error> {
    run.await.unwrap_or_else(|panic| Err(Error::Session(panic.to_string())))
}

fn ended() -> Error {
    Error::Session("the session has ended".into())
}

fn failure(status: Status, reason: String) -> Error {
    match status {
        Status::Unsupported => Error::Unsupported(reason),
        Status::Cancelled => Error::Cancelled,
        _ => Error::Session(reason),
    }
}
