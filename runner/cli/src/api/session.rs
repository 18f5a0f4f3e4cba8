//! A conversation that the host leads, turn by turn. It is one trial, with evidence like any other.

use std::sync::Arc;

use parking_lot::Mutex;
use proofmark_engine::Said;
use proofmark_runtimes::{Capability, Control};
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio_util::sync::DropGuard;

use super::conductor::{Conductor, Line, TurnOrder, TurnResult, failure, joined};
use super::error::Error;
use super::host::Host;
use super::job::Job;
use super::report::{Report, Status, Usage};
use crate::keeper::{self, Link};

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
/// Dropping it, and all its forks, cancels it, unless it is [detachable](Job::detachable).
pub struct Session {
    trial: Arc<SessionState>,
    branch: usize,
}

struct SessionState {
    id: String,
    conductor: Box<dyn Conductor>,
    capabilities: Vec<&'static str>,
    report: Mutex<Option<JoinHandle<Result<Report, Error>>>>,
    /// To its keeper, if it has one.
    link: Option<Arc<Link>>,
    _on_drop: DropGuard,
}

impl Host {
    /// Starts the runtime of a [`Job::session`], and returns once it is ready.
    pub async fn session(&self, mut job: Job) -> Result<Session, Error> {
        if job.request.manifest.prompt.is_none() {
            return Err(Error::Invalid("a session takes `Job::session()`, and not a suite".into()));
        } else if let Some(patience) = job.patience.take() {
            return keeper::open(self, job, patience).await.map(Session::kept);
        }
        let cancel = job.request.execution.cancel.clone().drop_guard();
        let mut line = Line::open(self.clone(), job).await?;
        line.capabilities.retain(|capability| *capability != Capability::Detach);
        Ok(Session::of(line, None, cancel))
    }

    /// Takes up a [detachable](Job::detachable) session by its [id](Session::id), in place of any
    /// other host. This host's sinks get every event whose `seq` is at least `cursor`, and its
    /// callbacks get the approvals and questions that are waiting.
    ///
    /// A session that has ended meanwhile still gives its events, and its report on
    /// [`close`](Session::close).
    pub async fn attach(&self, id: &str, cursor: u64) -> Result<Session, Error> {
        keeper::attach(self, id, cursor).await.map(Session::kept)
    }
}

impl Session {
    fn of(line: Line, link: Option<Arc<Link>>, _on_drop: DropGuard) -> Self {
        let state = SessionState {
            id: line.run.id().to_owned(),
            conductor: line.conductor,
            capabilities: line.capabilities.iter().map(|it| it.as_str()).collect(),
            report: Mutex::new(Some(line.report)),
            link,
            _on_drop,
        };
        Self { trial: Arc::new(state), branch: 0 }
    }

    fn kept((line, link): (Line, Arc<Link>)) -> Self {
        let hang_up = link.hang_up.clone().drop_guard();
        Self::of(line, Some(link), hang_up)
    }

    /// The id of its run.
    pub fn id(&self) -> &str {
        &self.trial.id
    }

    /// Which of `steer`, `interrupt`, `fork`, `history` and the rest the runtime offers. `detach` is
    /// among them only if a keeper hosts the session.
    pub fn capabilities(&self) -> &[&'static str] {
        &self.trial.capabilities
    }

    /// Takes a turn. One that breaks, or that runs out of time, ends the session.
    pub async fn prompt(&self, prompt: impl Into<Prompt>) -> Result<Reply, Error> {
        self.ask(Some(prompt.into()), false).await.map(Reply::of)
    }

    /// Copies the conversation, and takes a turn in the copy: some runtimes make it only then. The
    /// two share the workspace, and take their turns one at a time.
    pub async fn fork(&self, prompt: impl Into<Prompt>) -> Result<(Self, Reply), Error> {
        let said = self.ask(Some(prompt.into()), true).await?;
        Ok((Self { trial: self.trial.clone(), branch: said.branch }, Reply::of(said)))
    }

    /// The runtime's own record of the conversation, with `user:` or `assistant:` before each message.
    pub async fn history(&self) -> Result<String, Error> {
        self.ask(None, false).await.map(|said| said.text)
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
        self.trial.conductor.close();
        let report = self.trial.report.lock().take();
        joined(report.ok_or_else(|| self.ended())?).await
    }

    /// Leaves the session, and its forks, to its keeper. A turn that is running goes on. Returns the
    /// cursor from which [`Host::attach`] would give the events that this host's sinks have not had.
    pub async fn detach(&self) -> Result<u64, Error> {
        let link = self.link()?;
        link.hang_up.cancel();
        let report = self.trial.report.lock().take();
        if let Err(failed @ Error::Sink(_)) = joined(report.ok_or_else(|| self.ended())?).await {
            return Err(failed);
        }
        Ok(link.cursor())
    }

    /// After [`Host::attach`]: the end of the last turn that an earlier host asked for, once it has
    /// come. `None` if there was no turn, or if this has already been called.
    pub async fn last_reply(&self) -> Result<Option<Reply>, Error> {
        match self.link()?.take_inherited() {
            Some(result) => self.received(result).await.map(|said| Some(Reply::of(said))),
            None => Ok(None),
        }
    }

    /// For a detachable session: each fork that any host has made, in the order of making.
    pub fn forks(&self) -> Result<Vec<Self>, Error> {
        let fork = |branch| Self { trial: self.trial.clone(), branch };
        Ok((1..=self.link()?.forks()).map(fork).collect())
    }

    fn link(&self) -> Result<&Link, Error> {
        let refusal = "the session lives in this process; open it with `Job::detachable`";
        self.trial.link.as_deref().ok_or_else(|| Error::Unsupported(refusal.into()))
    }

    async fn ask(&self, prompt: Option<Prompt>, fork: bool) -> Result<Said, Error> {
        let (prompt, script) = prompt.map(|it| (it.text, it.script)).unzip();
        let order =
            TurnOrder { branch: self.branch, prompt, script: script.unwrap_or_default(), fork };
        self.received(self.trial.conductor.ask(order)?).await
    }

    async fn received(&self, result: oneshot::Receiver<TurnResult>) -> Result<Said, Error> {
        let result = result.await.map_err(|_| self.ended())?;
        result.map_err(|(status, reason)| failure(Status::of(status), reason))
    }

    fn control(&self, capability: &str, control: Control) -> Result<bool, Error> {
        if !self.capabilities().contains(&capability) {
            return Err(Error::Unsupported(format!("the runtime does not offer `{capability}`")));
        }
        Ok(self.trial.conductor.control(self.branch, control))
    }

    fn ended(&self) -> Error {
        let parting = self.trial.link.as_ref().and_then(|link| link.parting());
        Error::Session(parting.unwrap_or("the session has ended").into())
    }
}

impl Reply {
    fn of(Said { text, interrupted, usage, .. }: Said) -> Self {
        Self { text, interrupted, usage: Usage::of(usage) }
    }
}
