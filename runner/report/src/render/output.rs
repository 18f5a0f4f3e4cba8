//! Files that appear whole or not at all.

use std::fs::Permissions;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use proofmark_evidence::Error;
use tempfile::NamedTempFile;

/// A file beside `path`, to be renamed to it.
pub(crate) fn draft(path: &Path) -> Result<NamedTempFile, Error> {
    let directory = path.parent().unwrap_or(Path::new("."));
    // As for any new file, the umask decides who may read it.
    tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(directory)
        .map_err(Error::io(path))
}

pub(crate) fn publish(draft: NamedTempFile, path: &Path) -> Result<(), Error> {
    draft.persist(path).map(drop).map_err(|failure| Error::io(path)(failure.error))
}

/// Writes a file, which gets its name only once it is whole.
pub fn write_file(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Error> {
    let draft = draft(path)?;
    let mut file = BufWriter::with_capacity(64 << 10, draft.as_file());
    write(&mut file).and_then(|()| file.flush()).map_err(Error::io(path))?;
    drop(file);
    publish(draft, path)
}
