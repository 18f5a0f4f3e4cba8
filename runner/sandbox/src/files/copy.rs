//! Copies that keep times, by which build tools go, and modes and holes.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use memchr::memmem::Finder;
use rayon::prelude::*;
use rustix::fs::{AtFlags, CWD, OFlags, Timespec, Timestamps, utimensat};

use super::scratch::renamed;
use super::sparse::{each_block, extents};
use super::tree::remove_any;
use super::unlocked::Unlocked;

/// Up to this size, a read and a write cost less than asking the kernel for a copy.
const SMALL_FILE_BYTES: u64 = 32 << 10;

/// Copies a file, or what a link leads to, to a path where nothing is.
pub fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    copy_file_with_mode(from, to, None)
}

/// As [`copy_file`], with other permission bits if they are given.
pub fn copy_file_with_mode(from: &Path, to: &Path, mode: Option<u32>) -> io::Result<()> {
    let source = File::open(from).map_err(at(from))?;
    let found = source.metadata()?;
    let copy = copy_data(&source, &found, to).map_err(at(to))?;
    copy.set_permissions(mode.map_or(found.permissions(), fs::Permissions::from_mode))?;
    copy.set_modified(found.modified()?).map_err(at(to))
}

/// Copies a directory's contents into another, in place of whatever is in their way. No link is
/// followed, and files that are hard links to each other stay so.
pub fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    copy_tree_without(from, to, |_| false)
}

/// As [`copy_tree`], less each path that is `left_out` and what is below it.
pub fn copy_tree_without(
    from: &Path,
    to: &Path,
    left_out: impl Fn(&Path) -> bool,
) -> io::Result<()> {
    let mut unlocked = Unlocked::default();
    let listing = Listing::read(from, left_out, &mut unlocked)?;
    listing.copy_to(to, |_| Some(from), |_, _, _| Ok(()), Path::to_owned)
}

/// As [`copy_tree_without`], for the workspace of `old` or a copy of it. Each file or link that
/// names the home of `old`, and each link that leads there, has that of `new` in the copy. Both are
/// trials' roots.
pub fn copy_tree_rehomed(
    from: &Path,
    to: &Path,
    left_out: impl Fn(&Path) -> bool,
    (old, new): (&Path, &Path),
) -> io::Result<()> {
    let (workspace, homes) = (old.join("workspace"), [old, new].map(|root| root.join("home")));
    let [old, new] = [old, new]
        .map(|root| format!("{}/home", root.file_name().unwrap_or_default().to_string_lossy()));
    let finder = Finder::new(&old);
    let amend = |_, source: &File, copy: &File| {
        let mut offsets = Vec::new();
        each_block(source, old.len() as u64, |offset, block| {
            offsets.extend(finder.find_iter(block).map(|start| offset + start as u64));
        })?;
        offsets.into_iter().try_for_each(|offset| copy.write_all_at(new.as_bytes(), offset))
    };
    let redirect = |target: &Path| {
        let target = renamed(target.as_os_str().as_bytes().to_vec(), &old, &new);
        PathBuf::from(OsString::from_vec(target))
    };
    let mut unlocked = Unlocked::default();
    let mut listing = Listing::read(from, left_out, &mut unlocked)?;
    let home = homes[0].canonicalize().unwrap_or_else(|_| homes[0].clone());
    for Listed { path, target, .. } in &mut listing.entries {
        if let (Some(target), Some(folder)) = (target, path.parent())
            && let Some(inside) = part_in(&home, &workspace.join(folder).join(&target))
        {
            *target = homes[1].join(inside).components().collect();
        }
    }
    listing.copy_to(to, |_| Some(from), amend, redirect)
}

/// The rest of a path from where it first enters `directory`, by whatever way.
fn part_in(directory: &Path, path: &Path) -> Option<PathBuf> {
    Vec::from_iter(path.ancestors()).into_iter().rev().find_map(|first| {
        let real = first.canonicalize().ok()?;
        Some(real.strip_prefix(directory).ok()?.join(path.strip_prefix(first).ok()?))
    })
}

/// What a directory held at one moment. Each directory comes before what is in it.
pub(super) struct Listing {
    pub root: PathBuf,
    pub entries: Vec<Listed>,
}

pub(super) struct Listed {
    /// From the root.
    pub path: PathBuf,
    pub found: Metadata,
    /// Where it leads, if it is a symbolic link.
    pub target: Option<PathBuf>,
    /// The earlier entry that is the same file.
    pub same_as: Option<usize>,
}

impl Listing {
    pub fn read(
        root: &Path,
        left_out: impl Fn(&Path) -> bool,
        unlocked: &mut Unlocked,
    ) -> io::Result<Self> {
        let (mut entries, mut linked) = (Vec::new(), HashMap::new());
        unlocked.open(root, &fs_err::metadata(root)?)?;
        let mut waiting = vec![PathBuf::new()];
        while let Some(directory) = waiting.pop() {
            for entry in fs_err::read_dir(root.join(&directory))? {
                let entry = entry?;
                let path = directory.join(entry.file_name());
                if left_out(&path) {
                    continue;
                }
                let found = entry.metadata()?;
                unlocked.open(&entry.path(), &found)?;
                let (mut target, mut same_as) = (None, None);
                if found.is_dir() {
                    waiting.push(path.clone());
                } else if found.is_symlink() {
                    target = Some(fs_err::read_link(entry.path())?);
                } else if found.is_file() && found.nlink() > 1 {
                    let first = *linked.entry((found.dev(), found.ino())).or_insert(entries.len());
                    same_as = (first < entries.len()).then_some(first);
                }
                entries.push(Listed { path, found, target, same_as });
            }
        }
        Ok(Self { root: root.to_owned(), entries })
    }

    /// `holder` gives the root that each path is copied from, or `None` to pass it over. `amend` is
    /// given each file's place in the listing, its source and its copy. `redirect` gives each link's
    /// target.
    pub fn copy_to<'a>(
        &self,
        to: &Path,
        holder: impl Fn(&Path) -> Option<&'a Path>,
        amend: impl Fn(usize, &File, &File) -> io::Result<()> + Sync,
        redirect: impl Fn(&Path) -> PathBuf + Sync,
    ) -> io::Result<()> {
        let all = self.entries.iter().enumerate();
        let chosen = Vec::from_iter(all.filter_map(|(at, it)| Some((at, it, holder(&it.path)?))));
        let entries = || chosen.iter().map(|(_, entry, _)| *entry);
        let directories = || entries().filter(|entry| entry.found.is_dir());
        for entry in directories() {
            let path = to.join(&entry.path);
            if fs::symlink_metadata(&path).is_ok_and(|found| found.is_dir()) {
                super::tree::unlock(&path);
            } else {
                replacing(&path, || fs::create_dir(&path))?;
            }
        }
        chosen.par_iter().try_for_each(|&(place, entry, root)| {
            let (path, found) = (to.join(&entry.path), &entry.found);
            if found.is_dir() || entry.same_as.is_some() {
                Ok(())
            } else if found.is_file() {
                let source = open_unfollowed(&root.join(&entry.path))?;
                let copy = replacing(&path, || copy_data(&source, found, &path))?;
                amend(place, &source, &copy).and_then(|()| stamp(&copy, found))
            } else if let Some(target) = &entry.target {
                replacing(&path, || symlink(redirect(target), &path))?;
                set_time(&path, found)
            } else {
                replacing(&path, || make_special(&path, found))
            }
        })?;
        for entry in entries() {
            if let Some(first) = entry.same_as {
                let (path, first) = (to.join(&entry.path), to.join(&self.entries[first].path));
                replacing(&path, || fs::hard_link(&first, &path))?;
            }
        }
        // The deepest first, and last of all, since a mode may shut the directory.
        directories().rev().try_for_each(|entry| {
            let path = to.join(&entry.path);
            set_time(&path, &entry.found)?;
            fs_err::set_permissions(path, entry.found.permissions())
        })
    }
}

/// Opens a file that was listed, though a link or a pipe may have taken its place.
pub(super) fn open_unfollowed(path: &Path) -> io::Result<File> {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK;
    File::options().read(true).custom_flags(flags.bits() as i32).open(path).map_err(at(path))
}

fn replacing<T>(path: &Path, make: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match make() {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            remove_any(path).and_then(|()| make())
        }
        made => made,
    }
    .map_err(at(path))
}

/// The kernel copies all but a small file, so a file system that can share blocks does.
fn copy_data(mut source: &File, found: &Metadata, to: &Path) -> io::Result<File> {
    let mut copy = File::options().write(true).create_new(true).mode(0o600).open(to)?;
    if found.len() <= SMALL_FILE_BYTES {
        let mut content = vec![0; found.len() as usize];
        let read = source.read_exact_at(&mut content, 0);
        // A file that has just been shortened goes the long way.
        if read.is_ok() {
            return copy.write_all(&content).map(|()| copy);
        }
    }
    let mut end = 0;
    for extent in extents(source, found)? {
        source.seek(SeekFrom::Start(extent.start))?;
        if extent.start != end {
            copy.seek(SeekFrom::Start(extent.start))?;
        }
        end = extent.start + io::copy(&mut source.take(extent.end - extent.start), &mut copy)?;
    }
    if end != found.len() {
        copy.set_len(found.len())?;
    }
    Ok(copy)
}

fn stamp(copy: &File, found: &Metadata) -> io::Result<()> {
    copy.set_permissions(found.permissions())?;
    copy.set_modified(found.modified()?)
}

fn set_time(path: &Path, found: &Metadata) -> io::Result<()> {
    let time = Timespec { tv_sec: found.mtime(), tv_nsec: found.mtime_nsec() as _ };
    let times = Timestamps { last_access: time, last_modification: time };
    utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW).map_err(|error| at(path)(error.into()))
}

/// Makes a pipe or a socket's name. A device is left out.
#[cfg(target_os = "linux")]
fn make_special(path: &Path, found: &Metadata) -> io::Result<()> {
    use rustix::fs::{FileType, Mode, mknodat};
    let kind = FileType::from_raw_mode(found.mode());
    if matches!(kind, FileType::Fifo | FileType::Socket) {
        mknodat(CWD, path, kind, Mode::from_raw_mode(found.mode()), 0)?;
        set_time(path, found)?;
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn make_special(_: &Path, _: &Metadata) -> io::Result<()> {
    Ok(())
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    #[test]
    fn a_copy_keeps_times_modes_holes_and_hard_links_and_follows_no_link_in_its_way() {
        let base = tempfile::tempdir().unwrap();
        let [from, to, outside] = ["from", "to", "outside"].map(|name| base.path().join(name));
        [from.join("folder"), to.clone(), outside.clone()]
            .iter()
            .for_each(|path| fs::create_dir_all(path).unwrap());
        symlink(&outside, to.join("folder")).unwrap();
        symlink(outside.join("twin"), to.join("twin")).unwrap();
        let file = File::create(from.join("folder/big")).unwrap();
        file.set_len(20 << 30).unwrap();
        file.write_all_at(b"data", 10 << 30).unwrap();
        fs::hard_link(from.join("folder/big"), from.join("twin")).unwrap();
        let then = UNIX_EPOCH + Duration::new(1_000_000, 123);
        for (path, mode) in [("folder/big", 0o440), ("folder", 0o710)] {
            File::open(from.join(path)).unwrap().set_modified(then).unwrap();
            fs::set_permissions(from.join(path), fs::Permissions::from_mode(mode)).unwrap();
        }

        copy_tree(&from, &to).unwrap();
        let found = |path: &str| fs::symlink_metadata(to.join(path)).unwrap();
        for (path, mode) in [("folder/big", 0o440), ("folder", 0o710)] {
            assert_eq!((found(path).mode() & 0o777, found(path).modified().unwrap()), (mode, then));
        }
        let (big, mut data) = (found("folder/big"), [0; 4]);
        File::open(to.join("twin")).unwrap().read_exact_at(&mut data, 10 << 30).unwrap();
        assert_eq!((big.len(), big.ino(), &data), (20 << 30, found("twin").ino(), b"data"));
        assert!(big.blocks() < 10_000);
        assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
    }
}
