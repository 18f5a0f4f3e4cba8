//! Runs a `setup`, in directories that no trial works in.

use std::path::PathBuf;
use std::sync::Arc;

use fs_err as fs;
use proofmark_evidence::payload::SetupRun;
use proofmark_evidence::{Digest, Log};
use proofmark_grade::{Fault, REASON_BYTES, blocking};
use proofmark_sandbox::{
    Ending, HostPath, Phase, Program, Sandbox, Template, copy_tree, unlock_tree,
};
use proofmark_spec::suite::paths_in;
use proofmark_spec::{Case, Command, Suite};
use tokio_util::sync::CancellationToken;

use super::result::SetUp;
use crate::shared::notices::Notices;
use crate::workspace::{Sources, Spares, Start};

/// A larger file that a command names counts by its name alone.
const MAX_NAMED_BYTES: u64 = 64 << 20;

/// All that it takes to set up one start.
pub(crate) struct Recipe<'a> {
    pub suite: &'a Suite,
    pub case: &'a Case,
    /// Around directories of its own, beside those of the trials.
    pub sandbox: Sandbox,
    /// What the runtime's entry puts in the home.
    pub home: Option<PathBuf>,
    pub sources: &'a Sources,
    /// `None` where a program could change a file and leave no sign of it.
    pub spares: Option<Arc<Spares>>,
    pub log: &'a Log,
    pub notices: &'a Notices,
    pub cancel: &'a CancellationToken,
}

impl Recipe<'_> {
    /// The digest by which the evidence says what went into a setup.
    pub async fn inputs(&self) -> Result<Digest, Fault> {
        self.inputs_of(Arc::new(self.sources.start(self.case, self.log).await?)).await
    }

    pub(super) async fn follow(&self) -> Result<SetUp, Fault> {
        let made = self.cancel.run_until_cancelled(Box::pin(self.make())).await;
        self.sandbox.wait_for_stopped().await;
        let made = made.unwrap_or_else(|| Err(Fault::interrupted()));
        if made.is_err() {
            let scratch = self.sandbox.scratch.clone();
            let _ = tokio::task::spawn_blocking(move || scratch.remove()).await;
        }
        made
    }

    async fn make(&self) -> Result<SetUp, Fault> {
        let (scratch, workspace) = (self.sandbox.scratch.clone(), self.sandbox.scratch.workspace());
        let before = Arc::new(self.sources.start(self.case, self.log).await?);
        let inputs = self.inputs_of(before.clone()).await?;
        let before = self.lay_out(before).await?;
        let stamped = before.stamped.clone();
        let output = Some(self.run(&self.sandbox).await?);
        scratch.check_room()?;
        let start = Arc::new(before.after_setup(workspace.to_path_buf(), output, self.log).await?);
        let start = self.sources.hand_over(self.case, start, &workspace, self.log).await?;
        let directory = scratch.name().to_owned();
        let source = self.sources.copy_of(self.case).await?.filter(|_| stamped.is_some());
        let origin = source.as_ref().map(|copy| copy.root());
        let read =
            move || Template::of(scratch, origin.zip(stamped.as_ref().map(|it| &*it.stamps)));
        let template = blocking("read what `setup` made", read).await?;
        let record = SetupRun { directory, inputs, has_home: template.has_home() };
        Ok(SetUp { start, template, record, _source: source })
    }

    async fn lay_out(&self, start: Arc<Start>) -> Result<Arc<Start>, Fault> {
        let (scratch, spares) = (self.sandbox.scratch.clone(), self.spares.clone());
        scratch.make()?;
        let (home, configured) = (scratch.home(), self.home.clone());
        let copy = move || {
            let own = start.lay_out_for(&scratch, spares.as_deref())?;
            configured.iter().try_for_each(|source| copy_tree(source, &home))?;
            unlock_tree(&home);
            Ok(Arc::new(own))
        };
        blocking("copy the workspace", copy).await
    }

    /// The caller's files that it may read.
    pub fn reads(&self) -> Vec<HostPath> {
        let argv = self.case.setup.as_ref().map(Command::argv).unwrap_or_default();
        self.sandbox
            .showable([paths_in(&argv, self.suite), vec![self.suite.directory.clone()]].concat())
    }

    /// Runs the command, and returns the end of its output.
    pub async fn run(&self, sandbox: &Sandbox) -> Result<String, Fault> {
        let command = self.case.setup.as_ref().expect("only a case with a `setup` has a recipe");
        let program = Program { reads: self.reads(), ..Program::new(command.argv(), Phase::Setup) };
        let limit = self.suite.setup_limit(self.case);
        let finished = sandbox.run(&program, limit.0).await?;
        let output = finished.tail(self.log.redactor(), REASON_BYTES / 2);
        let how = match &finished.ending {
            Some(Ending::Exited(0)) => return Ok(output),
            Some(Ending::Exited(code)) => format!("exited {code}"),
            Some(ending) => ending.to_string(),
            None => format!("did not end within its `setup_timeout` of {limit}"),
        };
        Err(Fault::machinery(format!("setup `{command}` {how}: {output}")))
    }

    /// It depends neither on where the checkout is nor on any secret.
    async fn inputs_of(&self, before: Arc<Start>) -> Result<Digest, Fault> {
        let argv = self.case.setup.as_ref().map(Command::argv).unwrap_or_default();
        let (named, redactor) = (paths_in(&argv, self.suite), self.log.redactor().clone());
        let words = argv.join("\0").replace(&*self.suite.directory.to_string_lossy(), "");
        let sum = move || {
            let mut parts = vec![before.digest(), Digest::of(redactor.text(&words).as_bytes())];
            for path in named {
                if path
                    .metadata()
                    .is_ok_and(|found| found.is_file() && found.len() <= MAX_NAMED_BYTES)
                {
                    parts.push(Digest::of(&redactor.bytes(&fs::read(path).unwrap_or_default())));
                }
            }
            Ok(Digest::of(&Vec::from_iter(parts.iter().flat_map(Digest::bytes).copied())))
        };
        blocking("read what `setup` names", sum).await
    }
}
