//! What changed on disk, against the runner's own snapshot. It owes nothing to the agent's word,
//! to git, or to any file that the agent could write.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use proofmark_evidence::payload::{Change, WorkspaceChanged};
use proofmark_evidence::{BlobRef, Payload, Source, TrialLog};
use proofmark_grade::{Changes, Fault, FileChange, blocking, is_cache};
use proofmark_runtimes::Descriptor;
use proofmark_spec::{PathSet, Pattern};
use tokio_util::sync::CancellationToken;

use super::build_output;
use super::compare::{Difference, compare};
use super::deadline;
use super::git_objects::is_object;
use super::start::Start;
use super::tampering::{in_repository, is_reconfigured, tampered};
use super::tree::{Entry, MAX_KEPT_FILE_BYTES, Tree, set_modified};

/// The most content of changed files that one trial adds to the evidence.
const MAX_KEPT_BYTES: u64 = 1 << 30;
const MAX_CONFIG_BYTES: u64 = 1 << 20;

/// Which changes are the agent's.
pub(crate) struct DiffRules<'a> {
    pub ignore: &'a PathSet,
    /// What the runtime itself leaves. Unlike `ignore`, a directory does not stand for its contents.
    pub litter: Vec<Pattern>,
    /// Checks see the litter, since the runtime itself is being measured.
    pub counts_litter: bool,
    pub protected: Option<&'a PathSet>,
    /// Nothing at all may change.
    pub is_frozen: bool,
}

/// The changes that were found, and what kept the rest from being found.
#[derive(Default)]
pub(crate) struct Diff {
    pub changes: Changes,
    pub fault: Option<Fault>,
}

/// The paths that these runtimes are known to leave in a workspace.
pub(crate) fn litter<'a>(runtimes: impl Iterator<Item = &'a Descriptor>) -> Vec<Pattern> {
    let globs = runtimes.flat_map(|runtime| &runtime.litter);
    globs.filter_map(|glob| glob.clone().try_into().ok()).collect()
}

/// Records every change in the log.
pub(crate) async fn record_changes(
    start: Arc<Start>,
    workspace: &Path,
    rules: DiffRules<'_>,
    log: &TrialLog,
    cancel: &CancellationToken,
) -> Diff {
    let mut changes = Changes::default();
    let recorded = record(start, workspace, rules, log, &mut changes);
    let fault = deadline::within(deadline::MINUTES, cancel, recorded).await.unwrap_or_else(Some);
    Diff { changes, fault }
}

/// Returns what kept some changes from being found. Dropping it stops the reading.
async fn record(
    start: Arc<Start>,
    workspace: &Path,
    rules: DiffRules<'_>,
    log: &TrialLog,
    changes: &mut Changes,
) -> Option<Fault> {
    let (root, stop) = (workspace.to_owned(), CancellationToken::new());
    let _stops = stop.clone().drop_guard();
    let own = start.clone();
    let read = move || {
        let before = own.tree();
        let mut found = compare(&before, &own.touched(&root), &root, &stop)?;
        found.differences.iter_mut().try_for_each(|one| unmask(&before, one, &root))?;
        let unkept = build_output::unkept(&before, &found.differences, &root);
        Ok((found, unkept))
    };
    let (found, unkept) = match blocking("read the workspace", read).await {
        Ok(found) => found,
        Err(fault) => return Some(fault),
    };
    let past_limit = |limit| Fault::machinery(format!("the workspace has {limit}"));
    let mut fault = found.limit_passed.map(past_limit);
    let (mut skipped, mut room) = (BTreeSet::new(), MAX_KEPT_BYTES);
    let (before, mut indexes) = (start.tree(), Vec::new());
    let mut tampered = tampered(&before, &found.differences);
    tampered.extend(reconfigured(&before, &found.differences, workspace, log).await);
    for Difference { path, change, after } in found.differences {
        // A skipped path awaits nothing else, and there may be a million.
        tokio::task::coop::consume_budget().await;
        let name = path.to_string_lossy().into_owned();
        let is_directory = after.as_ref().is_some_and(Entry::is_directory);
        let skipped_as = match tampered.contains(&path) {
            true => rules.excuses(&path, is_directory),
            false => rules.skips(&path, is_directory),
        };
        if let Some(root) = skipped_as {
            if rules.counts_litter && rules.is_litter(&name) {
                changes.litter.push(name);
            }
            if is_index(&path) {
                indexes.extend(after.clone().map(|entry| (root.clone(), path.clone(), entry)));
            }
            if is_cache(&path) && after.is_some() {
                changes.caches.push(path);
            }
            skipped.insert(root);
            continue;
        }
        let mut content = None;
        if let Some(Entry::File { bytes, .. }) = after
            && !unkept.contains(&path)
            // No git is run on what the agent made, so its objects cannot be searched for secrets.
            && (log.redactor().is_empty() || !is_object(&path))
        {
            match keep(&workspace.join(&path), &name, bytes, &mut room, log).await {
                Ok(kept) => content = kept,
                Err(unread) => fault = fault.or(Some(unread)),
            }
        }
        let after = after.map(|entry| entry.state(content));
        let event = WorkspaceChanged { path: name.clone(), change, after };
        log.emit(Source::Workspace, Payload::WorkspaceChanged(event)).await;
        changes.files.push(FileChange { path: name, change });
    }
    let is_covered = |path: &str| {
        is_index(Path::new(path))
            && path.strip_suffix("/index").is_some_and(|git| skipped.contains(git))
    };
    let unlisted = skipped.iter().filter(|path| !is_covered(path)).map(|path| (path.clone(), None));
    let mut unlisted: BTreeMap<_, _> = unlisted.collect();
    // An index is no change, but a command's result may rest on it.
    for (name, path, entry) in indexes {
        if let (Some(after), Entry::File { bytes, .. }) = (unlisted.get_mut(&name), &entry)
            && path == Path::new(&name)
            && let Ok(content @ Some(_)) =
                keep(&workspace.join(path), &name, *bytes, &mut room, log).await
        {
            *after = Some(entry.state(content));
        }
    }
    // Neither is a change to any file, but a rebuilt workspace needs them.
    let touched = found.touched.into_iter().filter(|(path, entry)| {
        in_repository(path).is_none() && rules.skips(path, entry.is_directory()).is_none()
    });
    let touched = touched.map(|(path, entry)| {
        (path.to_string_lossy().into_owned(), Some(entry.state(entry.kept())))
    });
    for (path, after) in unlisted.into_iter().chain(touched).collect::<Vec<_>>() {
        let event = WorkspaceChanged { path, change: Change::Skipped, after };
        log.emit(Source::Workspace, Payload::WorkspaceChanged(event)).await;
    }
    fault
}

/// Adds a second to the time of a changed file that kept its size and its time. Those are all that
/// git can go by in a copy, so a check's `git diff` would miss it.
fn unmask(before: &Tree, difference: &mut Difference, root: &Path) -> io::Result<()> {
    const SECOND: i64 = 1_000_000_000;
    if let Some(Entry::File { bytes: old_bytes, modified: then, mode: old_mode, .. }) =
        before.get(&difference.path)
        && let Some(Entry::File { bytes, modified, mode, .. }) = &mut difference.after
        && (*old_bytes, *old_mode) == (*bytes, *mode)
        && (then.saturating_sub(then.rem_euclid(SECOND))..=*then).contains(modified)
    {
        *modified = modified.saturating_add(SECOND);
        set_modified(&root.join(&difference.path), *modified)?;
    }
    Ok(())
}

/// The repositories' configurations that now do something else. One that cannot be read counts.
async fn reconfigured(
    before: &Tree,
    differences: &[Difference],
    workspace: &Path,
    log: &TrialLog,
) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for Difference { path, after, .. } in differences {
        let Some(then) = before.get(path).filter(|_| path.ends_with(".git/config")) else {
            continue;
        };
        let is_harmless = async {
            let Some(Entry::File { bytes: ..=MAX_CONFIG_BYTES, .. }) = after else { return None };
            log.log().sync().await.ok()?;
            let then = log.log().run().blobs().read(then.kept()?).ok()?;
            let now = fs_err::read(workspace.join(path)).ok()?;
            Some(!is_reconfigured(&then, &log.redactor().bytes(&now)))
        };
        if is_harmless.await != Some(true) {
            paths.push(path.clone());
        }
    }
    paths
}

/// Git refreshes its index even to read.
fn is_index(path: &Path) -> bool {
    in_repository(path).is_some_and(|(_, inside)| inside == Path::new("index"))
}

/// Stores a changed file's content, if there is room for it.
async fn keep(
    file: &Path,
    name: &str,
    bytes: u64,
    room: &mut u64,
    log: &TrialLog,
) -> Result<Option<BlobRef>, Fault> {
    if bytes > MAX_KEPT_FILE_BYTES.min(*room) {
        let message = format!("{name} has {bytes} bytes, which is past the limit on what is kept");
        log.warn("content_not_kept", message).await;
        return Ok(None);
    }
    let file = file.to_owned();
    let data = blocking("read a changed file", move || fs_err::read(file)).await?;
    *room -= bytes;
    Ok(Some(log.log().store(&data).await))
}

impl DiffRules<'_> {
    /// The topmost path that holds this one and is left out of the diff. A protected path is left
    /// out only if it is not of the agent's making.
    pub fn skips(&self, path: &Path, is_directory: bool) -> Option<String> {
        // Where writing is allowed, what git writes is noise.
        self.topmost_skipped(path, is_directory, !self.is_frozen)
    }

    /// The same, for a path that is known to be more than git's own bookkeeping.
    pub fn excuses(&self, path: &Path, is_directory: bool) -> Option<String> {
        self.topmost_skipped(path, is_directory, false)
    }

    fn topmost_skipped(&self, path: &Path, is_directory: bool, skips_git: bool) -> Option<String> {
        let name = path.to_string_lossy();
        if self.is_litter(&name) {
            return Some(name.into_owned());
        }
        let is_protected = self.protected.is_some_and(|globs| globs.matches(&name));
        if is_protected && !is_cache(path) {
            return None;
        } else if is_index(path) {
            return Some(name.into_owned());
        }
        let covers = |candidate: &Path| {
            let name = candidate.to_string_lossy();
            let whole_directory = (is_directory || candidate != path)
                && self.ignore.matches(&format!("{name}/\0/\0"));
            (skips_git && candidate.ends_with(".git"))
                || is_cache(candidate)
                || self.ignore.matches(&name)
                || whole_directory
        };
        let holders = path.ancestors().filter(|holder| !holder.as_os_str().is_empty());
        let topmost = holders.filter(|holder| covers(holder)).last();
        topmost.map(|holder| holder.to_string_lossy().into_owned())
    }

    /// Whether no command's result could rest on a skipped path.
    pub fn is_incidental(&self, path: &str) -> bool {
        is_cache(Path::new(path)) || self.is_litter(path)
    }

    /// Whether the runtime is known to leave this path.
    pub fn is_litter(&self, path: &str) -> bool {
        self.litter.iter().any(|glob| glob.matches(path))
    }
}
