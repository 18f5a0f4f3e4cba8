//! A directory as it was at one moment, with its content in the evidence.

use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;
use proofmark_evidence::payload::FileEntry;
use proofmark_evidence::{BlobRef, Digest, Log};
use proofmark_grade::{Fault, blocking};
use proofmark_sandbox::content_digest;
use tokio::runtime::Handle;

use super::git::Git;
use super::git_objects;
use super::tree::{self, Entry, MAX_KEPT_FILE_BYTES, Tree, at};

pub(super) struct Snapshot {
    pub root: PathBuf,
    pub tree: Tree,
    pub manifest: BlobRef,
}

impl Snapshot {
    /// Of a directory of the run's own, which nothing is writing to.
    pub async fn of(root: PathBuf, git: Option<&Git>, log: &Log) -> Result<Self, Fault> {
        Self::take(root, Tree::new(), vec![PathBuf::new()], git, log).await
    }

    /// The same, less these paths and all that is in them.
    pub async fn without(&self, paths: &[PathBuf], log: &Log) -> Result<Self, Fault> {
        Self::take(self.root.clone(), self.less(paths), Vec::new(), None, log).await
    }

    /// The same, for a copy at `root` that has lost these paths and then got each `.git` of `made`.
    pub async fn with_new_history(
        &self,
        root: &Path,
        paths: &[PathBuf],
        made: Vec<PathBuf>,
        git: Option<&Git>,
        log: &Log,
    ) -> Result<Self, Fault> {
        Self::take(root.to_owned(), self.less(paths), made, git, log).await
    }

    fn less(&self, paths: &[PathBuf]) -> Tree {
        let mut tree = self.tree.clone();
        tree.retain(|path, _| !paths.iter().any(|gone| path.starts_with(gone)));
        tree
    }

    /// Adds what is at `unread` to a tree that is stored already.
    async fn take(
        root: PathBuf,
        mut tree: Tree,
        unread: Vec<PathBuf>,
        git: Option<&Git>,
        log: &Log,
    ) -> Result<Self, Fault> {
        let (log, runtime) = (log.clone(), Handle::current());
        let (git, _stops) = Git::guarded(git);
        let read = move || {
            let store = |bytes: Vec<u8>| runtime.block_on(log.store_file(bytes));
            for part in unread {
                let mut found = tree::list(&root, &part)?;
                let secret = git_objects::with_secrets(&found, &root, git.as_ref(), log.redactor());
                for (path, entry) in &mut found {
                    let may_keep = !secret.iter().any(|objects| path.starts_with(objects));
                    read_content(&root.join(path), entry, may_keep, store)?;
                }
                tree.append(&mut found);
            }
            let (_, manifest) = store(manifest(&tree)?);
            Ok(Self { root, tree, manifest })
        };
        blocking("read the workspace", read).await
    }
}

/// The listing of a tree, as the evidence has it.
pub(super) fn manifest(tree: &Tree) -> serde_json::Result<Vec<u8>> {
    let entries = tree.iter().map(|(path, entry)| FileEntry {
        path: path.to_string_lossy().into_owned(),
        state: entry.state(entry.kept()),
    });
    serde_json::to_vec(&Vec::from_iter(entries))
}

fn read_content(
    file: &Path,
    entry: &mut Entry,
    may_keep: bool,
    store: impl Fn(Vec<u8>) -> (Digest, BlobRef),
) -> io::Result<()> {
    let Entry::File { bytes, digest, kept, .. } = entry else { return Ok(()) };
    if may_keep && *bytes <= MAX_KEPT_FILE_BYTES {
        let (own, stored) = store(fs::read(file)?);
        (*digest, *kept) = (Some(own), Some(stored));
    } else {
        *digest = Some(content_digest(file).map_err(at(file))?);
    }
    Ok(())
}
