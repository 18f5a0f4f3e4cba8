//! The file operations of the writer, behind a trait so that tests can fail each in turn.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use super::neighbours::Neighbours;
use crate::error::Error;
use crate::format::blob::Digest;
use crate::store::durable::sync_path;
use crate::store::private;
use crate::store::runs::RunDir;

pub(crate) trait Disk: Send + 'static {
    fn put_blob(&mut self, name: Digest, bytes: &[u8]) -> Result<(), Error>;
    fn sync_blobs(&mut self) -> Result<(), Error>;
    fn append(&mut self, lines: &[u8]) -> Result<(), Error>;
    fn sync_lines(&mut self) -> Result<(), Error>;
}

pub(crate) struct RunFiles {
    run: RunDir,
    /// Locked for as long as the run is being written.
    events: File,
    unsynced_blobs: Vec<PathBuf>,
    /// Listed when the first blob is stored.
    neighbours: Option<Neighbours>,
}

impl RunFiles {
    /// Takes the run and its locked log.
    pub fn new(run: RunDir, events: File) -> Self {
        Self { run, events, unsynced_blobs: Vec::new(), neighbours: None }
    }

    /// Past a few files, one sync of the file system is cheaper than one for each.
    #[cfg(target_os = "linux")]
    fn sync_in_bulk(&self) -> io::Result<bool> {
        if self.unsynced_blobs.len() < 64 {
            return Ok(false);
        }
        rustix::fs::syncfs(&self.events)?;
        Ok(true)
    }

    #[cfg(not(target_os = "linux"))]
    fn sync_in_bulk(&self) -> io::Result<bool> {
        Ok(false)
    }
}

impl Disk for RunFiles {
    fn put_blob(&mut self, name: Digest, bytes: &[u8]) -> Result<(), Error> {
        let path = self.run.blobs().path(name);
        let neighbours = self.neighbours.get_or_insert_with(|| Neighbours::of(&self.run));
        if !neighbours.link(name, bytes, &path) {
            // A blob appears under its name only when whole.
            let partial = self.run.path().join("blob.partial");
            private::write(&partial, bytes)?;
            fs_err::rename(&partial, &path)?;
        }
        self.unsynced_blobs.push(path);
        Ok(())
    }

    fn sync_blobs(&mut self) -> Result<(), Error> {
        if self.unsynced_blobs.is_empty() {
            return Ok(());
        }
        let directory = self.run.blobs().0;
        if !self.sync_in_bulk().map_err(Error::io(&directory))? {
            self.unsynced_blobs.iter().chain([&directory]).try_for_each(|path| sync_path(path))?;
        }
        self.unsynced_blobs.clear();
        Ok(())
    }

    fn append(&mut self, lines: &[u8]) -> Result<(), Error> {
        self.events.write_all(lines).map_err(|cause| Error::io(&self.run.events_path())(cause))
    }

    fn sync_lines(&mut self) -> Result<(), Error> {
        self.events.sync_data().map_err(|cause| Error::io(&self.run.events_path())(cause))
    }
}
