//! A container's process 1, which does what the runner asks until its socket closes.
//!
//! No process inside can signal process 1 or, as it is not dumpable, read its memory or its files.

mod children;
mod files;
mod survey;
mod users;

use std::fs::Permissions;
use std::io;
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, lchown};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use serde::Serialize;

use self::children::Children;
use self::survey::Mark;
#[cfg(fuzzing)]
pub(super) use self::users::fuzz_users;
use super::transfer::{self, Listing, Side, Stamp};
use super::wire::{self, Name, Request, User};
use crate::descriptors;
use crate::files::{clear, copy_tree};

struct Resident {
    children: Arc<Children>,
    mark: OnceLock<Mark>,
}

pub(crate) fn reside(socket: &Path) -> io::Result<()> {
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let resident = Arc::new(Resident { children: Children::watch()?, mark: OnceLock::new() });
    let link = UnixStream::connect(socket)?;
    while let Ok(socket) = descriptors::receive(link.as_fd()) {
        let resident = resident.clone();
        // Where no thread can be had, the socket closes, and the runner says so.
        let _ = std::thread::Builder::new().spawn(move || resident.serve(socket.into()));
    }
    Ok(())
}

impl Resident {
    fn serve(&self, mut socket: UnixStream) -> io::Result<()> {
        let socket = &mut socket;
        match wire::receive(socket)? {
            Request::Identify(user) => reply(socket, users::identify(&user)),
            Request::Start { argv, user } => self.children.serve(socket, &argv, &user),
            Request::Listen { port, or_any } => {
                let bind = |port| TcpListener::bind(("127.0.0.1", port));
                let bound = bind(port).or_else(|taken| if or_any { bind(0) } else { Err(taken) });
                hand_over(
                    socket,
                    bound.and_then(|listener| Ok((listener.local_addr()?.port(), listener))),
                )
            }
            Request::Connect { host, port } => {
                hand_over(socket, TcpStream::connect((&*host, port)).map(|stream| ((), stream)))
            }
            Request::Make { path, owner, mode, anew } => {
                reply(socket, make(&path.0, owner, mode, anew))
            }
            Request::Remove(path) => reply(socket, remove(&path.0)),
            Request::List(root) => {
                let listing = |tree: transfer::Tree| {
                    Listing::from_iter(tree.into_iter().map(|(path, stamp)| (Name(path), stamp)))
                };
                reply(socket, transfer::list(&root.0).map(listing))
            }
            Request::Pack { root, paths } => {
                reply(socket, Ok(()))?;
                let entries = paths.into_iter().map(|path| (root.0.join(&path.0), path.0));
                transfer::pack(entries, |_, stamp| stamp.mode, socket)
            }
            Request::Unpack { root, owner } => {
                let written = unpack(socket, &root.0, &owner);
                reply(socket, written)
            }
            Request::Copy { from, to, owner } => reply(socket, copy(&from.0, &to.0, &owner)),
            Request::Owner(path) => reply(socket, path.0.metadata().map(|found| found.uid())),
            Request::Digest { folders, home } => {
                let digest = |folder: &String| survey::digest_of(folder.as_ref(), &home.0);
                reply(socket, Ok(Vec::from_iter(folders.iter().map(digest))))
            }
            Request::Resolve(path) => reply(socket, files::resolve(&path.0).map(Name)),
            Request::Read { path, user, limit } => {
                reply(socket, files::read(&path.0, &user, limit))
            }
            Request::Write { path, user, content } => {
                reply(socket, files::write(&path.0, &user, &content))
            }
            Request::Mark { search_path } => {
                self.mark.get_or_init(|| Mark::now(&search_path));
                reply(socket, Ok(()))
            }
            Request::Survey { created, roots, skipped, home } => {
                let paths = |names: Vec<Name>| Vec::from_iter(names.into_iter().map(|name| name.0));
                let mark = self.mark.get().ok_or_else(|| io::Error::other("no mark was set"));
                reply(
                    socket,
                    mark.map(|mark| mark.survey(created, paths(roots), &paths(skipped), &home.0)),
                )
            }
            Request::CountProcesses => reply(socket, Ok(crate::supervisor::child_count())),
        }
    }
}

fn reply<T: Serialize>(socket: &mut UnixStream, result: io::Result<T>) -> io::Result<()> {
    wire::send(socket, &result.map_err(|error| error.to_string()))
}

/// Answers, and then sends the open file.
fn hand_over<T: Serialize>(
    socket: &mut UnixStream,
    result: io::Result<(T, impl AsFd)>,
) -> io::Result<()> {
    match result {
        Ok((said, file)) => {
            reply(socket, Ok(said)).and_then(|()| descriptors::send(socket.as_fd(), file.as_fd()))
        }
        Err(error) => reply::<()>(socket, Err(error)),
    }
}

fn make(path: &Path, owner: Option<User>, mode: Option<u32>, anew: bool) -> io::Result<()> {
    if anew {
        remove(path)?;
    }
    fs_err::create_dir_all(path)?;
    owner.map_or(Ok(()), |owner| chown(path, Some(owner.uid), Some(owner.gid)))?;
    mode.map_or(Ok(()), |mode| fs_err::set_permissions(path, Permissions::from_mode(mode)))
}

fn copy(from: &Path, to: &Path, owner: &User) -> io::Result<()> {
    make(to, Some(owner.clone()), None, true)?;
    if from.is_dir() {
        copy_tree(&from.canonicalize()?, to)?;
    }
    transfer::list(to)?
        .keys()
        .try_for_each(|path| lchown(to.join(path), Some(owner.uid), Some(owner.gid)))
}

/// A directory that is a volume can only be emptied.
fn remove(path: &Path) -> io::Result<()> {
    let Some((folder, name)) =
        path.parent().and_then(|above| above.canonicalize().ok()).zip(path.file_name())
    else {
        return Ok(());
    };
    match clear(&folder, name.as_ref()) {
        Err(error)
            if error.kind() == io::ErrorKind::ResourceBusy && path.read_dir()?.next().is_none() =>
        {
            Ok(())
        }
        removed => removed,
    }
}

fn unpack(socket: &UnixStream, root: &Path, owner: &User) -> io::Result<Listing> {
    if !root.is_dir() {
        make(root, Some(owner.clone()), None, true)?;
    }
    let root = fs_err::canonicalize(root)?;
    let written = transfer::unpack(socket, &root, Side::Container(owner))?;
    let stamped = |(path, sent): (PathBuf, Option<Stamp>)| {
        let found = sent.and(root.join(&path).symlink_metadata().ok())?;
        Some((Name(path), Stamp::of(&found)))
    };
    Ok(written.into_iter().filter_map(stamped).collect())
}
