//! Runs a `setup` in a container, and keeps all that it did there as an image.

use std::path::Path;
use std::sync::Arc;

use proofmark_evidence::Digest;
use proofmark_evidence::payload::SetupRun;
use proofmark_grade::Fault;
use proofmark_sandbox::Mount;

use super::site::Site;
use super::stack::Extras;
use super::workspace::lay_over;
use crate::setup::{Recipe, SetUpImage};

impl<'a> Site<'a> {
    /// The image that the case's `setup` leaves, if it has one. It is made once for all who start alike.
    pub async fn set_up(&self) -> Result<Option<Arc<SetUpImage>>, Fault> {
        if self.case.setup.is_none() {
            return Ok(None);
        }
        let recipe = self.recipe().await;
        self.setups.get_image(&recipe, self.retries, Box::pin(self.follow(&recipe))).await.map(Some)
    }

    /// The digest by which the evidence says what went into that.
    pub async fn setup_inputs(&self) -> Result<Digest, Fault> {
        self.recipe().await.inputs().await
    }

    async fn recipe(&self) -> Recipe<'a> {
        Recipe {
            suite: self.suite,
            case: self.case,
            sandbox: self.outer_sandbox(Arc::new(self.sandboxes.machine.scratch())).await,
            home: None,
            spares: None,
            sources: self.sources,
            log: self.log.log(),
            notices: &self.sandboxes.notices,
            cancel: self.cancel,
        }
    }

    async fn follow(&self, recipe: &Recipe<'_>) -> Result<SetUpImage, Fault> {
        let image = self.case.image.as_ref().expect("only such a case has a site");
        let (scratch, mut sandbox, facts) =
            (&recipe.sandbox.scratch, recipe.sandbox.clone(), self.image(image).await?);
        scratch.make()?;
        self.note_project(&mut sandbox);
        // Mounts are no part of a snapshot, so the suite's answers stay out of it.
        let workdir = self.workdir_of(image, &facts);
        let is_apart = |path: &Path| {
            workdir == "/" || !(path.starts_with(&workdir) || Path::new(&workdir).starts_with(path))
        };
        let mut reads = recipe.reads();
        reads.retain(|path| {
            sandbox.layout.project.iter().any(|root| path.starts_with(root)) && is_apart(path)
        });
        reads.retain(|path| {
            !sandbox.layout.mounts.iter().any(|mount| path.starts_with(&mount.source))
        });
        reads.sort();
        reads.dedup_by(|inner, outer| inner.starts_with(outer));
        if let Some(volume) =
            facts.volumes.iter().find(|volume| workdir != "/" && !is_apart(volume.as_ref()))
        {
            return Err(Fault::unsupported(format!(
                "setup: what it does in the image's volume {volume} cannot be kept (fix: give the image another `workdir`)"
            )));
        }
        let mounts = reads.into_iter().map(|source| Mount { source, writable: false }).collect();
        let extras =
            Extras { trial: Some(scratch.clone()), for_setup: Some(mounts), ..Extras::default() };
        let stack = self
            .start_main(image, self.case.task.as_ref().map(|task| &task.environment), extras)
            .await?;
        sandbox.enter(stack.main.clone());
        let work = async {
            let (log, workspace) = (recipe.log, scratch.workspace());
            let before = Arc::new(self.sources.start(self.case, log).await?);
            stack.main.pull().await?;
            lay_over(before.clone(), scratch).await?;
            let output = recipe.run(&sandbox).await?;
            let start = Arc::new(before.after_setup(workspace.to_path_buf(), None, log).await?);
            self.sources.hand_over(self.case, start, &workspace, log).await?;
            stack.main.push().await?;
            let own = stack.main.inside(scratch.root());
            stack.main.with_files(move |files| files.remove(&own)).await?;
            Ok::<_, Fault>((output, recipe.inputs().await?))
        };
        let (output, inputs) = self.unless_cancelled(work).await?;
        Ok(SetUpImage {
            snapshot: Arc::new(stack.main.snapshot().await?),
            record: SetupRun { directory: scratch.name().to_owned(), inputs, has_home: false },
            output,
            removing: self.containers.removing.clone(),
        })
    }
}
