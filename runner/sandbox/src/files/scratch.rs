//! A trial's own directories.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::sync::{Arc, OnceLock};

use memchr::memmem;
use parking_lot::Mutex;
use proofmark_evidence::sha256_hex;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::area::ScratchArea;
use super::lease::{Lease, PREFIX, discard, fresh_name};
use super::path::HostPath;
use crate::error::Error;

/// A write can fail for want of room while a few blocks still count as free.
const LEAST_FREE_BLOCKS: u64 = 4;

/// A workspace, a home and a temporary folder. They are made only when something needs them, and
/// removed when this is dropped.
#[derive(Debug)]
pub struct Scratch {
    root: HostPath,
    workspace: HostPath,
    area: Arc<ScratchArea>,
    /// The name of the trial's root.
    name: String,
    /// The name of the root that its workspace was copied from, and moved from.
    origin: OnceLock<String>,
    /// Held for as long as the directories are there.
    made: Mutex<Option<Arc<Lease>>>,
    /// Has a token for each program that runs in them, or in those of a step.
    programs: TaskTracker,
}

impl Scratch {
    /// A regular expression for the name of any trial's root, by which stored text is recognized.
    pub const NAME_PATTERN: &str = "proofmark-[0-9a-f]{12}";

    /// Names a new set of directories in this area, without making them.
    pub fn under(area: &Arc<ScratchArea>) -> Self {
        let name = fresh_name();
        let root = HostPath::new(area.path().join(&name));
        let (workspace, area) = (root.join("workspace"), area.clone());
        let (origin, made, programs) = Default::default();
        Self { root, workspace, area, name, origin, made, programs }
    }

    /// Names a new set beside this one: on the same disk, and with paths of the same length.
    pub fn sibling(&self) -> Self {
        Self::under(&self.area)
    }

    /// The name of the trial's root, which fits [`Self::NAME_PATTERN`].
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Says in which root the starting workspace was made. Any other text is passed over.
    pub fn set_origin(&self, name: &str) {
        if name.len() == self.name.len() {
            self.origin.get_or_init(|| name.to_owned());
        }
    }

    /// The content of a [`Template`](super::Template)'s file, as this workspace was given it.
    pub fn relocated(&self, content: Vec<u8>) -> Vec<u8> {
        match self.origin.get() {
            Some(origin) => renamed(content, origin, &self.name),
            None => content,
        }
    }

    /// The content of one of this workspace's files, as its template would have it.
    pub fn unrelocated(&self, content: Vec<u8>) -> Vec<u8> {
        match self.origin.get() {
            Some(origin) => renamed(content, &self.name, origin),
            None => content,
        }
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
        let mut own = Self::under(&self.area);
        (own.root, own.workspace, own.name) = (root, self.workspace(), self.name.clone());
        own.programs = self.programs.clone();
        self.make()?;
        own.make()?;
        Ok(own)
    }

    /// Whether every program that was started in them is gone, with all its descendants.
    pub fn is_idle(&self) -> bool {
        self.programs.is_empty()
    }

    /// They are not idle for as long as this is held.
    pub(crate) fn occupy(&self) -> TaskTrackerToken {
        self.programs.token()
    }

    pub(super) fn shows_every_write(&self) -> bool {
        self.area.shows_every_write()
    }

    pub fn is_made(&self) -> bool {
        self.made.lock().is_some()
    }

    /// Makes the directories, unless that has been done.
    pub fn make(&self) -> Result<(), Error> {
        let mut made = self.made.lock();
        if made.is_none() {
            let failed = |cause| Error::Scratch { path: self.root.to_path_buf(), cause };
            let lease = self.area.lease().map_err(failed)?;
            DirBuilder::new().mode(0o700).create(&self.root).map_err(failed)?;
            made.insert(lease).claim(&self.root);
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
        let lease = self.made.lock().take();
        if lease.is_some()
            && let Err(error) = discard(&self.root)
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

pub(super) fn renamed(mut content: Vec<u8>, old: &str, new: &str) -> Vec<u8> {
    for start in Vec::from_iter(memmem::find_iter(&content, old)) {
        content[start..][..old.len()].copy_from_slice(new.as_bytes());
    }
    content
}
