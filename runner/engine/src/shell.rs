//! Lets a caller into a stored trial's sandbox.

use proofmark_evidence::{Error, Fingerprint};
use proofmark_sandbox::Sandbox;
use proofmark_spec::Plan;

use crate::groundwork::rehearse;
use crate::options::RunOptions;
use crate::trial::reenter;
use crate::workspace::StoredWorkspace;

/// Calls `visit` with the sandbox of the plan's one trial, which holds the stored files, and with
/// notes on what is not as it was. Nothing is recorded, and no agent runs.
pub async fn enter<T>(
    plan: Plan,
    options: RunOptions,
    stored: (StoredWorkspace, Option<&Fingerprint>),
    visit: impl AsyncFnOnce(&Sandbox, Vec<String>) -> T,
) -> Result<T, Error> {
    let visited = rehearse(plan, options, async |run| reenter(run, stored, visit).await).await?;
    visited.map_err(|fault| Error::Usage(format!("cannot enter the trial: {}", fault.reason)))
}
