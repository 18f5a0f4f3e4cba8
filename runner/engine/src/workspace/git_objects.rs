//! Finds the git objects that the evidence must not hold. They are compressed, so a secret in one
//! cannot be redacted.

use std::path::{Path, PathBuf};

use proofmark_evidence::Redactor;

use super::git::Git;
use super::tampering::in_repository;
use super::tree::Tree;

/// The object directories of a tree at `root` that have a secret, or that git cannot search.
pub(super) fn with_secrets(
    tree: &Tree,
    root: &Path,
    git: Option<&Git>,
    redactor: &Redactor,
) -> Vec<PathBuf> {
    if redactor.is_empty() {
        return Vec::new();
    }
    let may_have_secret = |objects: &&PathBuf| {
        let Some(directory) = objects.parent() else { return false };
        let is_repository =
            directory.ends_with(".git") || tree.contains_key(&directory.join("HEAD"));
        let is_clean = |git: &Git| {
            let call = git.within(&root.join(directory));
            let call = call.env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "none");
            let call = call.args(["cat-file", "--batch-all-objects", "--batch", "--unordered"]);
            matches!(call.prints_secret(redactor), Ok(false))
        };
        is_repository && !git.is_some_and(is_clean)
    };
    let named = tree.keys().filter(|path| path.ends_with("objects"));
    named.filter(may_have_secret).cloned().collect()
}

/// Whether a path is among the objects of a `.git`, or of a submodule in it.
pub(super) fn is_object(path: &Path) -> bool {
    in_repository(path).is_some_and(|(_, inside)| inside.iter().any(|part| part == "objects"))
}
