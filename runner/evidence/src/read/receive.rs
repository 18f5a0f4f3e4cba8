//! Takes a run from elsewhere into a store, once it has been verified.

use std::path::Path;
use std::sync::Arc;

use tempfile::TempDir;

use super::run::Run;
use super::verify::scan;
use crate::error::Error;
use crate::store::locks::Lock;
use crate::store::private;
use crate::store::removal::RECEIVING;
use crate::store::runs::{RunDir, Store};

impl RunDir {
    /// As [`Store::receive`], into a directory under `temporary` that lasts as long as the run is held.
    pub fn download(
        temporary: &Path,
        fill: impl FnOnce(&RunDir) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let holder = TempDir::new_in(temporary).map_err(Error::io(temporary))?;
        let mut run = Store::new(holder.path()).receive(fill)?;
        run.download = Some(Arc::new(holder));
        Ok(run)
    }
}

impl Store {
    /// Takes in a run that `fill` writes elsewhere. It appears only if it is sealed and verifies.
    pub fn receive(
        &self,
        fill: impl FnOnce(&RunDir) -> Result<(), Error>,
    ) -> Result<RunDir, Error> {
        private::prepare_store(&self.runs)?;
        let store = Lock::exclusive(&self.runs)?;
        let staging =
            TempDir::with_prefix_in(RECEIVING, &self.runs).map_err(Error::io(&self.runs))?;
        let _receiving = Lock::shared(staging.path());
        drop(store);
        let staged = RunDir::new(staging.path().join("run"), String::new());
        let directories = [staged.path.clone(), staged.blobs().0];
        directories.iter().try_for_each(|directory| private::create_dir(directory))?;
        fill(&staged)?;
        directories.iter().try_for_each(|directory| private::close_files_in(directory))?;
        let scanned = Run::read(&staged)?.scan;
        let is_plain = !scanned.run.is_empty()
            && scanned.run.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        if scanned.seal.is_none() || !is_plain {
            return Err(Error::damaged(staged.path(), "it is not a sealed run with an id"));
        }
        let run = RunDir::new(self.runs.join(&scanned.run), scanned.run);
        if !run.path.exists() {
            fs_err::rename(&staged.path, &run.path)?;
        } else if scan(&run, |_| Ok::<_, Error>(()))?.seal != scanned.seal {
            return Err(Error::damaged(&run.path, "the store already has another run of this id"));
        }
        Ok(run)
    }
}
