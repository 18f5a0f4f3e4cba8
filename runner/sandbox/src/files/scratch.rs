//! A trial's own directories.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use parking_lot::Mutex;
use proofmark_evidence::{random_hex, sha256_hex};

use super::path::HostPath;
use super::tree::remove_tree;
use crate::error::Error;

const PREFIX: &str = "proofmark-";
/// A write can fail for want of room while a few blocks still count as free.
const LEAST_FREE_BLOCKS: u64 = 4;

/// A workspace, a home and a temporary folder. They are made only when something needs them, and
/// removed when this is dropped.
#[derive(Debug)]
pub struct Scratch {
    root: HostPath,
    workspace: HostPath,
    made: Mutex<bool>,
}

impl Scratch {
    /// A regular expression for the name of any trial's root, by which stored text is recognized.
    pub const NAME_PATTERN: &str = "proofmark-[0-9a-f]{12}";

    pub(crate) fn under(parent: &Path) -> Self {
        let root = HostPath::new(parent.join(format!("{PREFIX}{}", random_hex::<6>())));
        Self { workspace: root.join("workspace"), root, made: Mutex::new(false) }
    }

    /// The part of `path` that lies in some trial's workspace. It goes by the path's shape, so it
    /// also works on the paths in a stored trial.
    pub fn in_any_workspace(path: &str) -> Option<&str> {
        let (root, inside) = path.split_once("/workspace/")?;
        let name = root.strip_prefix('/')?.rsplit('/').next()?;
        name.starts_with(PREFIX).then_some(inside)
    }

    /// The directory that holds the rest, and the runner's own files. A sandbox does not show it.
    pub fn root(&self) -> &HostPath {
        &self.root
    }

    pub fn workspace(&self) -> HostPath {
        self.workspace.clone()
    }

    pub fn home(&self) -> HostPath {
        self.root.join("home")
    }

    pub fn temporary(&self) -> HostPath {
        self.root.join("tmp")
    }

    /// Makes the directories of one workflow step: the same workspace, with its own home and
    /// temporary folder.
    pub fn for_step(&self, step: &str) -> Result<Self, Error> {
        // Short, since a socket's path is; and the same from run to run, for a replay.
        let root = self.temporary().join(&sha256_hex(step.as_bytes())[..8]);
        let own = Self { root, workspace: self.workspace(), made: Mutex::new(false) };
        self.make()?;
        own.make()?;
        Ok(own)
    }

    pub fn is_made(&self) -> bool {
        *self.made.lock()
    }

    /// Makes the directories, unless that has been done.
    pub fn make(&self) -> Result<(), Error> {
        let mut made = self.made.lock();
        if !*made {
            let failed = |cause| Error::Scratch { path: self.root.to_path_buf(), cause };
            DirBuilder::new().mode(0o700).create(&self.root).map_err(failed)?;
            *made = true;
            let folders = [self.workspace(), self.home(), self.temporary()];
            folders.iter().try_for_each(std::fs::create_dir_all).map_err(failed)?;
        }
        Ok(())
    }

    /// Fails if the directories' disk is full, since what was written there may then be lost.
    pub fn check_room(&self) -> Result<(), Error> {
        if self.is_made()
            && let Ok(disk) = rustix::fs::statvfs(&*self.root)
            && disk.f_blocks > 0
            && (disk.f_bavail < LEAST_FREE_BLOCKS || (disk.f_files > 0 && disk.f_ffree == 0))
        {
            return Err(Error::DiskFull { path: self.root.to_path_buf() });
        }
        Ok(())
    }

    /// Removes the directories now, for a caller that chooses the thread.
    pub fn remove(&self) {
        if std::mem::take(&mut *self.made.lock())
            && let Err(error) = remove_tree(&self.root)
        {
            tracing::warn!("{error}");
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.remove();
    }
}
