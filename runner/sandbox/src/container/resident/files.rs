//! The file tools of an agent in a container. They have the rights of the agent's user.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{OFlags, PROC_SUPER_MAGIC, fstatfs};

use crate::container::wire::{Content, User};
use crate::files::RootedDir;

pub(super) fn resolve(path: &Path) -> io::Result<PathBuf> {
    Ok(Path::new("/").join(RootedDir::new("/").resolve(path).map_err(io::Error::other)?))
}

pub(super) fn read(path: &Path, user: &User, limit: u64) -> io::Result<Content> {
    let path = ordinary(path)?;
    act_as(user)?;
    if path.is_dir() {
        let named = |entry: std::fs::DirEntry| {
            (entry.file_name().to_string_lossy().into_owned(), entry.path().is_dir())
        };
        return Ok(Content::Directory(path.read_dir()?.flatten().map(named).collect()));
    }
    let (file, mut bytes) = (open(File::options().read(true), &path)?, Vec::new());
    if file.metadata()?.len() > limit {
        return Err(io::Error::other(crate::PathError::TooLarge { limit }.to_string()));
    }
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(Content::of(bytes))
}

pub(super) fn write(path: &Path, user: &User, content: &str) -> io::Result<()> {
    let path = ordinary(path)?;
    act_as(user)?;
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    let mut file = open(File::options().write(true).create(true), &path)?;
    file.set_len(0)?;
    file.write_all(content.as_bytes())
}

/// `/proc/self` would be the resident.
fn ordinary(path: &Path) -> io::Result<PathBuf> {
    let real = resolve(path)?;
    if real.starts_with("/proc") { Err(irregular()) } else { Ok(real) }
}

fn open(options: &mut std::fs::OpenOptions, path: &Path) -> io::Result<File> {
    let file = options.custom_flags(OFlags::NONBLOCK.bits() as i32).open(path)?;
    match file.metadata()?.is_file() && fstatfs(&file)?.f_type != PROC_SUPER_MAGIC {
        true => Ok(file),
        false => Err(irregular()),
    }
}

fn irregular() -> io::Error {
    io::Error::other("something that is not a regular file")
}

/// Gives this thread the user's rights on files, for the rest of its life.
fn act_as(user: &User) -> io::Result<()> {
    // SAFETY: the list is as long as is said. Unlike libc's `setgroups`, these calls hold for one thread.
    unsafe {
        if libc::syscall(libc::SYS_setgroups, user.groups.len(), user.groups.as_ptr()) != 0 {
            return Err(io::Error::last_os_error());
        }
        libc::setfsgid(user.gid);
        libc::setfsuid(user.uid);
    }
    Ok(())
}
