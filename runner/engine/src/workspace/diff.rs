//! What changed on disk, against the runner's own snapshot. It owes nothing to the agent's word,
//! to git, or to any file that the agent could write.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use proofmark_evidence::payload::{Change, PolicyViolated, WorkspaceChanged};
use proofmark_evidence::{Digest, Payload, Source, TrialLog};

use proofmark_spec::{PathSet, Pattern};
use rayon::prelude::*;

use super::Start;
use super::tree::{self, Entry, MAX_KEPT_FILE_BYTES, at};
use crate::verdict::{Verdict, blocking};

/// The most content of changed files that one trial adds to the evidence.
const MAX_KEPT_BYTES: u64 = 1 << 30;

/// What merely running a project's code leaves behind.
static CACHES: LazyLock<PathSet> = LazyLock::new(|| {
    let names = ["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store"];
    names.map(String::from).to_vec().try_into().expect("plain names are globs")
});

pub(crate) struct DiffRules<'a> {
    pub ignore: &'a PathSet,
    /// What the runtime itself leaves. Unlike `ignore`, a directory does not stand for its contents.
    pub litter: Vec<&'a String>,
    pub protected: Option<&'a PathSet>,
    /// A check will run the workspace's code.
    pub runs_code: bool,
    /// The field by which nothing at all may change.
    pub frozen_by: Option<&'static str>,
}

struct Difference {
    path: PathBuf,
    change: Change,
    after: Option<Entry>,
}

/// Records every change. Returns the changed paths, with the runtime's litter, and the first
/// violation among them.
pub(crate) async fn record_changes(
    start: Arc<Start>,
    workspace: &Path,
    rules: DiffRules<'_>,
    log: &TrialLog,
) -> Result<(Vec<String>, Option<String>), Verdict> {
    let root = workspace.to_owned();
    let differences = blocking("read the workspace", move || compare(&start, &root)).await?;
    let litter: Vec<Pattern> =
        rules.litter.iter().filter_map(|glob| (*glob).clone().try_into().ok()).collect();
    let (mut skipped, mut protected, mut changed) = (BTreeSet::new(), Vec::new(), Vec::new());
    let mut paths = Vec::new();
    let mut room = MAX_KEPT_BYTES;
    for Difference { path, change, after } in differences {
        let name = path.to_string_lossy().into_owned();
        let is_protected = rules.protected.is_some_and(|globs| globs.matches(&name));
        let is_litter = litter.iter().any(|glob| glob.matches(&name));
        let skipped_under =
            rules.skips(&path, after == Some(Entry::Directory)).or(is_litter.then(|| name.clone()));
        if is_litter || is_protected || skipped_under.is_none() {
            paths.push(name.clone());
        }
        if let Some(root) = skipped_under.filter(|_| !is_protected || CACHES.matches(&name)) {
            // Bytecode that the agent left could otherwise be run in place of the source that is judged.
            if rules.runs_code && CACHES.matches(&name) && after.is_some() {
                let _ = fs::remove_file(workspace.join(&path));
            }
            skipped.insert(root);
            continue;
        }
        let mut content = None;
        if let Some(Entry::File { bytes, .. }) = after {
            if bytes <= MAX_KEPT_FILE_BYTES.min(room) {
                let file = workspace.join(&path);
                let data =
                    blocking("read a changed file", move || fs::read(&file).map_err(at(&file)))
                        .await?;
                (room, content) = (room - bytes, Some(log.log().store(&data).await));
            } else {
                log.warn(
                    "content_not_kept",
                    format!("{name} has {bytes} bytes, which is past the limit on what is kept"),
                )
                .await;
            }
        }
        let event = WorkspaceChanged {
            path: name.clone(),
            change,
            after: after.map(|entry| entry.state(content)),
        };
        log.emit(Source::Workspace, Payload::WorkspaceChanged(event)).await;
        if is_protected { &mut protected } else { &mut changed }.push(format!("{change} {name}"));
    }
    for path in skipped {
        log.emit(
            Source::Workspace,
            Payload::WorkspaceChanged(WorkspaceChanged {
                path,
                change: Change::Skipped,
                after: None,
            }),
        )
        .await;
    }
    let frozen = rules.frozen_by.filter(|_| !changed.is_empty()).map(|field| PolicyViolated {
        field: field.into(),
        message: format!(
            "the policy allows no change to the workspace, yet the agent {}",
            listing(&changed)
        ),
    });
    let mut first = None;
    for violated in protection_broken_by(&protected).into_iter().chain(frozen) {
        first.get_or_insert_with(|| violated.to_string());
        log.emit(Source::Runner, Payload::PolicyViolated(violated)).await;
    }
    Ok((paths, first))
}

/// Each of `changes` is of a protected file, as in "deleted test.py".
pub(crate) fn protection_broken_by(changes: &[String]) -> Option<PolicyViolated> {
    (!changes.is_empty()).then(|| PolicyViolated {
        field: "protected".into(),
        message: format!("protected files changed: {}", listing(changes)),
    })
}

impl DiffRules<'_> {
    /// The topmost skipped path that holds this one.
    fn skips(&self, path: &Path, is_directory: bool) -> Option<String> {
        // Git refreshes its index even to read. Where writing is allowed, the rest is noise too.
        let git = if self.frozen_by.is_some() { ".git/index" } else { ".git" };
        let covers = |candidate: &Path| {
            let name = candidate.to_string_lossy();
            let whole_directory = (is_directory || candidate != path)
                && self.ignore.matches(&format!("{name}/\0/\0"));
            candidate == Path::new(git)
                || CACHES.matches(&name)
                || self.ignore.matches(&name)
                || whole_directory
        };
        let holders = path.ancestors().filter(|holder| !holder.as_os_str().is_empty());
        holders
            .filter(|holder| covers(holder))
            .last()
            .map(|holder| holder.to_string_lossy().into_owned())
    }
}

fn listing(changes: &[String]) -> String {
    const SHOWN: usize = 5;
    let mut text = changes[..changes.len().min(SHOWN)].join(", ");
    text.extend((changes.len() > SHOWN).then(|| format!(" and {} more", changes.len() - SHOWN)));
    text
}

fn compare(start: &Start, root: &Path) -> io::Result<Vec<Difference>> {
    // Whatever the agent put in the workspace's own place is not followed.
    if !fs::symlink_metadata(root).is_ok_and(|found| found.is_dir()) {
        let _ = fs::remove_file(root);
        fs::create_dir(root)?;
    }
    let (before, after) = (start.tree(), tree::list(root, |_| false)?);
    let changed = after.par_iter().map(|(path, now)| {
        let change = match (before.get(path), now) {
            (None, _) => Some(Change::Added),
            (
                Some(Entry::File { mode, bytes, digest }),
                Entry::File { mode: new_mode, bytes: new_bytes, .. },
            ) => {
                let file = root.join(path);
                let same = (mode, bytes) == (new_mode, new_bytes)
                    && Some(Digest::of_file(&file).map_err(at(&file))?.0) == *digest;
                (!same).then_some(Change::Modified)
            }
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
    Ok(differences)
}
