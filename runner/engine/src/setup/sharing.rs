//! Keeps one result for each distinct start, for as long as some trial needs it.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use proofmark_evidence::Digest;
use proofmark_grade::Fault;
use proofmark_spec::{Case, PathSet, Plan, PlannedTrial, Suite};
use tokio_util::task::TaskTracker;

use super::recipe::Recipe;
use super::result::{SetUp, SetUpImage};
use crate::workspace::Intent;

/// How many results are kept that no waiting trial needs, in case a round is added. A dataset may
/// have a start for each row, and all of them would fill the disk.
const SPARE: usize = 8;

/// The results of a run's setups.
#[derive(Default)]
pub(crate) struct Setups {
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    starts: HashMap<Digest, Shared>,
    /// Each case's start, by its suite's place, its own, and that of a cell.
    of_case: HashMap<(usize, usize, usize), Digest>,
    /// The starts that nothing waits for, the oldest first.
    spare: VecDeque<Digest>,
}

#[derive(Default)]
struct Shared {
    unfinished_trials: usize,
    results: HashMap<Variant, Slot>,
}

/// What a trial's runtime adds to its case's start.
#[derive(PartialEq, Eq, Hash)]
struct Variant {
    sandbox: &'static str,
    home: Option<PathBuf>,
}

/// It is locked while the setup runs.
type Slot = Arc<tokio::sync::Mutex<Option<Outcome>>>;

#[derive(Clone)]
enum Made {
    Directories(Arc<SetUp>),
    Image(Arc<SetUpImage>),
}

enum Outcome {
    Made(Made),
    /// For a trial that had been retried this often.
    Failed(Fault, u32),
}

impl Setups {
    /// The result of this recipe, which is followed unless it has been.
    pub async fn get(&self, recipe: &Recipe<'_>, retries: u32) -> Result<Arc<SetUp>, Fault> {
        let follow = async { Ok(Made::Directories(Arc::new(recipe.follow().await?))) };
        match self.share(recipe, retries, follow).await? {
            Made::Directories(result) => Ok(result),
            Made::Image(_) => unreachable!("a start with an image is another start"),
        }
    }

    /// The same for a case with an image, whose recipe `follow` follows in a container.
    pub async fn get_image(
        &self,
        recipe: &Recipe<'_>,
        retries: u32,
        follow: impl Future<Output = Result<SetUpImage, Fault>>,
    ) -> Result<Arc<SetUpImage>, Fault> {
        match self
            .share(recipe, retries, async { Ok(Made::Image(Arc::new(follow.await?))) })
            .await?
        {
            Made::Image(result) => Ok(result),
            Made::Directories(_) => unreachable!("a start with no image is another start"),
        }
    }

    /// A failure stands for all the trials that have been retried no more often than the one which
    /// met it.
    async fn share(
        &self,
        recipe: &Recipe<'_>,
        retries: u32,
        follow: impl Future<Output = Result<Made, Fault>>,
    ) -> Result<Made, Fault> {
        let variant =
            Variant { sandbox: recipe.sandbox.guarantees().name, home: recipe.home.clone() };
        let start = identity(recipe.suite, recipe.case);
        let slot = self
            .ledger
            .lock()
            .starts
            .entry(start)
            .or_default()
            .results
            .entry(variant)
            .or_default()
            .clone();
        let mut outcome = slot.lock().await;
        match &*outcome {
            Some(Outcome::Made(result)) => return Ok(result.clone()),
            Some(Outcome::Failed(fault, then)) if retries <= *then => return Err(fault.clone()),
            _ => {}
        }
        if !recipe.cancel.is_cancelled() {
            recipe.notices.post(format!("setting up {}/{}", recipe.suite.name, recipe.case.id));
        }
        let result = follow.await;
        *outcome = Some(match &result {
            Ok(result) => Outcome::Made(result.clone()),
            Err(fault) => Outcome::Failed(fault.clone(), retries),
        });
        result
    }

    /// Notes the trials that are about to run.
    pub fn expect(&self, plan: &Plan, trials: impl Iterator<Item = PlannedTrial>) {
        let Ledger { starts, of_case, spare } = &mut *self.ledger.lock();
        for trial in trials.filter(|trial| plan.shape(*trial).setup.is_some()) {
            let place = (trial.suite, trial.case, trial.cell);
            if !of_case.contains_key(&place)
                && let Ok(case) = plan.case(trial)
            {
                of_case.insert(place, identity(plan.suite(trial), &case));
            }
            if let Some(start) = of_case.get(&place) {
                starts.entry(*start).or_default().unfinished_trials += 1;
                spare.retain(|other| other != start);
            }
        }
    }

    /// Keeps a case's result until it is [released](Self::release), for a trial that nobody expected.
    pub fn hold(&self, suite: &Suite, case: &Case) {
        let (start, mut ledger) = (identity(suite, case), self.ledger.lock());
        ledger.starts.entry(start).or_default().unfinished_trials += 1;
        ledger.spare.retain(|other| *other != start);
    }

    /// Notes that an expected trial has had its last attempt.
    pub fn finish(&self, trial: PlannedTrial, tidying: &TaskTracker) {
        let mut ledger = self.ledger.lock();
        if let Some(start) = ledger.of_case.get(&(trial.suite, trial.case, trial.cell)).copied() {
            ledger.release(start, tidying);
        }
    }

    /// The same, for a trial that nobody expected.
    pub fn release(&self, suite: &Suite, case: &Case, tidying: &TaskTracker) {
        self.ledger.lock().release(identity(suite, case), tidying);
    }

    /// Removes every result.
    pub fn clear(&self, tidying: &TaskTracker) {
        let starts = std::mem::take(&mut *self.ledger.lock()).starts;
        starts.into_values().for_each(|shared| shared.remove(tidying));
    }
}

impl Ledger {
    fn release(&mut self, start: Digest, tidying: &TaskTracker) {
        let Some(shared) = self.starts.get_mut(&start) else { return };
        shared.unfinished_trials = shared.unfinished_trials.saturating_sub(1);
        if shared.unfinished_trials == 0 {
            self.spare.retain(|other| *other != start);
            self.spare.push_back(start);
        }
        if self.spare.len() > SPARE
            && let Some(oldest) = self.spare.pop_front().and_then(|old| self.starts.remove(&old))
        {
            oldest.remove(tidying);
        }
    }
}

impl Shared {
    fn remove(self, tidying: &TaskTracker) {
        for slot in self.results.into_values() {
            tidying.spawn_blocking(move || {
                if let Some(Outcome::Made(Made::Directories(result))) = slot.blocking_lock().take()
                {
                    result.template.remove();
                }
            });
        }
    }
}

/// What makes a start distinct, as far as its spec says.
fn identity(suite: &Suite, case: &Case) -> Digest {
    let included = case.include.as_ref().map(PathSet::written);
    let own = (
        &case.workspace,
        &case.layers,
        included,
        &case.files,
        &case.image,
        &case.setup,
        Intent::of(case),
    );
    let shared = (&suite.directory, &suite.env, &suite.pass_env, &suite.secrets, &suite.mounts);
    Digest::of(format!("{:?}", (own, shared, suite.setup_limit(case))).as_bytes())
}
