//! A listing of a directory tree. Links are listed, never followed.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use proofmark_evidence::payload::{FileState, FileType};
use proofmark_evidence::{BlobRef, Digest};
use walkdir::WalkDir;

const MAX_ENTRIES: usize = 1_000_000;

/// A larger file is compared and copied like any other, but its content is not kept as evidence.
pub(super) const MAX_KEPT_FILE_BYTES: u64 = 64 << 20;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Entry {
    /// The digest is known only in a starting workspace.
    File {
        mode: u32,
        bytes: u64,
        digest: Option<Digest>,
    },
    Directory,
    Link(PathBuf),
    Special,
}

/// By relative path. A directory sorts before what is in it.
pub(super) type Tree = BTreeMap<PathBuf, Entry>;

impl Entry {
    pub fn state(&self, content: Option<BlobRef>) -> FileState {
        let (file_type, executable, target) = match self {
            Self::File { mode, .. } => (FileType::File, mode & 0o100 != 0, None),
            Self::Directory => (FileType::Directory, false, None),
            Self::Link(target) => {
                (FileType::Link, false, Some(target.to_string_lossy().into_owned()))
            }
            Self::Special => (FileType::Special, false, None),
        };
        FileState { file_type, executable, content, target }
    }
}

pub(super) fn list(root: &Path, left_out: impl Fn(&Path) -> bool) -> io::Result<Tree> {
    let mut tree = Tree::new();
    for found in
        WalkDir::new(root).min_depth(1).into_iter().filter_entry(|found| !left_out(found.path()))
    {
        let found = found?;
        let entry = match found.file_type() {
            kind if kind.is_dir() => Entry::Directory,
            kind if kind.is_symlink() => Entry::Link(fs::read_link(found.path())?),
            kind if kind.is_file() => {
                let file = found.metadata()?;
                Entry::File {
                    mode: file.permissions().mode() & 0o777,
                    bytes: file.len(),
                    digest: None,
                }
            }
            _ => Entry::Special,
        };
        tree.insert(found.path().strip_prefix(root).map_err(io::Error::other)?.to_owned(), entry);
        if tree.len() > MAX_ENTRIES {
            return Err(io::Error::other(format!(
                "{} holds more than the limit of {MAX_ENTRIES} files",
                root.display()
            )));
        }
    }
    Ok(tree)
}

/// Names the file in an error, which the standard library does not.
pub(super) fn at(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
