//! What a `setup` left, and how each trial is given it.

use std::sync::Arc;

use fs_err as fs;
use proofmark_evidence::payload::SetupRun;
use proofmark_grade::{Fault, blocking};
use proofmark_sandbox::{Mount, Sandbox, Scratch, Snapshot, Subtrees, Template};
use tokio_util::task::TaskTracker;

use crate::workspace::{SourceCopy, Spares, Start};

/// A workspace and a home that have been set up.
pub(crate) struct SetUp {
    pub(super) start: Arc<Start>,
    pub template: Template,
    pub record: SetupRun,
    /// The template reads from here what `setup` left untouched.
    pub(super) _source: Option<Arc<SourceCopy>>,
}

/// An image in which a `setup` has run. It is removed once nothing holds it.
pub(crate) struct SetUpImage {
    pub snapshot: Arc<Snapshot>,
    pub record: SetupRun,
    pub output: String,
    pub removing: TaskTracker,
}

impl Drop for SetUpImage {
    fn drop(&mut self) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let snapshot = self.snapshot.clone();
            self.removing.spawn_on(async move { snapshot.remove().await }, &runtime);
        }
    }
}

impl SetUp {
    /// Fills a trial's workspace, and gives the start that its diff is taken against.
    pub async fn lay_out(
        self: &Arc<Self>,
        trial: &Arc<Scratch>,
        spares: Option<Arc<Spares>>,
    ) -> Result<Arc<Start>, Fault> {
        trial.make()?;
        trial.set_origin(&self.record.directory);
        let (own, trial) = (self.clone(), trial.clone());
        let copy = move || {
            let workspace = trial.workspace();
            let Self { start, template, .. } = &*own;
            let copy = |parts: &Subtrees| template.copy_workspace_to(&workspace, parts, &trial);
            let stamped = match spares {
                Some(spares) => spares.fill(&trial, (start, template.relocated()), copy)?,
                None => copy(&Subtrees::whole()).map(|()| None)?,
            };
            let mut start = start.relocated(template.relocated().collect(), &workspace)?;
            start.stamped = stamped;
            Ok(Arc::new(start))
        };
        blocking("copy what `setup` made", copy).await
    }

    /// Fills the home of a trial's agent, of one of its steps, or of its checks.
    pub async fn fill_home(
        self: &Arc<Self>,
        owner: &Arc<Scratch>,
        trial: &Arc<Scratch>,
    ) -> Result<(), Fault> {
        owner.make()?;
        let (own, owner, trial) = (self.clone(), owner.clone(), trial.clone());
        blocking("copy the home", move || own.template.copy_home_to(&owner, &trial)).await
    }

    /// Lets programs with a home of their own read the trial's, if something leads there, as a
    /// virtual environment does whose interpreter `setup` downloaded.
    pub fn show_home(&self, sandbox: &mut Sandbox, trial: &Scratch) {
        if sandbox.scratch.home() != trial.home() && self.template.names_home() {
            let home = Mount { source: trial.home(), writable: false };
            sandbox.layout.mounts.push(home);
        }
    }

    /// Once the agent is gone, has the path of its home lead to the checks' own. So nothing that it
    /// changed there, where no diff looks, decides a check.
    pub fn retire_home(&self, trial: &Scratch, checks: &Scratch) -> Result<(), Fault> {
        if !checks.is_made() || !self.template.names_home() {
            return Ok(());
        }
        let home = trial.home();
        fs::rename(&home, home.with_extension("used"))
            .and_then(|()| fs::os::unix::fs::symlink(checks.home(), &home))
            .map_err(|error| Fault::machinery(format!("cannot put the home back: {error}")))
    }
}
