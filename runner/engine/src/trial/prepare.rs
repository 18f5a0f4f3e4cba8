//! Makes the workspace that the agent starts from.

use std::path::PathBuf;
use std::sync::Arc;

use fs_err as fs;
use proofmark_evidence::payload::Stream;
use proofmark_evidence::{Payload, Source};
use proofmark_grade::{Fault, REASON_BYTES, blocking};
use proofmark_runtimes::{Binding, ModelAccess};
use proofmark_sandbox::{
    Ending, Phase, Program, Scratch, copy_file, copy_tree, place, unlock_tree,
};
use proofmark_spec::Command;

use super::attempt::Attempt;
use crate::workspace::Start;

impl Attempt<'_> {
    /// What `setup` or a task's Dockerfile changed is part of the start, and so not the agent's.
    pub(super) async fn prepare_workspace(&self) -> Result<Arc<Start>, Fault> {
        let start = Arc::new(self.run.sources.start(self.case, &self.run.log).await?);
        self.lay_out(start.clone()).await?;
        let copies = self.case.task.as_ref().map(|task| task.copies.clone()).unwrap_or_default();
        if self.case.setup.is_none() && copies.is_empty() {
            return Ok(start);
        }
        self.scratch.make()?;
        let workspace = self.scratch.workspace();
        let copy = move || {
            copies.iter().try_for_each(|(from, to)| match from.is_dir() {
                true => fs::create_dir_all(workspace.join(to))
                    .and_then(|()| copy_tree(from, &workspace.join(to))),
                false => place(&workspace, to, |file| copy_file(from, file)),
            })
        };
        blocking("copy the task's files", copy).await?;
        let output = match &self.case.setup {
            Some(command) => Some(Box::pin(self.set_up(command)).await?),
            None => None,
        };
        Start::as_it_is(&self.scratch.workspace(), output, &self.run.log).await.map(Arc::new)
    }

    /// A trial with nothing to copy gets its directories only if a tool or a check needs them.
    async fn lay_out(&self, start: Arc<Start>) -> Result<(), Fault> {
        if !start.is_empty() {
            self.scratch.make()?;
            let workspace = self.scratch.workspace();
            blocking("copy the workspace", move || start.lay_out(&workspace)).await?;
        }
        if self.bound.binding.team.is_empty() {
            self.copy_home(&self.bound.binding, self.scratch.clone()).await?;
        }
        Ok(())
    }

    /// A workflow step's home also gets what `setup` left in the trial's.
    pub(super) async fn copy_home(
        &self,
        binding: &Binding,
        scratch: Arc<Scratch>,
    ) -> Result<(), Fault> {
        let set_up = (self.case.setup.is_some() && scratch.home() != self.scratch.home())
            .then(|| PathBuf::from(self.scratch.home()));
        let sources: Vec<_> =
            set_up.into_iter().chain(binding.cell.runtime.config.home.clone()).collect();
        let login_files = match &binding.access {
            Ok(ModelAccess::Login { files, .. }) => files.clone(),
            _ => Vec::new(),
        };
        if sources.is_empty() && login_files.is_empty() {
            return Ok(());
        }
        scratch.make()?;
        let callers = binding.host.home().map(PathBuf::from).unwrap_or_default();
        let copy = move || {
            sources.iter().try_for_each(|source| copy_tree(source, &scratch.home()))?;
            unlock_tree(&scratch.home());
            login_files.iter().try_for_each(|file| {
                place(&scratch.home(), file, |copy| copy_file(&callers.join(file), copy))
            })
        };
        blocking("copy the home", copy).await
    }

    /// Returns the end of its output.
    async fn set_up(&self, command: &Command) -> Result<String, Fault> {
        let sandbox = self.sandbox(&self.bound.binding, self.scratch.clone())?;
        let (program, limit) = (Program::new(command.argv(), Phase::Setup), self.timeout().0);
        let ran = self.run.cancel.run_until_cancelled(sandbox.run(&program, limit)).await;
        sandbox.wait_for_stopped().await;
        let finished = ran.ok_or_else(Fault::interrupted)??;
        let output = finished.tail(self.log.redactor(), REASON_BYTES / 2);
        let how = match &finished.ending {
            Some(Ending::Exited(0)) => return Ok(output),
            Some(Ending::Exited(code)) => format!("exited {code}"),
            Some(ending) => ending.to_string(),
            None => format!("did not end within {limit:?}"),
        };
        Err(Fault::machinery(format!("setup `{command}` {how}: {output}")))
    }

    /// Says what went before `trial.started`.
    pub(super) async fn note_preparation(&self, start: &Start) {
        if let Some(output) = &start.setup_output {
            self.log
                .emit(Source::Runner, Payload::log(Stream::Stdout, format!("setup: {output}")))
                .await;
        }
        if let Some(image) = self.case.task.as_ref().and_then(|task| task.image.as_ref()) {
            self.log
                .warn(
                    "image_not_used",
                    format!("this machine's own system stands in for the image {image}"),
                )
                .await;
        }
    }
}
