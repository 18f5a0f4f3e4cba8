//! Files that outlast a power cut.

use std::path::Path;

use super::private;
use crate::error::Error;

/// Syncs a file or a directory.
pub(crate) fn sync_path(path: &Path) -> Result<(), Error> {
    Ok(fs_err::File::open(path)?.sync_all()?)
}

/// Writes a file so that, even after a power cut, it is either whole or absent.
pub(crate) fn publish(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let partial = path.with_extension("partial");
    private::write(&partial, bytes)?;
    sync_path(&partial)?;
    fs_err::rename(&partial, path)?;
    path.parent().map_or(Ok(()), sync_path)
}
