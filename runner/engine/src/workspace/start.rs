//! Starting workspaces: read and stored once a run, and copied fresh for each trial.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use proofmark_evidence::payload::FileEntry;
use proofmark_evidence::{BlobRef, Digest, Log};
use proofmark_grade::Fault;
use proofmark_sandbox::{Machine, mode_of_text, place, write_with_mode};
use proofmark_spec::suite::{Files, Workspace};
use proofmark_spec::{Case, Plan};
use rayon::prelude::*;
use tokio::sync::OnceCell;

use super::revision;
use super::snapshot::Snapshot;
use super::tree::{Entry, Tree, at};

type Loading = Arc<OnceCell<Result<Arc<Snapshot>, Fault>>>;

pub(crate) struct Sources {
    /// What no agent may see: the store, the reports, the suites, and the sources of hidden files.
    pub private: BTreeSet<PathBuf>,
    machine: Arc<Machine>,
    /// By directory, or by repository and revision.
    snapshots: Mutex<HashMap<Workspace, Loading>>,
}

/// One case's starting workspace.
#[derive(Default)]
pub(crate) struct Start {
    source: Option<Arc<Snapshot>>,
    files: Files,
    pub manifests: Vec<BlobRef>,
    pub setup_output: Option<String>,
}

impl Sources {
    pub fn new(
        plan: &Plan,
        machine: Arc<Machine>,
        also_private: impl Iterator<Item = PathBuf>,
    ) -> Self {
        let suites = plan.suites.iter().map(|planned| &planned.suite);
        let hidden = suites.clone().flat_map(|suite| &suite.cases.private).map(PathBuf::as_path);
        let paths: BTreeSet<PathBuf> = suites
            .map(|suite| &*suite.path)
            .chain(hidden)
            .map(Path::to_owned)
            .chain(also_private)
            .collect();
        Self {
            private: paths.iter().filter_map(|path| path.canonicalize().ok()).collect(),
            machine,
            snapshots: Mutex::default(),
        }
    }

    pub async fn start(&self, case: &Case, log: &Log) -> Result<Start, Fault> {
        let mut start = Start { files: case.files.clone(), ..Start::default() };
        if let Some(workspace) = &case.workspace {
            let loading = self.snapshots.lock().entry(workspace.clone()).or_default().clone();
            let snapshot =
                loading.get_or_init(|| Box::pin(self.snapshot(workspace, log))).await.clone()?;
            start.manifests.push(snapshot.manifest);
            start.source = Some(snapshot);
        }
        if !case.files.is_empty() {
            let mut entries = Vec::new();
            for (path, content) in &case.files {
                let kept = log.store(content.as_bytes()).await;
                entries.push(FileEntry {
                    path: path.clone(),
                    state: start.written_entry(path, content).state(Some(kept)),
                });
            }
            start
                .manifests
                .push(log.store(serde_json::json!(entries).to_string().as_bytes()).await);
        }
        Ok(start)
    }

    async fn snapshot(&self, workspace: &Workspace, log: &Log) -> Result<Arc<Snapshot>, Fault> {
        let snapshot = match workspace {
            Workspace::Directory(root) => {
                Snapshot::of_source(root.clone(), self.private.clone(), log).await?
            }
            Workspace::Revision(revision) => {
                let checkout = self.machine.scratch();
                checkout.make()?;
                let private =
                    revision::check_out(revision, &checkout.workspace(), &self.private).await;
                let private = private.map_err(|cause| {
                    Fault::machinery(format!(
                        "cannot check out {} of {}: {cause}",
                        revision.rev, revision.git
                    ))
                })?;
                Snapshot::of_source(checkout.workspace().into(), private, log)
                    .await?
                    .holding(checkout)
            }
        };
        Ok(Arc::new(snapshot))
    }
}

impl Start {
    /// A trial's own workspace, once it has been set up.
    pub async fn as_it_is(
        workspace: &Path,
        setup_output: Option<String>,
        log: &Log,
    ) -> Result<Self, Fault> {
        let snapshot = Snapshot::in_place(workspace.to_owned(), log).await?;
        Ok(Self {
            manifests: vec![snapshot.manifest],
            source: Some(Arc::new(snapshot)),
            files: Files::new(),
            setup_output,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.manifests.is_empty()
    }

    pub fn lay_out(&self, workspace: &Path) -> io::Result<()> {
        if let Some(source) = &self.source {
            let mut directories = source.tree.iter().filter(|(_, entry)| entry.is_directory());
            directories.try_for_each(|(path, _)| fs::create_dir(workspace.join(path)))?;
            source.tree.par_iter().try_for_each(|(path, entry)| {
                copy_entry(&source.root.join(path), &workspace.join(path), entry)
            })?;
        }
        self.files.iter().try_for_each(|(path, content)| {
            let Entry::File { mode, .. } = self.written_entry(path, content) else {
                unreachable!("it is a file")
            };
            place(workspace, Path::new(path), |file| {
                write_with_mode(file, content.as_bytes(), mode)
            })
        })
    }

    /// A written file that begins with `#!`, or replaces an executable one, is executable.
    fn written_entry(&self, path: &str, content: &str) -> Entry {
        let mode = match self.source.as_ref().and_then(|source| source.tree.get(Path::new(path))) {
            Some(Entry::File { mode, .. }) => *mode,
            _ => mode_of_text(content),
        };
        Entry::File {
            mode,
            bytes: content.len() as u64,
            digest: Some(Digest::of(content.as_bytes())),
        }
    }

    /// The tree that [`Self::lay_out`] makes.
    pub(super) fn tree(&self) -> Tree {
        let mut tree = self.source.as_ref().map(|source| source.tree.clone()).unwrap_or_default();
        for (path, content) in &self.files {
            let parents =
                Path::new(path).ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty());
            tree.extend(parents.map(|parent| (parent.to_owned(), Entry::Directory { mode: None })));
            let replaced = tree.insert(path.into(), self.written_entry(path, content));
            if replaced.is_some_and(|entry| entry.is_directory()) {
                tree.retain(|other, _| other == Path::new(path) || !other.starts_with(path));
            }
        }
        tree
    }
}

fn copy_entry(from: &Path, to: &Path, entry: &Entry) -> io::Result<()> {
    match entry {
        Entry::File { mode, .. } => {
            fs::copy(from, to).and_then(|_| fs::set_permissions(to, Permissions::from_mode(*mode)))
        }
        Entry::Link(target) => symlink(target, to),
        Entry::Directory { .. } | Entry::Special => Ok(()),
    }
    .map_err(at(from))
}
