//! What every use of a plan begins with: its bindings, its models and its secrets.

use proofmark_evidence::{Error, Log, Redactor, Store};
use proofmark_runtimes::Binder;
use proofmark_spec::Plan;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::containers::Containers;
use crate::opening::opening;
use crate::options::{RunKind, RunOptions};
use crate::shared::fallbacks::{Choices, bind};
use crate::shared::models::Models;
use crate::shared::sandboxes::Sandboxes;
use crate::shared::scratch::remove_abandoned;
use crate::shared::secrets::redactor;
use crate::shared::state::RunState;
use crate::workspace::{Sources, Spares};

/// A plan that is bound to this machine, and has no log yet.
pub(crate) struct Groundwork {
    pub plan: Plan,
    pub bound: Vec<Vec<Choices>>,
    pub models: Models,
    pub redactor: Redactor,
    containers: Containers,
    tidying: TaskTracker,
}

impl Groundwork {
    pub async fn lay(plan: Plan, options: &mut RunOptions) -> Result<Self, Error> {
        options.cancel.run_until_cancelled(remove_abandoned(&options.machine)).await;
        let mut binder = Binder::new(&options.machine);
        binder.replaying = options.replay.as_ref().is_some_and(|replay| !replay.goes_live);
        binder.recorded_wires.extend(options.replay.iter().flat_map(|replay| replay.wires.clone()));
        (binder.probing, binder.hooks) = (options.kind == RunKind::Probe, options.hooks.clone());
        let bound = bind(&plan, &binder, options.jobs).await;
        let tidying = options.tidying.clone().unwrap_or_default();
        let earlier = options.resume.as_ref().map(|interrupted| &interrupted.run);
        Ok(Self {
            containers: Containers::new(tidying.clone(), earlier),
            models: Models::new(&plan, &binder, options.replay.take()),
            redactor: redactor(&plan, &binder, &bound)?,
            tidying,
            plan,
            bound,
        })
    }

    /// A new run's store can be kept out of them only once it has been made.
    pub fn sources(&self, options: &RunOptions) -> Sources {
        let private = options.private.iter().chain([&options.store]).cloned();
        Sources::new(&self.plan, options.machine.clone(), private)
    }

    pub fn into_state(self, options: &mut RunOptions, log: Log, sources: Sources) -> RunState {
        let Self { plan, bound, models, containers, tidying, .. } = self;
        RunState {
            sandboxes: Sandboxes::new(options.machine.clone(), &sources.private),
            sources,
            setups: Default::default(),
            listings: Default::default(),
            spares: Spares::new(options.jobs, tidying.clone()).into(),
            models,
            feed: options.feed.take().map(Into::into),
            cancel: options.cancel.child_token(),
            failed_fast: CancellationToken::new(),
            tidying,
            containers,
            plan,
            log,
            bound,
        }
    }
}

/// Does work that needs a run's state and makes no run. Its log is thrown away.
pub(crate) async fn rehearse<T>(
    plan: Plan,
    mut options: RunOptions,
    work: impl AsyncFnOnce(&RunState) -> T,
) -> Result<T, Error> {
    let groundwork = Groundwork::lay(plan, &mut options).await?;
    let scratch = options.machine.scratch();
    scratch.make().map_err(|error| Error::Usage(error.to_string()))?;
    let directory = Store::new(&scratch.root().join("store")).create_run()?;
    let first = opening(&directory, "rehearsal", &groundwork.plan, 0, Default::default());
    let log = Log::create(directory, groundwork.redactor.clone(), first).await?;
    let sources = groundwork.sources(&options);
    let run = groundwork.into_state(&mut options, log, sources);
    let done = work(&run).await;
    run.clear();
    run.tidying.wait().await;
    run.log.sync().await?;
    scratch.remove();
    Ok(done)
}
