//! Where the keeper of a run is found: a private folder with its socket, and its last word.
//!
//! The keeper locks the folder for as long as it lives, so no reused process id can pass for it.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::runs::RunDir;
use super::{durable, private};
use crate::error::Error;

/// In `runs/`, which no sandbox shows.
const FOLDER: &str = ".keepers";
const SOCKET: &str = "socket";
const ENDING: &str = "ending.json";

/// The folder of one run's keeper, which need not exist.
pub struct Post {
    pub(super) folder: PathBuf,
}

/// A post that this process keeps, until this is dropped.
pub struct KeptPost {
    post: Post,
    _lock: File,
}

impl RunDir {
    /// Where its keeper is, if it has or had one.
    pub fn post(&self) -> Post {
        Post { folder: self.path.with_file_name(FOLDER).join(&self.id) }
    }
}

impl Post {
    /// Makes this process the keeper. The caller must be the run's writer.
    pub fn take(self) -> Result<(KeptPost, UnixListener), Error> {
        fs_err::create_dir_all(self.folder.parent().unwrap_or(&self.folder))?;
        if !self.was_ever_kept() {
            private::create_dir(&self.folder)?;
        }
        let listen = || {
            let lock = File::open(&self.folder)?;
            lock.lock()?;
            for stale in [SOCKET, ENDING] {
                let _ = std::fs::remove_file(self.folder.join(stale));
            }
            UnixListener::bind(self.socket(&lock)).map(|listener| (lock, listener))
        };
        let (_lock, listener) = listen().map_err(Error::io(&self.folder))?;
        Ok((KeptPost { post: self, _lock }, listener))
    }

    /// Removes what a keeper that has gone left, before another writer takes the run.
    pub fn forget(&self) {
        if !self.is_kept() {
            let _ = std::fs::remove_dir_all(&self.folder);
        }
    }

    /// Whether the run's last writer was a keeper.
    pub fn was_ever_kept(&self) -> bool {
        self.folder.is_dir()
    }

    /// Whether its keeper is alive.
    pub fn is_kept(&self) -> bool {
        File::open(&self.folder).is_ok_and(|folder| {
            matches!(folder.try_lock_shared(), Err(std::fs::TryLockError::WouldBlock))
        })
    }

    /// Calls its keeper.
    pub fn connect(&self) -> io::Result<UnixStream> {
        let folder = File::open(&self.folder)?;
        UnixStream::connect(self.socket(&folder))
    }

    /// What its keeper left, unless that was killed.
    pub fn ending<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&std::fs::read(self.folder.join(ENDING)).ok()?).ok()
    }

    /// A socket's path holds about a hundred bytes, so on Linux it is named through the open folder.
    fn socket(&self, folder: &File) -> PathBuf {
        match cfg!(target_os = "linux") {
            true => format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()).into(),
            false => self.folder.join(SOCKET),
        }
    }
}

impl KeptPost {
    /// Leaves word of how the run ended, and gives up the post.
    pub fn leave(self, ending: &impl Serialize) -> Result<(), Error> {
        let (folder, word) = (&self.post.folder, serde_json::to_vec(ending));
        durable::publish(&folder.join(ENDING), &word.expect("an ending is JSON"))?;
        Ok(fs_err::remove_file(folder.join(SOCKET))?)
    }
}
