//! Carries a [`Session`](super::session::Session)'s orders to the trial in this process.

use std::collections::HashMap;

use parking_lot::Mutex;
use proofmark_engine::{Ask, Feed, Said};
use proofmark_evidence::{RunDir, Status};
use proofmark_runtimes::{Capability, Control};
use proofmark_spec::Turn;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use super::error::{Error, public};
use super::host::Host;
use super::job::Job;
use super::plan::steps;
use super::report::{self, Report};

/// One turn, as a host asks for it.
#[derive(Default, Serialize, Deserialize)]
pub struct TurnOrder {
    pub branch: usize,
    /// With none, the turn reads the history.
    pub prompt: Option<String>,
    pub script: Value,
    pub fork: bool,
}

/// How a turn ended.
pub type TurnResult = Result<Said, (Status, String)>;

/// A session that is open, in this process or in a keeper.
pub struct Line {
    pub run: RunDir,
    pub capabilities: Vec<Capability>,
    pub conductor: Box<dyn Conductor>,
    pub report: JoinHandle<Result<Report, Error>>,
}

/// What a session's methods come down to.
pub trait Conductor: Send + Sync {
    /// Queues a turn. The receiver is closed if the session ends first.
    fn ask(&self, order: TurnOrder) -> Result<oneshot::Receiver<TurnResult>, Error>;
    /// Acts on a branch's latest turn. Returns whether that is still running.
    fn control(&self, branch: usize, control: Control) -> bool;
    fn close(&self);
}

struct InProcess {
    asks: mpsc::UnboundedSender<Option<Ask>>,
    /// To the latest turn of each branch.
    controls: Mutex<HashMap<usize, mpsc::UnboundedSender<Control>>>,
}

impl TurnOrder {
    /// Refuses a script that is not one.
    pub fn turn(&self) -> Result<Turn, Error> {
        let (prompt, script) = (self.prompt.clone(), steps(&self.script).map_err(public)?);
        Ok(Turn { history: prompt.is_none(), prompt, script, fork: self.fork, ..Turn::default() })
    }
}

impl Conductor for InProcess {
    fn ask(&self, order: TurnOrder) -> Result<oneshot::Receiver<TurnResult>, Error> {
        let (branch, turn) = (order.branch, order.turn()?);
        let ((sender, controls), (reply, result)) = (mpsc::unbounded_channel(), oneshot::channel());
        self.controls.lock().insert(branch, sender);
        let _ = self.asks.send(Some(Ask { branch, turn, controls, reply }));
        Ok(result)
    }

    fn control(&self, branch: usize, control: Control) -> bool {
        self.controls.lock().get(&branch).is_some_and(|turn| turn.send(control).is_ok())
    }

    fn close(&self) {
        let _ = self.asks.send(None);
    }
}

impl Line {
    /// Starts the job's runtime in this process, and returns once it is ready.
    pub async fn open(host: Host, job: Job) -> Result<Self, Error> {
        let ((asks, receiver), (opened, ready)) = (mpsc::unbounded_channel(), oneshot::channel());
        let (started, mut start) = mpsc::unbounded_channel();
        let feed = Feed { asks: receiver, opened: Some(opened) };
        let report = tokio::spawn(async move {
            host.run_fed(job, Some(feed), |run| drop(started.send(run.clone()))).await
        });
        let (Ok(capabilities), Ok(run)) = (ready.await, start.try_recv()) else {
            let trial = joined(report).await?.trials.remove(0);
            return Err(failure(trial.status, trial.reason.unwrap_or_default()));
        };
        let conductor = Box::new(InProcess { asks, controls: Default::default() });
        Ok(Self { run, capabilities, conductor, report })
    }
}

/// Waits for a session's report.
pub async fn joined(report: JoinHandle<Result<Report, Error>>) -> Result<Report, Error> {
    report.await.unwrap_or_else(|panic| Err(Error::Session(panic.to_string())))
}

/// The error for a session or a turn that ended so.
pub fn failure(status: report::Status, reason: String) -> Error {
    match status {
        report::Status::Unsupported => Error::Unsupported(reason),
        report::Status::Cancelled => Error::Cancelled,
        _ => Error::Session(reason),
    }
}
