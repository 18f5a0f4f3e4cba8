//! A workspace as the evidence has it.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};
use std::sync::LazyLock;

use fs_err as fs;
use proofmark_evidence::payload::{FileState, FileType};
use proofmark_evidence::{Blobs, Redactor};
use proofmark_grade::{Gap, GapKind};
use proofmark_sandbox::{Scratch, place, write_with_mode};
use regex::Regex;

use super::tree::set_modified;

static OLD_WORKSPACE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!("{}/workspace", Scratch::NAME_PATTERN)).expect("a valid pattern")
});

/// Makes the files in a workspace. Returns those that it could not make as they were.
pub(crate) fn rebuild(
    files: &BTreeMap<String, FileState>,
    blobs: &Blobs,
    workspace: &Path,
) -> io::Result<Vec<Gap>> {
    let mut gaps = Vec::new();
    for (name, state) in files {
        let path = Path::new(name.trim_start_matches("./"));
        if name.is_empty() || !path.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(io::Error::other(format!("`{name}` is not a path inside a workspace")));
        }
        let mut missing = None;
        place(workspace, path, |target| match (state.file_type, state.content, &state.target) {
            (FileType::Directory, ..) => fs::create_dir(target),
            (FileType::Link, _, Some(destination)) => {
                fs::os::unix::fs::symlink(destination, target)
            }
            (FileType::File, Some(content), _) => {
                let bytes = blobs.read(content).map_err(io::Error::other)?;
                let text = String::from_utf8_lossy(&bytes);
                if text.contains(Redactor::MARK) {
                    missing = Some(GapKind::Redacted);
                } else if OLD_WORKSPACE.is_match(&text) {
                    missing = Some(GapKind::Relocated);
                }
                write_with_mode(target, &bytes, state.permissions())?;
                state.modified_ns.map_or(Ok(()), |time| set_modified(target, time))
            }
            _ => {
                missing = Some(GapKind::Unrecorded);
                Ok(())
            }
        })?;
        if [Some(name), state.target.as_ref()].into_iter().flatten().any(|text| is_altered(text)) {
            missing = Some(GapKind::Unrecorded);
        } else if state.target.as_ref().is_some_and(|target| OLD_WORKSPACE.is_match(target)) {
            missing = Some(GapKind::Relocated);
        }
        gaps.extend(missing.map(|kind| Gap { path: path.to_string_lossy().into_owned(), kind }));
    }
    // The deepest first, and last of all, since a mode may shut the directory.
    for (name, state) in files.iter().rev() {
        if let (FileType::Directory, Some(mode)) = (state.file_type, state.mode)
            && workspace.join(name).canonicalize()?.starts_with(workspace)
        {
            fs::set_permissions(workspace.join(name), Permissions::from_mode(mode))?;
        }
    }
    Ok(gaps)
}

/// Whether a stored name may not be the real one: it was not UTF-8, or had a secret in it.
fn is_altered(name: &str) -> bool {
    name.contains(char::REPLACEMENT_CHARACTER) || name.contains(Redactor::MARK)
}
