//! Makes the workspace that the agent starts from.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::sync::Arc;

use proofmark_evidence::payload::Stream;
use proofmark_evidence::{Payload, Source, Status};
use proofmark_runtimes::process::{Confinement, FixedPaths, Surroundings, View};
use proofmark_runtimes::{Binding, ModelAccess, Scratch, copy_tree, place};
use proofmark_spec::suite::HarborTask;
use proofmark_spec::{Command, Model};

use super::{Attempt, REASON_BYTES};
use crate::verdict::{Verdict, blocking};
use crate::workspace::Start;

impl Attempt<'_> {
    /// What `setup` or a task's Dockerfile changed is part of the start, and so not the agent's.
    pub(super) async fn outset(&self) -> Result<Arc<Start>, Verdict> {
        let start = Arc::new(self.run.sources.start(self.case, &self.run.log).await?);
        self.lay_out(start.clone()).await?;
        let copies = self.case.task.as_ref().map(|task| task.copies.clone()).unwrap_or_default();
        if self.case.setup.is_none() && copies.is_empty() {
            return Ok(start);
        }
        self.scratch.make().map_err(Verdict::error)?;
        let workspace = self.scratch.workspace();
        let copy = move || {
            copies.iter().try_for_each(|(from, to)| match from.is_dir() {
                true => fs::create_dir_all(workspace.join(to))
                    .and_then(|()| copy_tree(from, &workspace.join(to))),
                false => place(&workspace, to, |file| fs::copy(from, file).map(drop)),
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
    async fn lay_out(&self, start: Arc<Start>) -> Result<(), Verdict> {
        if !start.is_empty() {
            self.scratch.make().map_err(Verdict::error)?;
            let workspace = self.scratch.workspace();
            blocking("copy the workspace", move || start.lay_out(&workspace)).await?;
        }
        if self.bound.binding.team.is_empty() {
            self.furnish_home(&self.bound.binding, self.scratch.clone()).await?;
        }
        Ok(())
    }

    /// A workflow step's home also gets what `setup` left in the trial's.
    pub(super) async fn furnish_home(
        &self,
        binding: &Binding,
        scratch: Arc<Scratch>,
    ) -> Result<(), Verdict> {
        let set_up = (self.case.setup.is_some() && scratch.home() != self.scratch.home())
            .then(|| self.scratch.home());
        let sources: Vec<_> =
            set_up.into_iter().chain(binding.cell.runtime.config.home.clone()).collect();
        let login_files = match &binding.access {
            Ok(ModelAccess::Login { files, .. }) => files.clone(),
            _ => Vec::new(),
        };
        if sources.is_empty() && login_files.is_empty() {
            return Ok(());
        }
        scratch.make().map_err(Verdict::error)?;
        let copy = move || {
            sources.iter().try_for_each(|source| copy_tree(source, &scratch.home()))?;
            let callers = std::env::home_dir().unwrap_or_default();
            login_files.iter().try_for_each(|file| {
                place(&scratch.home(), file, |copy| fs::copy(callers.join(file), copy).map(drop))
            })
        };
        blocking("copy the home", copy).await
    }

    /// Returns the end of its output.
    async fn set_up(&self, command: &Command) -> Result<String, Verdict> {
        let mut surroundings = self.surroundings(&self.bound.binding, self.scratch.clone())?;
        surroundings.bubblewrap =
            surroundings.bubblewrap.map(|sandbox| Arc::new(sandbox.with_network()));
        let (argv, workspace) = (command.argv(), self.scratch.workspace());
        let view = View { writable_workspace: true, ..View::default() }.showing_command(&argv);
        let limit = self.timeout().0;
        let run = surroundings.run(&argv, &workspace, Confinement::Sandbox(view), limit);
        let ran = self.run.cancel.run_until_cancelled(run).await;
        surroundings.quiet().await;
        let finished = ran.ok_or_else(Verdict::interrupted)?.map_err(Verdict::error)?;
        let output = finished.tail(self.log.redactor(), REASON_BYTES / 2);
        match finished.code {
            Some(0) => Ok(output),
            Some(code) => Err(Verdict::error(format!("setup `{command}` exited {code}: {output}"))),
            None => Err(Verdict::error(format!(
                "setup `{command}` did not end within {limit:?}: {output}"
            ))),
        }
    }

    /// Says what went before `trial.started`.
    pub(super) async fn note_outset(&self, start: &Start) {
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

    /// With a Harbor task's paths and variables. Only a script is shown the reference solution.
    pub(super) fn furnished(
        binding: &Binding,
        mut surroundings: Surroundings,
        task: &HarborTask,
    ) -> Result<Surroundings, Verdict> {
        let (solution, logs) =
            (task.directory.join("solution"), surroundings.scratch.root().join("logs"));
        surroundings.scratch.make().map_err(Verdict::error)?;
        let folders = ["agent", "artifacts", "verifier"].map(|name| logs.join(name));
        folders
            .iter()
            .try_for_each(fs::create_dir_all)
            .map_err(|error| Verdict::error(format!("cannot make /logs: {error}")))?;
        let is_shown = matches!(binding.model, Model::Scripted(_)) && solution.is_dir();
        let fixed = FixedPaths {
            workdir: Some(task.workdir.clone()),
            read_only: is_shown.then_some((solution, "/solution")).into_iter().collect(),
            writable: vec![(logs, "/logs")],
        };
        let network = binding.cell.harness.policy.network && task.agent_network;
        surroundings.bubblewrap =
            surroundings.bubblewrap.map(|sandbox| Arc::new(sandbox.with(fixed, network)));
        surroundings.environment.extend(task_variables(&task.env, &surroundings.environment)?);
        Ok(surroundings)
    }
}

/// `${NAME}` is taken from what the suite passes on, so that a task cannot help itself to a key.
pub(crate) fn task_variables(
    written: &BTreeMap<String, String>,
    passed: &BTreeMap<String, OsString>,
) -> Result<Vec<(String, OsString)>, Verdict> {
    let resolve = |value: &str| {
        let Some(reference) = value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'))
        else {
            return Ok(value.into());
        };
        let (name, default) = reference
            .split_once(":-")
            .map_or((reference, None), |(name, default)| (name, Some(default.into())));
        passed.get(name).cloned().or(default).ok_or_else(|| {
            Verdict::new(Status::Unsupported, format!("the task needs the variable {name}; set it, and list it in `secrets` or `pass_env`"))
        })
    };
    written.iter().map(|(name, value)| Ok((name.clone(), resolve(value)?))).collect()
}
