//! A directory as it was at one moment, with its content in the evidence.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use proofmark_evidence::payload::FileEntry;
use proofmark_evidence::{BlobRef, Digest, Log};
use proofmark_grade::{Fault, blocking};
use proofmark_sandbox::Scratch;

use super::tree::{self, Entry, MAX_KEPT_FILE_BYTES, Tree, at};

pub(super) struct Snapshot {
    pub root: PathBuf,
    pub tree: Tree,
    pub manifest: BlobRef,
    /// Holds `root`, where that is the run's own.
    _checkout: Option<Scratch>,
}

impl Snapshot {
    /// Of a directory that will be copied, less what is private.
    pub async fn of_source(
        root: PathBuf,
        private: BTreeSet<PathBuf>,
        log: &Log,
    ) -> Result<Self, Fault> {
        Self::take(root, log, move |root| {
            // History would give back what is left out, and a worktree's pointer leads outside.
            let gives_away = |git: &Path| {
                git.is_file()
                    || private.iter().any(|path| {
                        git.parent().is_some_and(|repository| path.starts_with(repository))
                    })
            };
            let mut tree = tree::list(root, |path| {
                private.contains(path) || (path.ends_with(".git") && gives_away(path))
            })?;
            tree.retain(|_, entry| *entry != Entry::Special);
            for entry in tree.values_mut() {
                // A read-only checkout must not make the copy read-only.
                if let Entry::File { mode, .. } = entry {
                    *mode = *mode & 0o777 | 0o600;
                }
            }
            Ok(tree)
        })
        .await
    }

    pub async fn in_place(root: PathBuf, log: &Log) -> Result<Self, Fault> {
        Self::take(root, log, |root| tree::list(root, |_| false)).await
    }

    pub fn holding(self, checkout: Scratch) -> Self {
        Self { _checkout: Some(checkout), ..self }
    }

    async fn take(
        root: PathBuf,
        log: &Log,
        list: impl FnOnce(&Path) -> io::Result<Tree> + Send + 'static,
    ) -> Result<Self, Fault> {
        let (log, runtime) = (log.clone(), tokio::runtime::Handle::current());
        let read = move || {
            let (mut tree, mut entries) = (list(&root)?, Vec::new());
            for (path, entry) in &mut tree {
                let mut content = None;
                if let Entry::File { bytes, digest, .. } = entry {
                    let file = root.join(path);
                    if *bytes <= MAX_KEPT_FILE_BYTES {
                        let data = fs::read(&file).map_err(at(&file))?;
                        (*digest, content) =
                            (Some(Digest::of(&data)), Some(runtime.block_on(log.store(&data))));
                    } else {
                        *digest = Some(Digest::of_file(&file).map_err(at(&file))?.0);
                    }
                }
                entries.push(FileEntry {
                    path: path.to_string_lossy().into_owned(),
                    state: entry.state(content),
                });
            }
            let manifest = runtime.block_on(log.store(&serde_json::to_vec(&entries)?));
            Ok(Self { root, tree, manifest, _checkout: None })
        };
        blocking("read the workspace", read).await
    }
}
