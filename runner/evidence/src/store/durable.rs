//! Files that outlast a power cut.

use std::fs::{self, File};
use std::path::Path;

use crate::error::Error;

/// Syncs a file or a directory.
pub(crate) fn sync_path(path: &Path) -> Result<(), Error> {
    File::open(path).and_then(|file| file.sync_all()).map_err(Error::io(path))
}

/// Writes a file so that, even after a power cut, it is either whole or absent.
pub(crate) fn publish(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let partial = path.with_extension("partial");
    fs::write(&partial, bytes).map_err(Error::io(&partial))?;
    sync_path(&partial)?;
    fs::rename(&partial, path).map_err(Error::io(path))?;
    path.parent().map_or(Ok(()), sync_path)
}
