//! Removes runs, and what killed commands left in a store.

use std::io;
use std::path::{Path, PathBuf};

use super::ids;
use super::locks::Lock;
use super::runs::{RunDir, Store};
use crate::error::Error;

/// Ends the name of a run's directory while its files are being removed.
const REMOVING: &str = ".removing";

/// Begins the name of the directory that a run is downloaded into.
pub(crate) const RECEIVING: &str = ".tmp";

impl RunDir {
    /// Whether some process is reading or writing the run.
    pub fn is_in_use(&self) -> Result<bool, Error> {
        Ok(Lock::try_exclusive(&self.path)?.is_none() || self.is_being_written())
    }

    /// Removes a run that [`Store::runs`] listed, unless it is in use. Returns whether it did.
    ///
    /// The run leaves the store in one step, so that half of one is never listed.
    pub fn remove(self) -> Result<bool, Error> {
        let Some(_lock) = Lock::try_exclusive(&self.path)? else { return Ok(false) };
        if self.is_being_written() {
            return Ok(false);
        }
        let doomed = self.path.with_file_name(format!(".{}{REMOVING}", self.id));
        remove_tree(&doomed)?;
        fs_err::rename(&self.path, &doomed)?;
        remove_tree(&self.post().folder)?;
        remove_tree(&doomed).map(|()| true)
    }
}

impl Store {
    /// The directories that a killed prune, download or start left, and that no process holds.
    pub fn leftovers(&self) -> Result<Vec<PathBuf>, Error> {
        if !self.runs.is_dir() {
            return Ok(Vec::new());
        }
        // A directory is made and locked under this lock, so none is seen between the two steps.
        let _store = Lock::exclusive(&self.runs)?;
        let mut found = Vec::new();
        for path in self.entries()? {
            // Its holder may have finished it just before letting go, so it is looked at again.
            if is_debris(&path) && Lock::try_exclusive(&path)?.is_some() && is_debris(&path) {
                found.push(path);
            }
        }
        found.sort();
        Ok(found)
    }

    /// Removes the [leftovers](Self::leftovers), and returns them.
    pub fn sweep(&self) -> Result<Vec<PathBuf>, Error> {
        let leftovers = self.leftovers()?;
        leftovers.iter().try_for_each(|path| remove_tree(path))?;
        Ok(leftovers)
    }
}

/// Whether a directory in `runs/` is of our making, and is no run.
fn is_debris(path: &Path) -> bool {
    let Some(name) = path.file_name().and_then(|name| name.to_str()) else { return false };
    if !path.is_dir() {
        false
    } else if name.starts_with('.') {
        name.ends_with(REMOVING) || name.starts_with(RECEIVING)
    } else if ids::time_of(name).is_none() || RunDir::at(path).is_some() {
        false
    } else {
        // One that has blobs and no log at all may be a run that someone is copying in.
        let has_blobs = path.join("blobs").read_dir().is_ok_and(|mut all| all.next().is_some());
        !has_blobs || path.join("events.partial").exists()
    }
}

/// Another prune may be removing the same tree.
fn remove_tree(path: &Path) -> Result<(), Error> {
    match fs_err::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => Ok(removed?),
    }
}
