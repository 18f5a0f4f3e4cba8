//! A workspace as the evidence has it.

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::path::{Component, Path};
use std::{fs, io};

use proofmark_evidence::payload::{FileState, FileType};
use proofmark_evidence::{Blobs, Redactor};
use proofmark_sandbox::place;

use super::{FILE_MODE, write};

/// Returns the files that hold redacted text.
pub(crate) fn rebuild(
    files: &BTreeMap<String, FileState>,
    blobs: &Blobs,
    workspace: &Path,
) -> io::Result<Vec<String>> {
    let mut redacted = Vec::new();
    for (name, state) in files {
        let path = Path::new(name);
        if name.is_empty() || !path.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(io::Error::other(format!("`{name}` is not a path inside a workspace")));
        }
        place(workspace, path, |target| match (state.file_type, state.content, &state.target) {
            (FileType::Directory, ..) => fs::create_dir(target),
            (FileType::Link, _, Some(destination)) => symlink(destination, target),
            (FileType::File, Some(content), _) => {
                let bytes = blobs.read(content).map_err(io::Error::other)?;
                redacted.extend(
                    String::from_utf8_lossy(&bytes).contains(Redactor::MARK).then(|| name.clone()),
                );
                write(target, &bytes, if state.executable { FILE_MODE | 0o111 } else { FILE_MODE })
            }
            _ => Err(io::Error::other(format!("the content of {name} was not kept"))),
        })?;
    }
    Ok(redacted)
}
