//! Tells which parts of a workspace nobody has touched, without reading a file.
//!
//! An entry is untouched if it has the same inode and the same change time. Its size and the time
//! of its last write prove nothing, since a program can put those back.

use std::collections::HashSet;
use std::ffi::{CStr, CString, OsStr};
use std::fs::{self, Permissions};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, CWD, Dir, FileType, Mode, OFlags, Timespec, Timestamps, UTIME_OMIT, openat, statat,
    utimensat,
};

use super::change_time::{ChangeTime, await_next_tick};
use super::scratch::Scratch;

/// Each level of a walk holds a directory open.
const DEEPEST: usize = 64;

/// What a workspace's entries were at one moment.
#[derive(Clone)]
pub struct Stamps {
    root: Node,
    /// What holds this workspace's own path, or is a hard link, and so can serve no other.
    own: HashSet<PathBuf>,
    /// What has been [noted](Self::note_changes) since.
    noted: Subtrees,
}

/// Some paths of a workspace, each with all that is below it. The empty path is the whole.
#[derive(Default, Clone)]
pub struct Subtrees(HashSet<PathBuf>);

#[derive(Clone)]
struct Node {
    name: CString,
    stamp: Stamp,
    /// In the order of their names.
    children: Vec<Node>,
}

#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    inode: u64,
    changed: ChangeTime,
    modified: (i64, i64),
    mode: u32,
    owner: (u32, u32),
    links: u64,
}

#[derive(Default)]
struct Survey {
    touched: Subtrees,
    /// The directories that are still themselves, though something was done to them or in them.
    entered: Vec<PathBuf>,
}

/// One move of a workspace's untouched parts into another.
struct Transfer<'a> {
    from: &'a Path,
    to: &'a Path,
    /// What is not moved, and so has to be copied.
    missing: Subtrees,
    /// The directories above those, which are made anew.
    remade: HashSet<PathBuf>,
}

impl Subtrees {
    pub fn whole() -> Self {
        Self(HashSet::from([PathBuf::new()]))
    }

    pub fn is_whole(&self) -> bool {
        self.0.contains(Path::new(""))
    }

    pub fn covers(&self, path: &Path) -> bool {
        self.is_whole() || path.ancestors().any(|top| self.0.contains(top))
    }

    /// The path at the top of each, in no order. None is below another.
    pub fn tops(&self) -> impl Iterator<Item = &Path> {
        let is_top = |path: &&PathBuf| !path.parent().is_some_and(|above| self.covers(above));
        self.0.iter().filter(is_top).map(PathBuf::as_path)
    }
}

impl FromIterator<PathBuf> for Subtrees {
    fn from_iter<T: IntoIterator<Item = PathBuf>>(tops: T) -> Self {
        Self(HashSet::from_iter(tops))
    }
}

impl Stamps {
    /// Of a workspace in which nothing has run. There are none where they could miss a change.
    pub fn take<'a>(scratch: &Scratch, own: impl Iterator<Item = &'a Path>) -> Option<Self> {
        if !scratch.shows_every_write() {
            return None;
        }
        let root = Node::read(CWD, name_of(&scratch.workspace()).ok()?, 0).ok()?;
        let mut own: HashSet<PathBuf> = own.map(Path::to_owned).collect();
        root.find_hard_links(Path::new(""), &mut own);
        await_next_tick(scratch.root()).ok()?.then_some(Self {
            root,
            own,
            noted: Subtrees::default(),
        })
    }

    /// All that may differ from what was stamped, with all that is new. The rest is as it was.
    pub fn touched(&self, workspace: &Path) -> Subtrees {
        let mut touched = self.survey(workspace).touched;
        touched.0.extend(self.noted.0.iter().cloned());
        touched
    }

    /// Has all that is touched now count as touched from now on. Whoever adds to the workspace must
    /// call it, since a path that is added and later deleted leaves nothing to find.
    pub fn note_changes(&mut self, workspace: &Path) {
        self.noted = self.touched(workspace);
    }

    /// Fills the empty workspace of `new` with what is untouched in that of `old`, and has `copy`
    /// supply the rest. Nothing that a program made or changed is moved, not even a directory.
    pub fn refill(
        mut self,
        (old, new): (&Scratch, &Scratch),
        copy: impl FnOnce(&Subtrees) -> io::Result<()>,
    ) -> io::Result<Option<Self>> {
        let (from, to) = (old.workspace(), new.workspace());
        let Survey { touched: mut missing, entered } = self.survey(&from);
        if missing.is_whole() {
            copy(&missing)?;
            return Ok(Self::take(new, self.own.iter().map(PathBuf::as_path)));
        }
        missing.0.extend(self.own.iter().cloned());
        let above = missing.0.iter().chain(&entered).flat_map(|path| path.ancestors());
        let remade = above.map(Path::to_owned).collect();
        let mut transfer = Transfer { from: &from, to: &to, missing, remade };
        transfer.move_children(&self.root, Path::new(""))?;
        copy(&transfer.missing)?;
        (self.root.name, self.noted) = (name_of(&to)?, Subtrees::default());
        transfer.finish(&mut self.root, CWD, Path::new(""))?;
        Ok(await_next_tick(new.root())?.then_some(self))
    }

    fn survey(&self, workspace: &Path) -> Survey {
        let (mut survey, root) = (Survey::default(), Path::new(""));
        let name = name_of(workspace);
        if !name.is_ok_and(|name| survey.enter(&self.root, CWD, &name, root).unwrap_or(false)) {
            survey.touched = Subtrees::whole();
        }
        survey
    }
}

impl Node {
    fn read(parent: BorrowedFd<'_>, name: CString, depth: usize) -> io::Result<Self> {
        let (stamp, mut children) = (Stamp::at(parent, &name)?, Vec::new());
        if stamp.is_directory() {
            if depth == DEEPEST {
                return Err(io::ErrorKind::Unsupported.into());
            }
            let directory = open(parent, &name)?;
            let read = |name| Self::read(directory.as_fd(), name, depth + 1);
            children = names_in(&directory)?.into_iter().map(read).collect::<io::Result<_>>()?;
        }
        Ok(Self { name, stamp, children })
    }

    fn path_in(&self, directory: &Path) -> PathBuf {
        directory.join(OsStr::from_bytes(self.name.as_bytes()))
    }

    fn restore_time(&self, parent: BorrowedFd<'_>) -> io::Result<()> {
        let (tv_sec, nanoseconds) = self.stamp.modified;
        let times = Timestamps {
            last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
            last_modification: Timespec { tv_sec, tv_nsec: nanoseconds as _ },
        };
        Ok(utimensat(parent, &self.name, &times, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    /// A folder that was copied again must not look newer than the others.
    fn restore_folder_times(&self, parent: BorrowedFd<'_>) -> io::Result<()> {
        if !self.stamp.is_directory() {
            return Ok(());
        }
        let directory = open(parent, &self.name)?;
        self.children.iter().try_for_each(|it| it.restore_folder_times(directory.as_fd()))?;
        self.restore_time(parent)
    }

    fn find_hard_links(&self, path: &Path, found: &mut HashSet<PathBuf>) {
        for child in &self.children {
            if child.stamp.is_directory() {
                child.find_hard_links(&child.path_in(path), found);
            } else if child.stamp.links > 1 {
                found.insert(child.path_in(path));
            }
        }
    }
}

impl Stamp {
    // The fields' types differ from one system to another.
    #[allow(clippy::unnecessary_cast)]
    fn at(parent: BorrowedFd<'_>, name: &CStr) -> io::Result<Self> {
        let found = statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?;
        Ok(Self {
            inode: found.st_ino as u64,
            changed: (found.st_ctime as i64, found.st_ctime_nsec as i64),
            modified: (found.st_mtime as i64, found.st_mtime_nsec as i64),
            mode: found.st_mode as u32,
            owner: (found.st_uid, found.st_gid),
            links: found.st_nlink as u64,
        })
    }

    fn is_directory(self) -> bool {
        FileType::from_raw_mode(self.mode as _) == FileType::Directory
    }
}

impl Survey {
    /// Looks through a directory. Returns false if it is no longer the one that was stamped.
    fn enter(
        &mut self,
        node: &Node,
        parent: BorrowedFd<'_>,
        name: &CStr,
        path: &Path,
    ) -> io::Result<bool> {
        let (then, now) = (node.stamp, Stamp::at(parent, name)?);
        if (now.inode, now.mode, now.owner) != (then.inode, then.mode, then.owner) {
            return Ok(false);
        }
        let directory = open(parent, name)?;
        if now != then {
            self.entered.push(path.to_owned());
            for name in names_in(&directory)? {
                if node.children.binary_search_by(|child| child.name.cmp(&name)).is_err() {
                    self.touched.0.insert(path.join(OsStr::from_bytes(name.as_bytes())));
                }
            }
        }
        for child in &node.children {
            let is_same = match child.stamp.is_directory() {
                true => self.enter(child, directory.as_fd(), &child.name, &child.path_in(path)),
                false => Stamp::at(directory.as_fd(), &child.name).map(|now| now == child.stamp),
            };
            // What cannot be looked at counts as touched.
            if !is_same.unwrap_or(false) {
                self.touched.0.insert(child.path_in(path));
            }
        }
        Ok(true)
    }
}

impl Transfer<'_> {
    fn move_children(&mut self, node: &Node, directory: &Path) -> io::Result<()> {
        for child in &node.children {
            let path = child.path_in(directory);
            if self.missing.0.contains(&path) {
                continue;
            } else if self.remade.contains(&path) {
                fs_err::create_dir(self.to.join(&path))?;
                self.move_children(child, &path)?;
            } else if fs::rename(self.from.join(&path), self.to.join(&path)).is_err() {
                // Only root can move a read-only directory, or what is in one.
                self.missing.0.insert(path);
            }
        }
        Ok(())
    }

    /// Gives a remade directory its mode and its time, and stamps it and its entries again.
    fn finish(&self, node: &mut Node, parent: BorrowedFd<'_>, path: &Path) -> io::Result<()> {
        let directory = open(parent, &node.name)?;
        for child in &mut node.children {
            let path = child.path_in(path);
            if self.missing.0.contains(&path) {
                child.restore_folder_times(directory.as_fd())?;
                *child = Node::read(directory.as_fd(), child.name.clone(), 0)?;
            } else if self.remade.contains(&path) {
                self.finish(child, directory.as_fd(), &path)?;
            } else {
                child.stamp = Stamp::at(directory.as_fd(), &child.name)?;
            }
        }
        node.restore_time(parent)?;
        let mode = node.stamp.mode;
        fs::File::from(directory).set_permissions(Permissions::from_mode(mode & 0o7777))?;
        node.stamp = Stamp::at(parent, &node.name)?;
        Ok(())
    }
}

fn open(parent: BorrowedFd<'_>, name: &CStr) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(openat(parent, name, flags, Mode::empty())?)
}

/// In order.
fn names_in(directory: &OwnedFd) -> io::Result<Vec<CString>> {
    let names = Dir::read_from(directory)?.map(|entry| Ok(entry?.file_name().to_owned()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| ![c".", c".."].contains(&&**name));
    names.sort_unstable();
    Ok(names)
}

fn name_of(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}
