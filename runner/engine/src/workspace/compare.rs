//! Finds how a workspace differs from its start, whatever the agent left in the way.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fs_err as fs;
use proofmark_evidence::payload::Change;
use proofmark_sandbox::{Subtrees, Unlocked, content_digest};
use rayon::prelude::*;
use tokio_util::sync::CancellationToken;

use super::tree::{self, Entry, MAX_ENTRIES, Tree, at};

/// A longer path could not be opened from every place that a workspace is copied to.
const MAX_PATH_BYTES: usize = 3000;

pub(super) struct Difference {
    pub path: PathBuf,
    pub change: Change,
    pub after: Option<Entry>,
}

/// The differences, in the order of their paths.
pub(super) struct Comparison {
    pub differences: Vec<Difference>,
    /// What differs only in a directory's mode or a file's time.
    pub touched: Tree,
    /// The limit that kept part of the workspace from being listed.
    pub limit_passed: Option<String>,
    /// What the agent locked stays open for as long as this is held.
    pub _unlocked: Unlocked,
}

/// Looks only in the `suspect` parts, outside which nothing was touched. It gives up at the next file
/// once `stop` is cancelled.
pub(super) fn compare(
    whole: &Tree,
    suspect: &Subtrees,
    root: &Path,
    stop: &CancellationToken,
) -> io::Result<Comparison> {
    // Whatever the agent put in the workspace's own place is not followed.
    if !fs::symlink_metadata(root).is_ok_and(|found| found.is_dir()) {
        let _ = fs::remove_file(root);
        fs::create_dir(root)?;
    }
    let mut unlocked = Unlocked::default();
    let before = &*tree::within(whole, suspect);
    let room = MAX_ENTRIES.saturating_sub(whole.len() - before.len());
    let (after, limit_passed) = list(root, (suspect, before), room, &mut unlocked, stop)?;
    let changed = after.par_iter().map(|(path, now)| {
        go_on(stop)?;
        let change = match (before.get(path), now) {
            (None, _) => Some(Change::Added),
            (
                Some(Entry::File { mode, bytes, digest, .. }),
                Entry::File { mode: new_mode, bytes: new_bytes, .. },
            ) => {
                let file = root.join(path);
                let same = (mode, bytes) == (new_mode, new_bytes)
                    && Some(content_digest(&file).map_err(at(&file))?) == *digest;
                (!same).then_some(Change::Modified)
            }
            (Some(Entry::Directory { .. }), Entry::Directory { .. }) => None,
            (Some(then), now) => (then != now).then_some(Change::Modified),
        };
        Ok(change.map(|change| Difference { path: path.clone(), change, after: Some(now.clone()) }))
    });
    let mut differences: Vec<Difference> =
        changed.filter_map(Result::transpose).collect::<io::Result<_>>()?;
    let deleted = before.keys().filter(|path| !after.contains_key(*path));
    differences.extend(deleted.map(|path| Difference {
        path: path.clone(),
        change: Change::Deleted,
        after: None,
    }));
    // A new directory is listed only when it is empty: otherwise its contents speak for it.
    let parents: BTreeSet<PathBuf> = differences
        .iter()
        .filter_map(|difference| difference.path.parent())
        .map(Path::to_owned)
        .collect();
    differences.retain(|difference| {
        difference.change != Change::Added || !parents.contains(&difference.path)
    });
    differences.sort_by(|a, b| a.path.cmp(&b.path));
    let is_listed = |path: &PathBuf| differences.binary_search_by(|one| one.path.cmp(path)).is_ok();
    let touched =
        after.into_iter().filter(|(path, _)| !is_listed(path)).filter_map(|(path, mut now)| {
            let is_touched = match (before.get(&path), &mut now) {
                (
                    Some(Entry::File { modified: then, kept: same, .. }),
                    Entry::File { modified, kept, .. },
                ) => {
                    *kept = *same;
                    then != modified
                }
                (Some(Entry::Directory { mode: then }), Entry::Directory { mode }) => then != mode,
                (_, now) => matches!(now, Entry::Directory { mode: Some(_) }),
            };
            is_touched.then_some((path, now))
        });
    let touched = touched.collect();
    Ok(Comparison { differences, touched, limit_passed, _unlocked: unlocked })
}

/// Past a limit, only the paths of `before` are still listed, so that no change to them is missed.
fn list(
    root: &Path,
    (suspect, before): (&Subtrees, &Tree),
    room: usize,
    unlocked: &mut Unlocked,
    stop: &CancellationToken,
) -> io::Result<(Tree, Option<String>)> {
    let own = fs::symlink_metadata(root)?;
    unlocked.open(root, &own)?;
    let usual = Some(own.permissions().mode() & 0o7777);
    let (mut tree, mut limit_passed) = (Tree::new(), None);
    // Says whether it listed a directory.
    let mut add = |path: &Path, metadata: &dyn Fn() -> io::Result<Metadata>| {
        go_on(stop)?;
        let limit = if path.as_os_str().len() > MAX_PATH_BYTES {
            Some(format!("a path longer than the limit of {MAX_PATH_BYTES} bytes"))
        } else if tree.len() >= room {
            Some(format!("more than the limit of {MAX_ENTRIES} files"))
        } else {
            None
        };
        if limit.is_some() && !before.contains_key(path) {
            limit_passed = limit;
            return Ok(false);
        }
        let (file, metadata) = (root.join(path), metadata()?);
        unlocked.open(&file, &metadata)?;
        tree.insert(path.to_owned(), Entry::of(&file, &metadata, usual)?);
        Ok::<_, io::Error>(metadata.is_dir())
    };
    let mut waiting = Vec::new();
    for top in suspect.tops() {
        let is_root = top.as_os_str().is_empty();
        match if is_root { Ok(true) } else { add(top, &|| fs::symlink_metadata(root.join(top))) } {
            Ok(is_directory) => waiting.extend(is_directory.then(|| top.to_owned())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    while let Some(directory) = waiting.pop() {
        for found in fs::read_dir(root.join(&directory))? {
            let found = found?;
            let path = directory.join(found.file_name());
            if add(&path, &|| found.metadata())? {
                waiting.push(path);
            }
        }
    }
    Ok((tree, limit_passed))
}

fn go_on(stop: &CancellationToken) -> io::Result<()> {
    if stop.is_cancelled() { Err(io::ErrorKind::Interrupted.into()) } else { Ok(()) }
}
