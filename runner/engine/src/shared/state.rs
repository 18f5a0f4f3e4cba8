//! What all the trials of a run share.

use std::sync::Arc;

use proofmark_evidence::{Fingerprint, Log};
use proofmark_grade::{Fault, Listings};
use proofmark_runtimes::Binding;
use proofmark_spec::{Case, Plan, PlannedTrial, Suite};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::fallbacks::Choices;
use super::feed::Feed;
use super::models::Models;
use super::replay::Recordings;
use super::sandboxes::Sandboxes;
use crate::containers::Containers;
use crate::setup::Setups;
use crate::workspace::{Sources, Spares};

/// One run, while it is under way.
pub(crate) struct RunState {
    pub plan: Plan,
    pub log: Log,
    pub models: Models,
    pub feed: Option<tokio::sync::Mutex<Feed>>,
    pub sources: Sources,
    pub setups: Setups,
    pub listings: Listings,
    pub spares: Arc<Spares>,
    pub sandboxes: Sandboxes,
    pub containers: Containers,
    pub cancel: CancellationToken,
    /// Once this is set, no further trial starts.
    pub failed_fast: CancellationToken,
    /// The removal of finished trials' directories, which only the end of the run waits for.
    pub tidying: TaskTracker,
    /// By suite, then by cell.
    pub bound: Vec<Vec<Choices>>,
}

impl RunState {
    pub fn choices(&self, trial: PlannedTrial) -> &Choices {
        &self.bound[trial.suite][trial.cell]
    }

    /// Whether a retry, a fallback or an added trial may start.
    pub fn may_spend_more(&self) -> bool {
        !self.cancel.is_cancelled()
            && !self.failed_fast.is_cancelled()
            && self.models.meter.used_up().is_none()
    }

    /// A trial's case, with what its `fix` supplies.
    pub async fn case(&self, trial: PlannedTrial) -> Result<Arc<Case>, Fault> {
        let case =
            self.plan.case(trial).map_err(|problem| Fault::machinery(problem.to_string()))?;
        if case.fix.is_none() {
            return Ok(case);
        }
        let read =
            self.cancel.run_until_cancelled(Box::pin(self.sources.with_fix_read(case))).await;
        read.unwrap_or_else(|| Err(Fault::interrupted()))
    }

    /// Removes what the trials shared. The removal goes on in `tidying`.
    pub fn clear(&self) {
        self.setups.clear(&self.tidying);
        self.spares.clear();
        self.tidying.close();
    }

    /// A trial's fingerprint. There is none without a case, nor once the run is stopping.
    pub async fn fingerprint(
        &self,
        suite: &Suite,
        case: Option<&Case>,
        (binding, id): (&Binding, &str),
    ) -> Option<Box<Fingerprint>> {
        let (private, redactor) = (&self.sources.private, self.log.redactor());
        let (case, binding) = (case?, (binding, self.models.replay_of(id).map(Recordings::run)));
        let taken = async {
            let case = self.sources.pinned(case).await;
            let mut taken =
                self.models.fingerprints.of_trial(suite, &case, binding, private, redactor).await;
            self.containers.add_to(&mut taken, &case);
            taken
        };
        self.cancel.run_until_cancelled(Box::pin(taken)).await.map(Box::new)
    }
}
