//! The gateway's decision to end a trial.

use proofmark_evidence::Status;

/// Why the gateway stopped a trial.
#[derive(Debug, Clone)]
pub struct Halt {
    /// The status that this earns the trial.
    pub status: Status,
    /// The cause, in words for the user.
    pub reason: String,
}
