//! Tells whether a case has changed files that the workspace's history still has as they were.
//!
//! That is how a bug is planted, and `git checkout .` would then mend it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use proofmark_spec::{Case, Check};
use regex::Regex;

use super::git::{Git, Repository};
use super::source::Copy;
use super::tree::{Entry, Tree};

/// The endings of files that an ordinary install rewrites, and that hold no task's answer.
const LOCK_FILES: [&str; 9] = [
    ".lock",
    ".lockb",
    ".lockfile",
    "-lock.json",
    ".lock.json",
    "-lock.yaml",
    "-shrinkwrap.json",
    ".sum",
    ".gitignore",
];

static GIT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\bgit\b").expect("a valid pattern"));

static UNCOMMITTED: LazyLock<Regex> = LazyLock::new(|| {
    let words = r"(?i)\b(?:uncommitted|unstaged|stash|commit (?:my|these|the pending) )";
    Regex::new(words).expect("a valid pattern")
});

static ABOUT_GIT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(?:git|commit(?:s|ted)?|diff|staged)\b").expect("a valid pattern")
});

/// What a case means by a change that its `files` or `setup` makes to a tracked file.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Intent {
    /// A bug, which git must not show.
    Bug,
    /// Uncommitted work, which git must show.
    Work,
    /// The prompt speaks of git, and it could be either.
    Unclear,
}

impl Intent {
    pub fn of(case: &Case) -> Self {
        let says = |words: &Regex| {
            case.turns.iter().flat_map(|turn| &turn.prompt).any(|prompt| words.is_match(prompt))
        };
        let runs_git = |check: &Check| matches!(check, Check::Command(own) if GIT.is_match(&own.run.to_string()));
        if keeps_history(case) || says(&UNCOMMITTED) || case.leaf_checks().any(runs_git) {
            Self::Work
        } else if says(&ABOUT_GIT) {
            Self::Unclear
        } else {
            Self::Bug
        }
    }
}

/// Whether the case asks for its history as it is, with `include: [.git]`.
pub(super) fn keeps_history(case: &Case) -> bool {
    let mut globs = case.include.iter().flat_map(|globs| globs.written());
    globs.any(|glob| glob.trim_start_matches("./").trim_matches('/') == ".git")
}

/// The places of the repositories in which a tracked file is not as the source has it.
pub(super) fn changed_repositories(copy: &Copy, source: &Tree, prepared: &Tree) -> Vec<PathBuf> {
    let is_changed = |path: PathBuf| match (source.get(&path), prepared.get(&path)) {
        _ if LOCK_FILES.iter().any(|end| path.to_string_lossy().ends_with(end)) => false,
        (Some(Entry::File { digest: then, .. }), Some(Entry::File { digest: now, .. })) => {
            then != now
        }
        (Some(Entry::Directory { .. }), Some(Entry::Directory { .. })) => false,
        (then, now) => then != now,
    };
    let root = copy.history.iter().filter(|history| !history.is_made_up);
    let inner = copy.inner.iter().map(|(place, history)| (place.as_path(), history));
    let all = root.map(|history| (Path::new(""), history)).chain(inner);
    all.filter(|(place, history)| history.tracked.iter().any(|path| is_changed(place.join(path))))
        .map(|(place, _)| place.to_owned())
        .collect()
}

/// Whether a prepared repository is still at its source's commit. A `setup` that commits, checks
/// out another commit or begins a merge has made the history that it wants the agent to have.
pub(super) fn is_at_same_commit(git: &Git, source: &Path, prepared: &Path) -> io::Result<bool> {
    let (Some(then), Some(now)) = (Repository::at(source), Repository::at(prepared)) else {
        return Ok(false);
    };
    let commit = then.commit(git, "HEAD")?;
    Ok(commit.is_some()
        && commit == now.commit(git, "HEAD")?
        && !now.own.join("MERGE_HEAD").exists())
}

/// Whether a subdirectory's one commit waits until the case has changed its files.
pub(super) fn commits_late(case: &Case, copy: &Copy) -> bool {
    let replaces = |path: &String| copy.root().join(path).symlink_metadata().is_ok();
    copy.history.as_ref().is_some_and(|history| history.is_made_up)
        && !keeps_history(case)
        && (case.setup.is_some()
            || (copy.replaces_tracked || case.files.keys().any(replaces))
                && Intent::of(case) != Intent::Work)
}
