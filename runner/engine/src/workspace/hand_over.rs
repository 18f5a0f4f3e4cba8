//! Hides from the agent how its workspace was prepared.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use proofmark_evidence::Log;
use proofmark_grade::{Fault, blocking};
use proofmark_sandbox::clear;
use proofmark_spec::Case;
use proofmark_spec::suite::applied_patches;

use super::planted::{self, Intent, commits_late};
use super::sources::Sources;
use super::start::Start;

impl Sources {
    /// Takes from a prepared workspace what would tell the agent how it was prepared: the patches
    /// that `setup` applied, and a history that has the files as they were before.
    pub async fn hand_over(
        &self,
        case: &Case,
        start: Arc<Start>,
        workspace: &Path,
        log: &Log,
    ) -> Result<Arc<Start>, Fault> {
        let Some(snapshot) = &start.source else { return Ok(start) };
        let copy = self.copy_of(case).await?;
        let applied = case.setup.as_ref().map(applied_patches).unwrap_or_default();
        let mut gone = Vec::new();
        if case.setup.is_some() {
            let named =
                |path: &&String| applied.iter().any(|patch| Path::new(path) == Path::new(patch));
            gone.extend(case.files.keys().filter(named).map(PathBuf::from));
            gone.extend(copy.iter().flat_map(|copy| &copy.patches).cloned());
            gone.retain(|path| snapshot.tree.contains_key(path));
        }
        let is_planted = match Intent::of(case) {
            _ if !applied.is_empty() => !planted::keeps_history(case),
            Intent::Work => false,
            Intent::Bug => self.plants(case, &start, workspace).await?,
            Intent::Unclear if self.plants(case, &start, workspace).await? => {
                return Err(Fault::machinery(
                    "the case changes a tracked file and its prompt speaks of git. If that is \
                     uncommitted work, write `workspace: {path: DIR, include: [.git]}`. If it is a \
                     bug that git must not show, plant it with `setup: git apply FILE.patch`",
                ));
            }
            Intent::Unclear => false,
        };
        let has_history = snapshot.tree.contains_key(Path::new(".git"));
        let restarts_root = copy.as_ref().is_some_and(|copy| match &copy.history {
            Some(_) if is_planted => has_history || commits_late(case, copy),
            Some(_) => !has_history && commits_late(case, copy),
            None => false,
        });
        // A change may reach into a submodule.
        let inner = copy.iter().flat_map(|copy| &copy.inner).map(|(place, _)| place.join(".git"));
        let mut restarted: Vec<PathBuf> =
            inner.filter(|path| is_planted && snapshot.tree.contains_key(path)).collect();
        restarted.extend(restarts_root.then(|| ".git".into()));
        gone.extend(restarted.iter().cloned());
        if gone.is_empty() {
            return Ok(start);
        }
        let (root, paths) = (workspace.to_owned(), gone.clone());
        self.with_git("prepare the workspace's repository", move |_, git| {
            paths.iter().try_for_each(|path| clear(&root, path))?;
            let (Some(copy), Some(git)) = (copy, git) else { return Ok(()) };
            for (place, history) in &copy.inner {
                if paths.contains(&place.join(".git")) {
                    history.start_anew(git, &root.join(place))?;
                }
            }
            match &copy.history {
                Some(history) if restarts_root => history.start_anew(git, &root),
                _ => Ok(()),
            }
        })
        .await?;
        let snapshot = match restarted.is_empty() {
            false => {
                snapshot.with_new_history(workspace, &gone, restarted, self.git(), log).await?
            }
            true => snapshot.without(&gone, log).await?,
        };
        let (mut start, root) = (start.on(Arc::new(snapshot)), workspace.to_owned());
        let note = move || {
            start.note_changes(&root);
            Ok(Arc::new(start))
        };
        blocking("read the workspace", note).await
    }

    /// Whether the case's `files` or `setup` left a change that git could show or undo.
    async fn plants(&self, case: &Case, start: &Start, workspace: &Path) -> Result<bool, Fault> {
        let may_plant =
            case.setup.is_some() || !case.files.is_empty() || case.layers.files.is_some();
        let Some(source) = self.source(case).filter(|_| may_plant) else { return Ok(false) };
        let Some(Ok(snapshot)) = source.snapshot.get() else { return Ok(false) };
        let (copy, workspace) = (self.copy(&source).await?, workspace.to_owned());
        if copy.replaces_tracked || (copy.history.is_none() && copy.inner.is_empty()) {
            return Ok(copy.replaces_tracked);
        }
        let (before, prepared) = (snapshot.clone(), start.tree().into_owned());
        self.with_git("read the workspace's repository", move |_, git| {
            let Some(git) = git else { return Ok(false) };
            for place in planted::changed_repositories(&copy, &before.tree, &prepared) {
                let (then, now) = (copy.root().join(&place), workspace.join(&place));
                if planted::is_at_same_commit(git, &then, &now)? {
                    return Ok(true);
                }
            }
            Ok(false)
        })
        .await
    }
}
