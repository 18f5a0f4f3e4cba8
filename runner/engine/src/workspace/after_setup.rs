//! The start that `setup` leaves, and each trial's own form of it.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fs_err as fs;
use proofmark_evidence::payload::Change;
use proofmark_evidence::{Digest, Log};
use proofmark_grade::{Fault, blocking};
use proofmark_sandbox::{Subtrees, content_digest};
use rayon::prelude::*;
use tokio::runtime::Handle;

use super::build_output;
use super::compare::Difference;
use super::git::Git;
use super::git_objects;
use super::snapshot::{Snapshot, manifest};
use super::start::Start;
use super::tree::{self, Entry, MAX_KEPT_FILE_BYTES, Tree};

/// The most that the evidence keeps of the packages that `setup` installs and the like.
const MAX_KEPT_INSTALLED_BYTES: u64 = 4 << 20;

/// Files by which a tool marks a directory as its own: a virtual environment, or cargo's `target`.
const MARKERS: [&str; 2] = ["pyvenv.cfg", "CACHEDIR.TAG"];

impl Start {
    /// What a copy of this start has become. Every file is listed, but the content of a large
    /// install or build is not kept, since `setup` can make it again.
    pub async fn after_setup(
        self: Arc<Self>,
        root: PathBuf,
        output: Option<String>,
        log: &Log,
    ) -> Result<Self, Fault> {
        let (log, runtime) = (log.clone(), Handle::current());
        let (git, _stops) = Git::guarded(self.git.as_ref());
        let read = move || {
            let mut tree = tree::list(&root, Path::new(""))?;
            let (before, touched) = (self.tree(), self.touched(&root));
            let unkept = unkept(&before, (&tree, &touched), &root);
            let secret = git_objects::with_secrets(&tree, &root, git.as_ref(), log.redactor());
            let is_kept = |path: &Path, bytes| {
                bytes <= MAX_KEPT_FILE_BYTES
                    && !unkept.contains(path)
                    && !secret.iter().any(|objects| path.starts_with(objects))
            };
            // Both are in order, and what is untouched is in both.
            let known = before.iter().filter(|(path, _)| !touched.covers(path));
            let untouched = tree.iter_mut().filter(|(path, _)| !touched.covers(path));
            for ((path, entry), (same, then)) in untouched.zip(known) {
                if let Entry::File { bytes, kept: Some(_), .. } = then
                    && path.as_os_str() == same.as_os_str()
                    && is_kept(path, *bytes)
                {
                    entry.clone_from(then);
                }
            }
            tree.par_iter_mut().try_for_each(|(path, entry)| match entry {
                Entry::File { bytes, digest: digest @ None, .. } if !is_kept(path, *bytes) => {
                    content_digest(&root.join(path)).map(|found| *digest = Some(found))
                }
                _ => Ok(()),
            })?;
            for (path, entry) in &mut tree {
                if let Entry::File { digest: digest @ None, kept, .. } = entry {
                    let (own, stored) =
                        runtime.block_on(log.store_file(fs::read(root.join(path))?));
                    (*digest, *kept) = (Some(own), Some(stored));
                }
            }
            let manifest = runtime.block_on(log.store(&manifest(&tree)?));
            Ok(Snapshot { root, tree, manifest, last_change: None })
        };
        let mut start = Self::default().on(Arc::new(blocking("read the workspace", read).await?));
        start.setup_output = output;
        Ok(start)
    }

    /// The same start, for a copy at `root` in which these paths have been rewritten.
    pub fn relocated(&self, paths: Vec<&Path>, root: &Path) -> io::Result<Self> {
        let Some(source) = self.source.as_ref().filter(|_| !paths.is_empty()) else {
            return Ok(self.clone());
        };
        let reread = paths.into_par_iter().map(|path| {
            let mut entry = source.tree.get(path).cloned();
            match &mut entry {
                Some(Entry::File { digest, .. }) => {
                    *digest = Some(content_digest(&root.join(path))?);
                }
                Some(Entry::Link(target)) => *target = fs::read_link(root.join(path))?,
                _ => {}
            }
            Ok(entry.map(|entry| (path.to_owned(), entry)))
        });
        let mut tree = source.tree.clone();
        tree.extend(reread.collect::<io::Result<Vec<_>>>()?.into_iter().flatten());
        let (root, manifest) = (root.to_owned(), source.manifest);
        Ok(self.on(Arc::new(Snapshot { root, tree, manifest, last_change: None })))
    }

    /// A digest of its paths and their content, which is the same in any run that starts alike.
    pub fn digest(&self) -> Digest {
        let mut listing = Vec::new();
        for (path, entry) in self.tree().iter() {
            let content = match entry {
                _ if path.iter().any(|part| part == ".git") => continue,
                // What is kept has no secret in it.
                Entry::File { kept, digest, .. } => kept.map(|kept| kept.blob).or(*digest),
                Entry::Link(target) => Some(Digest::of(target.as_os_str().as_bytes())),
                Entry::Directory { .. } | Entry::Special => None,
            };
            listing.extend(path.as_os_str().as_bytes());
            listing.push(0);
            listing.extend(content.unwrap_or_default().bytes());
        }
        Digest::of(&listing)
    }

    /// Its virtual environments, and its topmost links, which may lead to one.
    pub fn possible_environments(&self) -> impl Iterator<Item = &Path> {
        let entries = self.source.iter().flat_map(|source| &source.tree);
        entries.filter_map(|(path, entry)| match entry {
            Entry::File { .. } if path.ends_with("pyvenv.cfg") => path.parent(),
            Entry::Link(_) if path.parent() == Some(Path::new("")) => Some(path),
            _ => None,
        })
    }
}

/// The new files that git ignores or that a package manager owns, where they are many.
fn unkept(before: &Tree, (after, touched): (&Tree, &Subtrees), root: &Path) -> BTreeSet<PathBuf> {
    let stamp = |entry: &Entry| match entry {
        Entry::File { bytes, modified, .. } => Some((*bytes, *modified)),
        _ => None,
    };
    let suspect = tree::within(after, touched);
    let new = suspect.iter().filter(|(path, now)| before.get(*path).and_then(stamp) != stamp(now));
    let new = Vec::from_iter(new.map(|(path, now)| Difference {
        path: path.clone(),
        change: Change::Added,
        after: Some(now.clone()),
    }));
    let marked = after.keys().filter(|path| MARKERS.iter().any(|name| path.ends_with(name)));
    let marked: BTreeSet<&Path> = marked.filter_map(|path| path.parent()).collect();
    let is_owned = |folder: &Path| {
        folder.ends_with("node_modules") || (folder.parent().is_some() && marked.contains(folder))
    };
    let installed = Vec::from_iter(new.iter().filter(|one| one.path.ancestors().any(is_owned)));
    let sizes = installed.iter().filter_map(|one| Some(stamp(one.after.as_ref()?)?.0));
    let mut unkept = build_output::unkept(before, &new, root);
    if sizes.fold(0, u64::saturating_add) > MAX_KEPT_INSTALLED_BYTES {
        unkept.extend(installed.iter().map(|one| one.path.clone()));
    }
    unkept
}
