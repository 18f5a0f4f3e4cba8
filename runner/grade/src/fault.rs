//! What cuts an attempt short.

use proofmark_evidence::Status;
use proofmark_evidence::payload::StoredFault;
use proofmark_gateway::Halt;

/// The most of a reason that is stored.
pub const REASON_BYTES: usize = 4096;

/// Something that went wrong in an attempt. It has no kind that could stand for a pass.
#[derive(Debug, Clone, PartialEq)]
pub struct Fault {
    /// Whose it is.
    pub kind: FaultKind,
    /// The cause, in words for the user.
    pub reason: String,
    /// What a fallback could replace, if that might mend it.
    pub blame: Option<Blame>,
}

/// Whose a fault is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FaultKind {
    /// The agent did something wrong.
    Agent,
    /// The agent used up its time or its budget.
    OutOfTime,
    /// Something other than the agent broke, so its work cannot be judged.
    Machinery,
    /// This machine or this runtime cannot do what the spec asks.
    Unsupported,
    /// The run was stopped.
    Cancelled,
}

/// What a fallback could replace.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Blame {
    /// The model, or its provider.
    Model,
    /// The runtime.
    Runtime,
}

impl FaultKind {
    /// The status of a trial that this fault decides.
    pub fn status(self) -> Status {
        match self {
            Self::Agent => Status::Fail,
            Self::OutOfTime => Status::Timeout,
            Self::Machinery => Status::Error,
            Self::Unsupported => Status::Unsupported,
            Self::Cancelled => Status::Cancelled,
        }
    }

    /// The kind that gives this status. None gives a pass, so a fault that claims one is an error.
    pub fn of(status: Status) -> Self {
        match status {
            Status::Fail => Self::Agent,
            Status::Timeout => Self::OutOfTime,
            Status::Error | Status::Pass => Self::Machinery,
            Status::Unsupported => Self::Unsupported,
            Status::Cancelled => Self::Cancelled,
        }
    }

    /// Whether it counts against the agent. Such a fault is never retried or excused.
    pub fn is_agents(self) -> bool {
        matches!(self, Self::Agent | Self::OutOfTime)
    }
}

impl Fault {
    /// A fault that no fallback could mend.
    pub fn new(kind: FaultKind, reason: impl Into<String>) -> Self {
        Self { kind, reason: reason.into(), blame: None }
    }

    /// The agent did something wrong.
    pub fn agent(reason: impl Into<String>) -> Self {
        Self::new(FaultKind::Agent, reason)
    }

    /// The agent used up its time or its budget.
    pub fn out_of_time(reason: impl Into<String>) -> Self {
        Self::new(FaultKind::OutOfTime, reason)
    }

    /// Something other than the agent broke.
    pub fn machinery(reason: impl Into<String>) -> Self {
        Self::new(FaultKind::Machinery, reason)
    }

    /// What the spec asks cannot be done here.
    pub fn unsupported(reason: impl Into<String>) -> Self {
        Self::new(FaultKind::Unsupported, reason)
    }

    /// The run was interrupted.
    pub fn interrupted() -> Self {
        Self::new(FaultKind::Cancelled, "the run was interrupted")
    }

    /// Lets a fallback take over, but only from an attempt that could not be judged.
    pub fn blaming(self, blame: Blame) -> Self {
        let was_unjudged = matches!(self.kind, FaultKind::Machinery | FaultKind::Unsupported);
        Self { blame: was_unjudged.then_some(blame), ..self }
    }
}

impl From<Halt> for Fault {
    fn from(halt: Halt) -> Self {
        Self::new(FaultKind::of(halt.status), halt.reason)
    }
}

impl From<&StoredFault> for Fault {
    fn from(stored: &StoredFault) -> Self {
        Self::new(FaultKind::of(stored.status), stored.reason.clone())
    }
}

impl From<proofmark_sandbox::Error> for Fault {
    fn from(error: proofmark_sandbox::Error) -> Self {
        match error {
            proofmark_sandbox::Error::UnsetVariable { .. } => Self::unsupported(error.to_string()),
            _ => Self::machinery(error.to_string()),
        }
    }
}

/// Runs file work off the async threads. Its failure is the machinery's.
pub async fn blocking<T: Send + 'static>(
    what: &str,
    work: impl FnOnce() -> std::io::Result<T> + Send + 'static,
) -> Result<T, Fault> {
    let done = tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|panic| Err(std::io::Error::other(panic)));
    done.map_err(|error| Fault::machinery(format!("cannot {what}: {error}")))
}
