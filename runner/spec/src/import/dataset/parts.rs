//! The files or the directory that a dataset's path stands for.

use std::path::{Path, PathBuf};

use globset::GlobSet;
use walkdir::WalkDir;

use crate::file::document::Document;
use crate::file::values::readings;
use crate::problem::Problem;

const MAX_FILES: usize = 10_000;

/// A file of rows, or a directory with a directory for each case.
pub(crate) struct Part {
    /// As the user would write it from where they are.
    pub path: PathBuf,
    /// What its rows are named after: its name without extensions, below any directories that a
    /// glob matched.
    pub stem: String,
    /// Whether a glob found it.
    pub is_matched: bool,
}

/// What the path at `at` names, or else each file that it matches as a glob, in order of name.
pub(crate) fn parts(written: &Path, document: &Document, at: &str) -> Result<Vec<Part>, Problem> {
    let is_glob = |part: &std::ffi::OsStr| part.to_string_lossy().contains(['*', '?', '[', '{']);
    let real = document.resolve(written);
    if real.exists() || !written.iter().any(is_glob) {
        document.existing(at, written, real.is_dir())?;
        let name = written.file_name().unwrap_or_default().to_string_lossy();
        let stem = name.split('.').next().unwrap_or_default().to_owned();
        return Ok(vec![Part { path: document.shown(written), stem, is_matched: false }]);
    }
    let base: PathBuf = written.iter().take_while(|part| !is_glob(part)).collect();
    let glob = written.strip_prefix(&base).unwrap_or(written);
    let text = glob.to_string_lossy();
    let globs = GlobSet::new(readings(&text, true)).map_err(|error| document.problem(at, error))?;
    let depth = if text.contains("**") { usize::MAX } else { glob.iter().count() };
    let root = document.existing(at, &base, true)?;
    let walk =
        WalkDir::new(&root).min_depth(1).max_depth(depth).follow_links(true).sort_by_file_name();
    let mut found = Vec::new();
    for entry in walk.into_iter().filter_entry(|entry| is_visible(entry.file_name())) {
        let entry = entry.map_err(|error| document.problem(at, error))?;
        let relative = entry.path().strip_prefix(&root).unwrap_or(entry.path());
        if !entry.file_type().is_file() || !globs.is_match(relative) {
            continue;
        } else if found.len() == MAX_FILES {
            return Err(document.problem(
                at,
                format!("the glob matches more files than the limit of {MAX_FILES}"),
            ));
        }
        let name = relative.to_string_lossy();
        let name = name.strip_suffix(".gz").unwrap_or(&name);
        let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem).to_owned();
        found.push(Part { path: document.shown(&base.join(relative)), stem, is_matched: true });
    }
    match found.is_empty() {
        true => Err(document.problem(at, format!("no file matches {}", real.display()))),
        false => Ok(found),
    }
}

/// False for what a file manager hides, and for the lock file of an open workbook.
pub(super) fn is_visible(name: &std::ffi::OsStr) -> bool {
    let name = name.to_string_lossy();
    !name.starts_with('.') && !name.starts_with("~$")
}
