//! Counts the trials that wait for each revision, so that its copy does not outlast them.

use std::collections::HashMap;

use proofmark_spec::suite::Workspace;
use proofmark_spec::{Plan, PlannedTrial};
use tokio_util::task::TaskTracker;

use super::sources::{SourceKey, Sources, key_of};

/// How many unfinished trials start from each revision.
pub(super) type Demand = HashMap<SourceKey, usize>;

impl Sources {
    /// Notes the trials that are about to run.
    pub fn expect(&self, plan: &Plan, trials: impl Iterator<Item = PlannedTrial>) {
        let mut demand = self.demand.lock();
        for key in trials.filter_map(|trial| revision_of(plan, trial)) {
            if let Some(Workspace::Revision(revision)) = &key.0 {
                self.copier.remotes.packs.expect(revision);
            }
            *demand.entry(key).or_default() += 1;
        }
    }

    /// Notes that an expected trial has had its last attempt.
    pub fn finish(&self, plan: &Plan, trial: PlannedTrial, tidying: &TaskTracker) {
        let Some(key) = revision_of(plan, trial) else { return };
        let mut demand = self.demand.lock();
        let Some(waiting) = demand.get_mut(&key) else { return };
        *waiting = waiting.saturating_sub(1);
        if *waiting == 0
            && let Some(copied) = self.release(&key)
        {
            tidying.spawn_blocking(move || drop(copied));
        }
    }
}

fn revision_of(plan: &Plan, trial: PlannedTrial) -> Option<SourceKey> {
    plan.shape(trial).workspace.as_ref().filter(|it| matches!(it, Workspace::Revision(_)))?;
    key_of(&*plan.case(trial).ok()?)
}
