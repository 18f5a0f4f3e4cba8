//! A listing of a directory tree. Links are listed, never followed.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use proofmark_evidence::payload::{FileState, FileType};
use proofmark_evidence::{BlobRef, Digest};
use walkdir::WalkDir;

pub(super) const MAX_ENTRIES: usize = 1_000_000;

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
    /// The mode is known only where it differs from that of a new directory.
    Directory {
        mode: Option<u32>,
    },
    Link(PathBuf),
    Special,
}

/// By relative path. A directory sorts before what is in it.
pub(super) type Tree = BTreeMap<PathBuf, Entry>;

impl Entry {
    /// What is at a path. `usual` is the mode that a new directory gets here.
    pub fn of(path: &Path, found: &Metadata, usual: Option<u32>) -> io::Result<Self> {
        let mode = found.permissions().mode() & 0o7777;
        Ok(match found.file_type() {
            kind if kind.is_dir() => {
                Self::Directory { mode: usual.is_some_and(|usual| usual != mode).then_some(mode) }
            }
            kind if kind.is_symlink() => Self::Link(fs::read_link(path)?),
            kind if kind.is_file() => Self::File { mode, bytes: found.len(), digest: None },
            _ => Self::Special,
        })
    }

    pub fn is_directory(&self) -> bool {
        matches!(self, Self::Directory { .. })
    }

    pub fn state(&self, content: Option<BlobRef>) -> FileState {
        let (file_type, mode, target) = match self {
            Self::File { mode, .. } => (FileType::File, Some(*mode), None),
            Self::Directory { mode } => (FileType::Directory, *mode, None),
            Self::Link(target) => {
                (FileType::Link, None, Some(target.to_string_lossy().into_owned()))
            }
            Self::Special => (FileType::Special, None, None),
        };
        let executable = file_type == FileType::File && mode.is_some_and(|mode| mode & 0o100 != 0);
        let usual = FileState { file_type, executable, mode: None, content, target };
        FileState { mode: mode.filter(|mode| *mode != usual.permissions()), ..usual }
    }
}

/// Lists a tree that no agent has touched.
pub(super) fn list(root: &Path, left_out: impl Fn(&Path) -> bool) -> io::Result<Tree> {
    let mut tree = Tree::new();
    for found in
        WalkDir::new(root).min_depth(1).into_iter().filter_entry(|found| !left_out(found.path()))
    {
        let found = found?;
        let entry = Entry::of(found.path(), &found.metadata()?, None)?;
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
