//! A stored trial's surroundings, made again for a person.

use std::sync::Arc;

use fs_err as fs;
use proofmark_evidence::{Fingerprint, Part};
use proofmark_grade::{Fault, blocking};
use proofmark_sandbox::{Sandbox, unlock_tree};

use super::attempt::Attempt;
use crate::shared::state::RunState;
use crate::tickets::resume::Ticket;
use crate::workspace::StoredWorkspace;

/// Prepares the plan's one trial as a run would, puts the stored files in its workspace, and gives
/// `visit` the agent's sandbox with whatever is not as it was.
pub(crate) async fn reenter<T>(
    run: &RunState,
    (stored, then): (StoredWorkspace, Option<&Fingerprint>),
    visit: impl AsyncFnOnce(&Sandbox, Vec<String>) -> T,
) -> Result<T, Fault> {
    let trial = run.plan.trials[0];
    let (id, case) = (run.plan.trial_id(trial), run.case(trial).await?);
    let attempt = Attempt::new(run, &id, Ticket::first(trial), &case);
    let visited = async {
        run.sources.fetch(&case).await.map_or(Ok(()), Err)?;
        attempt.prepare_workspace().await?;
        let binding = &attempt.bound.binding;
        let mut sandbox = attempt.sandbox(binding, attempt.scratch.clone())?;
        if let Some(task) = attempt.task() {
            task.add_variables(&mut sandbox, false)?;
        }
        let variables = &binding.cell.runtime.config.env;
        sandbox
            .variables
            .extend(variables.iter().map(|(name, value)| (name.clone(), value.into())));

        let mut notes = attempt.put_back(stored).await?;
        let now = run.fingerprint(attempt.suite, Some(&case), (binding, &id)).await;
        let changes = then.zip(now).map(|(then, now)| then.changes(&now)).unwrap_or_default();
        let shape_it = [Part::Case, Part::Image, Part::Harness, Part::Settings];
        for part in changes.into_iter().filter(|part| shape_it.contains(part)) {
            notes.push(format!(
                "the trial's `{part}` has changed since it ran, and is as it is now"
            ));
        }
        Ok(visit(&sandbox, notes).await)
    };
    let visited = visited.await;
    attempt.remove_directories(None);
    visited
}

impl Attempt<'_> {
    async fn put_back(&self, stored: StoredWorkspace) -> Result<Vec<String>, Fault> {
        self.scratch.make()?;
        let scratch = Arc::clone(&self.scratch);
        let replace = move || {
            let (workspace, fresh) = (scratch.workspace(), scratch.root().join("fresh"));
            fs::rename(&*workspace, &*fresh)?;
            unlock_tree(&fresh);
            fs::create_dir(&*workspace)?;
            stored.write(&workspace, Some(&fresh))
        };
        let notes = blocking("rebuild the workspace", replace).await?;
        self.push().await.map(|()| notes)
    }
}
