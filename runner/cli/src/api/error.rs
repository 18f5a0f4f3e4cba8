//! What can go wrong.

use crate::exit::{Exit, Stop};

/// Any error of your own code.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why there is no result. A trial that fails or breaks is a result, and not one of these.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A spec or an option is wrong, or needs what the host did not register. Nothing ran.
    #[error("{0}")]
    Invalid(String),
    /// The evidence could not be written or read.
    #[error("{0}")]
    Evidence(String),
    /// A sink under [`OnFailure::FailRun`](crate::OnFailure::FailRun) failed.
    #[error("an event sink failed: {0}")]
    Sink(#[source] BoxError),
    /// The runtime is missing, or cannot do what a session asked of it.
    #[error("{0}")]
    Unsupported(String),
    /// A session broke or has ended.
    #[error("{0}")]
    Session(String),
    /// A session's token was cancelled.
    #[error("the session was cancelled")]
    Cancelled,
}

/// Not a `From`, which would put an inner type in the API.
pub fn public(stop: impl Into<Stop>) -> Error {
    match stop.into() {
        Stop { exit: Exit::Usage, message } => Error::Invalid(message),
        Stop { message, .. } => Error::Evidence(message),
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        let exit = if matches!(error, Error::Invalid(_)) { Exit::Usage } else { Exit::Evidence };
        Self { exit, message: error.to_string() }
    }
}
