//! Caches, in which the agent's bytecode could be run in place of the source that is judged.

use std::path::{Path, PathBuf};

use proofmark_sandbox::{Scratch, clear};

use crate::fault::{Fault, blocking};

const BYTECODE: &str = "__pycache__";
const CACHES: [&str; 5] = [BYTECODE, ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store"];

/// Whether a path is one that merely running a project's code leaves behind.
pub fn is_cache(path: &Path) -> bool {
    path.iter().any(|part| CACHES.iter().any(|name| part == *name))
}

/// Removes these paths of the workspace, whatever rights the agent left on their directories.
pub(crate) async fn remove_caches(scratch: &Scratch, paths: Vec<PathBuf>) -> Result<(), Fault> {
    let workspace = scratch.workspace();
    let remove = move || paths.iter().try_for_each(|path| clear(&workspace, path));
    blocking("remove the agent's bytecode", remove).await
}

/// Whether a path is a directory of bytecode.
pub(super) fn is_bytecode(path: &Path) -> bool {
    path.ends_with(BYTECODE)
}
