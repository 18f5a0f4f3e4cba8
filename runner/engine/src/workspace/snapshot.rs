//! A directory as it was at one moment, with its content in the evidence.

use std::io;
use std::os::unix::fs::MetadataExt;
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

/// In entries.
const SYNCED_AT_ONCE_FROM: usize = 1000;

pub(super) struct Snapshot {
    /// Where its files are, but for a history that was made anew.
    pub root: PathBuf,
    pub tree: Tree,
    pub manifest: BlobRef,
    /// The latest change time among its files, if trials are to be copied from them.
    pub last_change: Option<ChangeTime>,
}

/// In seconds and nanoseconds. No program can put it back.
type ChangeTime = (i64, i64);

impl Snapshot {
    /// Of a directory of the run's own, which nothing is writing to.
    pub async fn of(root: PathBuf, git: Option<&Git>, log: &Log) -> Result<Self, Fault> {
        let taken = Self::take(root, Tree::new(), vec![PathBuf::new()], git, log).await?;
        let note = move || {
            let last_change = taken.last_changed()?.map(|(time, _)| time);
            Ok(Self { last_change, ..taken })
        };
        blocking("read the workspace", note).await
    }

    /// The same, less these paths and all that is in them.
    pub async fn without(&self, paths: &[PathBuf], log: &Log) -> Result<Self, Fault> {
        let taken = Self::take(self.root.clone(), self.less(paths), Vec::new(), None, log).await?;
        Ok(Self { last_change: self.last_change, ..taken })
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
        let taken = Self::take(root.to_owned(), self.less(paths), made, git, log).await?;
        Ok(Self { root: self.root.clone(), ..taken })
    }

    /// Fails if one of its files has been changed, as an agent with no sandbox could.
    pub fn require_unchanged(&self) -> io::Result<()> {
        match self.last_change.zip(self.last_changed()?) {
            Some((then, (now, path))) if now > then => {
                Err(io::Error::other(format!("something changed the shared {}", path.display())))
            }
            _ => Ok(()),
        }
    }

    fn last_changed(&self) -> io::Result<Option<(ChangeTime, &Path)>> {
        let mut files = self.tree.iter().filter(|(_, entry)| matches!(entry, Entry::File { .. }));
        files.try_fold(None, |last, (path, _)| {
            let found = fs::symlink_metadata(self.root.join(path))?;
            Ok(last.max(Some(((found.ctime(), found.ctime_nsec()), &**path))))
        })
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
            let mut read_entries = 0;
            for part in unread {
                let mut found = tree::list(&root, &part)?;
                let secret = git_objects::with_secrets(&found, &root, git.as_ref(), log.redactor());
                for (path, entry) in &mut found {
                    let may_keep = !secret.iter().any(|objects| path.starts_with(objects));
                    read_content(&root.join(path), entry, may_keep, store)?;
                }
                read_entries += found.len();
                tree.append(&mut found);
            }
            let (_, manifest) = store(manifest(&tree)?);
            // Many blobs are synced with their whole file system. Later, that would write the
            // trials' copies to the disk too.
            if read_entries >= SYNCED_AT_ONCE_FROM {
                runtime.block_on(log.sync()).map_err(io::Error::other)?;
            }
            Ok(Self { root, tree, manifest, last_change: None })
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
