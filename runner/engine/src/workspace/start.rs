//! One case's starting workspace, of which each trial gets a copy.

use std::borrow::Cow;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use proofmark_evidence::{BlobRef, Digest, Log};
use proofmark_grade::Fault;
use proofmark_sandbox::{Scratch, Subtrees, mode_of_text, place, write_with_mode};
use proofmark_spec::suite::Files;

use super::git::Git;
use super::snapshot::{Snapshot, manifest};
use super::spares::{Spares, Stamped};
use super::tree::{self, Entry, Tree, nanoseconds, set_modified};

/// One case's starting workspace.
#[derive(Default, Clone)]
pub(crate) struct Start {
    pub(super) source: Option<Arc<Snapshot>>,
    /// What the case writes on top, and the entry of each.
    pub(super) files: Files,
    written: Tree,
    /// Searches what `setup` leaves in a repository for secrets.
    pub(super) git: Option<Git>,
    pub manifests: Vec<BlobRef>,
    pub setup_output: Option<String>,
    /// In one trial's own start, if its workspace could be stamped.
    pub stamped: Option<Stamped>,
}

impl Start {
    /// The `files` are given the time `now`, so that it is the same in every trial.
    pub(super) async fn new(
        source: Option<Arc<Snapshot>>,
        files: &Files,
        now: SystemTime,
        git: Option<Git>,
        log: &Log,
    ) -> Result<Self, Fault> {
        let mut written = Tree::new();
        for (path, content) in files {
            // A written file that begins with `#!`, or replaces an executable one, is executable.
            let mode = match source.as_ref().and_then(|source| source.tree.get(Path::new(path))) {
                Some(Entry::File { mode, .. }) => *mode,
                _ => mode_of_text(content),
            };
            let entry = Entry::File {
                mode,
                bytes: content.len() as u64,
                modified: nanoseconds(now),
                digest: Some(Digest::of(content.as_bytes())),
                kept: Some(log.store(content.as_bytes()).await),
            };
            written.insert(path.into(), entry);
        }
        let mut manifests = Vec::from_iter(source.iter().map(|source| source.manifest));
        if !written.is_empty() {
            let listing =
                manifest(&written).map_err(|error| Fault::machinery(error.to_string()))?;
            manifests.push(log.store(&listing).await);
        }
        Ok(Self { source, files: files.clone(), written, git, manifests, ..Self::default() })
    }

    /// The same files and output, on top of another snapshot.
    pub(super) fn on(&self, source: Arc<Snapshot>) -> Self {
        let above = self.manifests.iter().skip(usize::from(self.source.is_some())).copied();
        Self {
            manifests: [source.manifest].into_iter().chain(above).collect(),
            source: Some(source),
            ..self.clone()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.manifests.is_empty()
    }

    /// Makes its files in an empty directory.
    pub fn lay_out(&self, workspace: &Path) -> io::Result<()> {
        self.copy_source(workspace, &Subtrees::whole())?;
        self.write_files(workspace)
    }

    /// The same, for a trial or a `setup`. Returns the start of that one workspace.
    pub fn lay_out_for(&self, scratch: &Scratch, spares: Option<&Spares>) -> io::Result<Self> {
        let workspace = scratch.workspace();
        let copy = |parts: &Subtrees| self.copy_source(&workspace, parts);
        let stamped = match spares {
            Some(spares) => spares.fill(scratch, (self, std::iter::empty()), copy)?,
            None => {
                copy(&Subtrees::whole())?;
                self.source.iter().try_for_each(|source| source.require_unchanged())?;
                None
            }
        };
        let mut own = Self { stamped, ..self.clone() };
        if !self.files.is_empty() {
            self.write_files(&workspace)?;
            own.note_changes(&workspace);
        }
        Ok(own)
    }

    /// Has the diff look at what Proofmark itself has just put in the workspace.
    pub(super) fn note_changes(&mut self, workspace: &Path) {
        if let Some(stamped) = &mut self.stamped {
            Arc::make_mut(&mut stamped.stamps).note_changes(workspace);
        }
    }

    /// The parts of its workspace that may no longer be as it lists them.
    pub(super) fn touched(&self, workspace: &Path) -> Subtrees {
        self.stamped.as_ref().map_or_else(Subtrees::whole, |own| own.stamps.touched(workspace))
    }

    fn copy_source(&self, workspace: &Path, parts: &Subtrees) -> io::Result<()> {
        let copy =
            |it: &Arc<Snapshot>| tree::copy(&tree::within(&it.tree, parts), &it.root, workspace);
        self.source.iter().try_for_each(copy)
    }

    fn write_files(&self, workspace: &Path) -> io::Result<()> {
        self.files.iter().try_for_each(|(path, content)| {
            let Some(Entry::File { mode, modified, .. }) = self.written.get(Path::new(path)) else {
                unreachable!("it is a file")
            };
            place(workspace, Path::new(path), |file| {
                write_with_mode(file, content.as_bytes(), *mode)?;
                set_modified(file, *modified)
            })
        })
    }

    /// The tree that [`Self::lay_out`] makes.
    pub(super) fn tree(&self) -> Cow<'_, Tree> {
        if let Some(source) = self.source.as_ref().filter(|_| self.written.is_empty()) {
            return Cow::Borrowed(&source.tree);
        }
        let mut tree = self.source.as_ref().map(|source| source.tree.clone()).unwrap_or_default();
        for (path, entry) in &self.written {
            for parent in path.ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty()) {
                if !tree.get(parent).is_some_and(Entry::is_directory) {
                    tree.insert(parent.to_owned(), Entry::Directory { mode: None });
                }
            }
            if tree.insert(path.clone(), entry.clone()).is_some_and(|old| old.is_directory()) {
                tree.retain(|other, _| other == path || !other.starts_with(path));
            }
        }
        Cow::Owned(tree)
    }
}
