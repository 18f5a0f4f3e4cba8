//! Why a trial did not pass.

use proofmark_evidence::Status;
use proofmark_gateway::Halt;
use proofmark_runtimes::Failure;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Verdict {
    pub status: Status,
    pub reason: String,
    pub blame: Option<Blame>,
}

/// What a fallback could mend.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Blame {
    Model,
    Runtime,
}

impl Verdict {
    pub fn new(status: Status, reason: impl Into<String>) -> Self {
        Self { status, reason: reason.into(), blame: None }
    }

    /// Only what was not judged is anything's fault but the agent's.
    pub fn blaming(self, blame: Blame) -> Self {
        Self {
            blame: matches!(self.status, Status::Error | Status::Unsupported).then_some(blame),
            ..self
        }
    }

    pub fn error(reason: impl Into<String>) -> Self {
        Self::new(Status::Error, reason)
    }

    pub fn interrupted() -> Self {
        Self::new(Status::Cancelled, "the run was interrupted")
    }
}

impl From<Halt> for Verdict {
    fn from(halt: Halt) -> Self {
        Self::new(halt.status, halt.reason)
    }
}

impl From<Failure> for Verdict {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Broken(reason) => Self::error(reason),
            Failure::Unsupported(reason) => Self::new(Status::Unsupported, reason),
        }
    }
}

/// Runs file work off the async threads. Its failure is the machinery's.
pub(crate) async fn blocking<T: Send + 'static>(
    what: &str,
    work: impl FnOnce() -> std::io::Result<T> + Send + 'static,
) -> Result<T, Verdict> {
    let done = tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|panic| Err(std::io::Error::other(panic)));
    done.map_err(|error| Verdict::error(format!("cannot {what}: {error}")))
}

impl From<proofmark_sandbox::Error> for Verdict {
    fn from(error: proofmark_sandbox::Error) -> Self {
        Self::error(error.to_string())
    }
}
