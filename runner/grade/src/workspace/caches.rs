//! Caches, in which the agent's bytecode could be run in place of the source that is judged.

use std::io;
use std::path::{Path, PathBuf};

use proofmark_sandbox::{Scratch, clear};
use walkdir::WalkDir;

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

/// For a copy that is checked before the diff has said which bytecode is the agent's.
pub(super) fn remove_all_bytecode(workspace: &Path) -> io::Result<()> {
    let mut walk = WalkDir::new(workspace).into_iter();
    while let Some(entry) = walk.next().transpose()? {
        if entry.file_name() == BYTECODE {
            if entry.file_type().is_dir() {
                walk.skip_current_dir();
            }
            clear(workspace, entry.path().strip_prefix(workspace).map_err(io::Error::other)?)?;
        }
    }
    Ok(())
}
