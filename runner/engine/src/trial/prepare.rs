//! Makes the workspace and the homes that a trial starts from.

use std::path::PathBuf;
use std::sync::Arc;

use proofmark_evidence::payload::Stream;
use proofmark_evidence::{Payload, Source};
use proofmark_grade::{Fault, blocking, runs_code};
use proofmark_runtimes::Binding;
use proofmark_sandbox::{Scratch, copy_file, copy_tree, place, unlock_tree};

use super::attempt::Attempt;
use crate::setup::{Recipe, editable};
use crate::workspace::{Spares, Start};

impl Attempt<'_> {
    /// What `setup` changed is part of the start, and so not the agent's.
    pub(super) async fn prepare_workspace(&self) -> Result<Arc<Start>, Fault> {
        if self.case.image.is_some() {
            return Box::pin(self.start_containers()).await;
        } else if self.case.setup.is_some() {
            let began = tokio::time::Instant::now();
            let awaited = Box::pin(self.await_setup()).await;
            *self.shared_wait.lock() += began.elapsed();
            awaited?;
        }
        // A copy that is given up ends when the trial's directories are removed.
        let laid_out = self.run.cancel.run_until_cancelled(Box::pin(self.lay_out())).await;
        laid_out.ok_or_else(Fault::interrupted)?
    }

    async fn await_setup(&self) -> Result<(), Fault> {
        let binding = &self.bound.binding;
        let recipe = Recipe {
            suite: self.suite,
            case: self.case,
            sandbox: self.sandbox(binding, Arc::new(self.scratch.sibling()))?,
            home: binding.cell.runtime.config.home.clone().filter(|_| self.sets_up_own_home()),
            sources: &self.run.sources,
            spares: self.spares(),
            log: &self.run.log,
            notices: &self.run.sandboxes.notices,
            cancel: &self.run.cancel,
        };
        let result = self.run.setups.get(&recipe, self.retries).await?;
        self.set_up.get_or_init(|| result);
        Ok(())
    }

    /// Whether `setup` runs in the home that the trial's one agent will have.
    fn sets_up_own_home(&self) -> bool {
        self.case.setup.is_some() && self.case.image.is_none() && self.bound.binding.team.is_empty()
    }

    async fn lay_out(&self) -> Result<Arc<Start>, Fault> {
        let binding = &self.bound.binding;
        let has_commands = runs_code(self.case, Some(&binding.cell.harness));
        let start = match self.set_up.get() {
            Some(result) => result.lay_out(&self.scratch, self.spares()).await?,
            None => self.copy_source().await?,
        };
        if has_commands && self.case.has_source() {
            let sandbox = self.sandbox(binding, self.scratch.clone())?;
            editable::refuse(self.case, start.clone(), &sandbox).await?;
        }
        if binding.team.is_empty() {
            self.copy_home(binding, self.scratch.clone()).await?;
        }
        if let Some(result) = self.set_up.get() {
            if !binding.team.is_empty() && result.template.names_home() {
                result.fill_home(&self.scratch, &self.scratch).await?;
            }
            if has_commands {
                result.fill_home(&self.checks, &self.scratch).await?;
            }
        }
        Ok(start)
    }

    /// A trial with nothing to copy gets its directories only if a tool or a check needs them.
    async fn copy_source(&self) -> Result<Arc<Start>, Fault> {
        let (sources, log, workspace) =
            (&self.run.sources, &self.run.log, self.scratch.workspace());
        let mut start = sources.start(self.case, log).await?;
        if !start.is_empty() {
            self.scratch.make()?;
            let (scratch, spares) = (self.scratch.clone(), self.spares());
            let copy = move || start.lay_out_for(&scratch, spares.as_deref());
            start = blocking("copy the workspace", copy).await?;
        }
        sources.hand_over(self.case, Arc::new(start), &workspace, log).await
    }

    /// With no sandbox, a program could outlive its trial or set the clock, so nothing goes by stamps.
    fn spares(&self) -> Option<Arc<Spares>> {
        let agents = self.bound.binding.agents();
        let is_confined = agents.iter().all(|(_, agent)| agent.guarantees().confines_agents);
        (is_confined && self.bound.binding.guarantees().confines_agents)
            .then(|| self.run.spares.clone())
    }

    /// Fills an agent's home: with what `setup` left there, its runtime's `home`, and its login.
    pub(super) async fn copy_home(
        &self,
        binding: &Binding,
        scratch: Arc<Scratch>,
    ) -> Result<(), Fault> {
        if let Some(result) = self.set_up.get() {
            result.fill_home(&scratch, &self.scratch).await?;
        }
        let source = binding.cell.runtime.config.home.clone().filter(|_| !self.sets_up_own_home());
        let login_files = binding.login_files().to_vec();
        if source.is_none() && login_files.is_empty() {
            return Ok(());
        }
        scratch.make()?;
        let (callers, home) =
            (binding.host.home().map(PathBuf::from).unwrap_or_default(), scratch.home());
        let copy = move || {
            if let Some(source) = source {
                copy_tree(&source, &home)?;
                // A read-only checkout must not keep the runtime from writing its own state.
                unlock_tree(&home);
            }
            let copy = |file: &PathBuf| place(&home, file, |to| copy_file(&callers.join(file), to));
            login_files.iter().try_for_each(copy)
        };
        blocking("copy the home", copy).await
    }

    /// Keeps what the agent did to its home from the checks, once it is gone.
    pub(super) fn retire_home(&self) -> Result<(), Fault> {
        self.set_up.get().map_or(Ok(()), |result| result.retire_home(&self.scratch, &self.checks))
    }

    /// Says what went before `trial.started`.
    pub(super) async fn note_preparation(&self, start: &Start) {
        if let Some(output) = &start.setup_output {
            self.log
                .emit(Source::Runner, Payload::log(Stream::Stdout, format!("setup: {output}")))
                .await;
        }
        if let Some(task) = self.task() {
            task.note_limits().await;
        }
    }
}
