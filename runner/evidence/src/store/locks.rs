//! Locks on directories, which the system releases when their holder dies.
//!
//! | Directory | Shared by | Exclusive to |
//! |---|---|---|
//! | `runs/` | | Whoever is adding a directory to it, or looking for leftovers |
//! | A run's, or a download's | All who read or write it | Whoever is removing it |
//!
//! Where a file system has no locks, each call succeeds and protects nothing.

use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use rustix::process::{Resource, getrlimit};

use crate::error::Error;

/// A lock, which lasts as long as this does.
#[derive(Debug)]
pub(crate) struct Lock {
    _directory: File,
}

impl Lock {
    /// Keeps a directory from being removed. `None` if it is gone, or if the process has used half
    /// of its files: a merge of very many shards must still be able to open them.
    pub fn shared(path: &Path) -> Option<Self> {
        let directory = File::open(path).ok()?;
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        if directory.as_raw_fd() as u64 > limit / 2 {
            return None;
        }
        let _ = directory.lock_shared();
        Some(Self { _directory: directory })
    }

    /// Waits to be the directory's only holder.
    pub fn exclusive(path: &Path) -> Result<Self, Error> {
        let directory = File::open(path).map_err(Error::io(path))?;
        let _ = directory.lock();
        Ok(Self { _directory: directory })
    }

    /// Becomes the directory's only holder. `None` if it has another, or is gone.
    pub fn try_exclusive(path: &Path) -> Result<Option<Self>, Error> {
        let directory = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened.map_err(Error::io(path))?,
        };
        match directory.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            Ok(()) | Err(TryLockError::Error(_)) => Ok(Some(Self { _directory: directory })),
        }
    }
}
