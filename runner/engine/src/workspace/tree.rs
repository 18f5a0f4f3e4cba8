//! A listing of a directory tree, and a copy by that listing. Links are listed, never followed.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use proofmark_evidence::payload::{FileState, FileType};
use proofmark_evidence::{BlobRef, Digest};
use proofmark_sandbox::{Subtrees, copy_file_with_mode};
use rayon::prelude::*;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_OMIT, utimensat};
use walkdir::WalkDir;

pub(super) const MAX_ENTRIES: usize = 1_000_000;

/// A larger file is compared and copied like any other, but its content is not kept as evidence.
pub(super) const MAX_KEPT_FILE_BYTES: u64 = 64 << 20;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Entry {
    /// The digest and the kept content are known only in a starting workspace.
    File {
        mode: u32,
        bytes: u64,
        /// In nanoseconds from 1970.
        modified: i64,
        digest: Option<Digest>,
        kept: Option<BlobRef>,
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
            kind if kind.is_file() => {
                let modified = nanoseconds(found.modified()?);
                Self::File { mode, bytes: found.len(), modified, digest: None, kept: None }
            }
            _ => Self::Special,
        })
    }

    /// What a copy of a source's entry is to be, if it can be copied. A read-only checkout must not
    /// make the copy read-only.
    pub fn of_source(path: &Path, usual: u32) -> io::Result<Option<Self>> {
        let mut entry =
            Self::of(path, &fs::symlink_metadata(path).map_err(at(path))?, Some(usual))?;
        match &mut entry {
            Self::File { mode, .. } => *mode = *mode & 0o777 | 0o600,
            Self::Directory { mode } => *mode = mode.map(|mode| mode & 0o1777 | 0o700),
            Self::Link(_) => {}
            Self::Special => return Ok(None),
        }
        Ok(Some(entry))
    }

    /// A file's content in the evidence.
    pub fn kept(&self) -> Option<BlobRef> {
        if let Self::File { kept, .. } = self { *kept } else { None }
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
        let modified_ns =
            if let Self::File { modified, .. } = self { Some(*modified) } else { None };
        let usual = FileState { file_type, executable, mode: None, modified_ns, content, target };
        FileState { mode: mode.filter(|mode| *mode != usual.permissions()), ..usual }
    }
}

/// Lists what is at `part` of a tree that no agent has touched. The root is no entry of its own.
pub(super) fn list(root: &Path, part: &Path) -> io::Result<Tree> {
    let (mut entries, usual) = (Vec::new(), usual_mode(root)?);
    // Paths are slow to compare, and a map is built with few comparisons from those in order.
    let walk = WalkDir::new(root.join(part)).sort_by_file_name();
    for found in walk.min_depth(usize::from(part.as_os_str().is_empty())) {
        let found = found?;
        let entry = Entry::of(found.path(), &found.metadata()?, Some(usual))?;
        entries
            .push((found.path().strip_prefix(root).map_err(io::Error::other)?.to_owned(), entry));
        check_count(entries.len(), root)?;
    }
    Ok(Tree::from_iter(entries))
}

/// The entries of a tree that lie in these parts of it.
pub(super) fn within<'a>(tree: &'a Tree, parts: &Subtrees) -> Cow<'a, Tree> {
    if parts.is_whole() {
        return Cow::Borrowed(tree);
    }
    let below = parts.tops().flat_map(|top| {
        tree.range(top.to_owned()..).take_while(move |(path, _)| path.starts_with(top))
    });
    Cow::Owned(below.map(|(path, entry)| (path.clone(), entry.clone())).collect())
}

/// Copies what a tree lists to where none of it is, with the modes that it states.
pub(super) fn copy(tree: &Tree, from: &Path, to: &Path) -> io::Result<()> {
    let set_mode = |path: &Path, mode| fs_err::set_permissions(path, Permissions::from_mode(mode));
    let mut directories = tree.iter().filter(|(_, entry)| entry.is_directory());
    directories.try_for_each(|(path, _)| fs_err::create_dir(to.join(path)))?;
    tree.par_iter().try_for_each(|(path, entry)| {
        let copy = to.join(path);
        match entry {
            Entry::File { mode, .. } => copy_file_with_mode(&from.join(path), &copy, Some(*mode)),
            Entry::Link(target) => symlink(target, &copy).map_err(at(&copy)),
            Entry::Directory { .. } | Entry::Special => Ok(()),
        }
    })?;
    // The deepest first, and last of all, since a mode may shut the directory.
    tree.iter().rev().try_for_each(|(path, entry)| match entry {
        Entry::Directory { mode: Some(mode) } => set_mode(&to.join(path), *mode),
        _ => Ok(()),
    })
}

pub(super) fn check_count(entries: usize, root: &Path) -> io::Result<()> {
    if entries <= MAX_ENTRIES {
        return Ok(());
    }
    let root = root.display();
    Err(io::Error::other(format!("{root} holds more than the limit of {MAX_ENTRIES} files")))
}

/// The mode that a directory has when nobody chose one, going by the root's.
pub(super) fn usual_mode(root: &Path) -> io::Result<u32> {
    Ok(fs::metadata(root).map_err(at(root))?.permissions().mode() & 0o7777)
}

pub(super) fn nanoseconds(time: SystemTime) -> i64 {
    let count = |span: Duration| i64::try_from(span.as_nanos()).unwrap_or(i64::MAX);
    time.duration_since(UNIX_EPOCH).map_or_else(|before| -count(before.duration()), count)
}

/// Sets a file's time, which takes no right to open it.
pub(crate) fn set_modified(file: &Path, nanoseconds: i64) -> io::Result<()> {
    const SECOND: i64 = 1_000_000_000;
    let (tv_sec, tv_nsec) = (nanoseconds.div_euclid(SECOND), nanoseconds.rem_euclid(SECOND) as _);
    let times = Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        last_modification: Timespec { tv_sec, tv_nsec },
    };
    Ok(utimensat(CWD, file, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Names the file in an error, which the standard library does not.
pub(super) fn at(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
