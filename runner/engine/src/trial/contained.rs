//! What an attempt does for a case that has an image.

use std::sync::Arc;

use proofmark_evidence::payload::ContainerChanged;
use proofmark_evidence::{Payload, Source};
use proofmark_grade::Fault;
use proofmark_spec::{Case, Model, PlannedTrial};
use tokio::time::Instant;

use super::attempt::Attempt;
use crate::containers::{Site, TaskRun};
use crate::shared::state::RunState;
use crate::tickets::resume::Ticket;
use crate::workspace::Start;

impl Attempt<'_> {
    pub(super) fn site(&self) -> Site<'_> {
        Site {
            containers: &self.run.containers,
            sandboxes: &self.run.sandboxes,
            sources: &self.run.sources,
            setups: &self.run.setups,
            suite: self.suite,
            case: self.case,
            policy: Some(&self.bound.binding.cell.harness.policy),
            log: &self.log,
            traffic: &self.traffic,
            cancel: &self.run.cancel,
            retries: self.retries,
        }
    }

    pub(super) fn task(&self) -> Option<TaskRun<'_>> {
        TaskRun::new(self.site(), self.stack.get()?)
    }

    /// Whether no real model takes part, so that a task's solution may be shown.
    pub(super) fn is_scripted(&self) -> bool {
        self.bound.binding.agents().iter().all(|(_, agent)| {
            matches!(agent.model, Model::Scripted(_)) && !agent.descriptor.may_bring_its_model()
        })
    }

    /// Starts the containers, with the workspace and the runtimes in the main one.
    pub(super) async fn start_containers(&self) -> Result<Arc<Start>, Fault> {
        let (site, binding, machine) =
            (self.site(), &self.bound.binding, &self.run.sandboxes.machine);
        if !binding.team.is_empty()
            && self.case.task.as_ref().is_some_and(|task| task.steps.len() > 1)
        {
            return Err(Fault::unsupported(
                "harbor: a workflow cannot take a task of several steps",
            ));
        }
        let began = Instant::now();
        let shared = async {
            site.obtain_images().await?;
            site.set_up().await
        };
        let set_up = shared.await;
        *self.shared_wait.lock() += began.elapsed();
        let (set_up, mut guests) = (set_up?, Vec::new());
        for program in
            binding.agents().iter().filter_map(|(_, agent)| agent.program(&machine.unconfined()))
        {
            guests.push(machine.guest(Some(&program)).await?);
        }
        let stack = site.start(&self.scratch, guests, set_up).await?;
        let stack = self.stack.get_or_init(|| stack);
        if let Some(task) = self.task() {
            task.begin_step(0, self.is_scripted()).await?;
            stack.main.pull().await?;
        }
        let start = site.fill(stack, &self.scratch).await?;
        if binding.team.is_empty() {
            self.copy_home(binding, self.scratch.clone()).await?;
        }
        stack.main.mark(site.has_commands()).await?;
        Ok(start)
    }

    /// Shows the runner what has changed in the workspace.
    pub async fn pull(&self) -> Result<(), Fault> {
        let Some(stack) = self.stack.get() else { return Ok(()) };
        // A diff is still taken for a moment after a cancel, and a small workspace needs no more.
        let given_up = async {
            self.run.cancel.cancelled().await;
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        };
        tokio::select! {
            pulled = stack.main.pull() => Ok(pulled?),
            () = given_up => Err(Fault::interrupted()),
        }
    }

    /// Shows the agent what the runner has changed there, and nothing that a check left.
    pub async fn push(&self) -> Result<(), Fault> {
        let Some(stack) = self.stack.get() else { return Ok(()) };
        stack.main.withdraw(&self.checks).await?;
        Ok(stack.main.push().await?)
    }

    /// Mirrors the workspace as the agent left it, and records what else it changed.
    pub(super) async fn take_stock(&self) -> Result<(), Fault> {
        let Some(stack) = self.stack.get() else { return Ok(()) };
        self.pull().await?;
        let (survey, processes) =
            (stack.main.survey().await?, stack.main.process_count().await? as u64);
        let touched = if survey.count == 0 { survey.touched } else { Default::default() };
        let changed =
            ContainerChanged { paths: survey.paths, count: survey.count, touched, processes };
        self.log.emit(Source::Runner, Payload::ContainerChanged(changed)).await;
        Ok(())
    }
}

/// Pulls or builds a trial's images, so that its fingerprint can be taken before it begins.
pub(crate) async fn obtain_images(
    run: &RunState,
    trial: PlannedTrial,
    case: &Case,
) -> Result<(), Fault> {
    let attempt = Attempt::new(run, &run.plan.trial_id(trial), Ticket::first(trial), case);
    attempt.site().obtain_images().await
}
