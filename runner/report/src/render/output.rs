//! Files that appear whole or not at all, in a directory that one command at a time changes.

use std::fs::{File, Permissions, TryLockError};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use proofmark_evidence::Error;
use tempfile::NamedTempFile;

use super::ownership::require_replaceable;

const DRAFT_PREFIX: &str = ".proofmark-";
const DRAFT_SUFFIX: &str = ".partial";

/// Far longer than another run takes to write its reports.
const PATIENCE: Duration = Duration::from_secs(300);

/// Makes a directory, waits for its lock, and removes the drafts that killed commands left in it.
/// The lock lasts as long as the returned file.
pub(crate) fn lock_directory(path: &Path) -> Result<File, Error> {
    fs_err::create_dir_all(path)?;
    let directory = File::open(path).map_err(Error::io(path))?;
    let began = Instant::now();
    // A run's own directory is locked by its readers, of which this process may be one.
    let is_run = path.join("events.jsonl").exists()
        && ["seal.json", "blobs"].iter().any(|name| path.join(name).exists());
    // A file system that has no locks is written all the same.
    while !is_run && let Err(TryLockError::WouldBlock) = directory.try_lock() {
        if began.elapsed() > PATIENCE {
            let cause = io::Error::other("another process has kept it locked for five minutes");
            return Err(Error::io(path)(cause));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    for entry in fs_err::read_dir(path)?.flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_draft = name.starts_with(DRAFT_PREFIX) && name.ends_with(DRAFT_SUFFIX);
        if is_draft && File::open(entry.path()).is_ok_and(|draft| draft.try_lock().is_ok()) {
            remove_file(&entry.path())?;
        }
    }
    Ok(directory)
}

/// Removes a file, if it is there.
pub(crate) fn remove_file(path: &Path) -> Result<(), Error> {
    match fs_err::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => Ok(removed?),
    }
}

/// A file beside `path`, to be renamed to it. It is locked, which tells it from a leftover.
pub(crate) fn draft(path: &Path) -> Result<NamedTempFile, Error> {
    require_replaceable(path)?;
    let directory = path.parent().unwrap_or(Path::new("."));
    // As for any new file, the umask decides who may read it.
    let draft = tempfile::Builder::new()
        .prefix(DRAFT_PREFIX)
        .suffix(DRAFT_SUFFIX)
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(directory)
        .map_err(Error::io(path))?;
    let _ = draft.as_file().try_lock();
    Ok(draft)
}

pub(crate) fn publish(draft: NamedTempFile, path: &Path) -> Result<(), Error> {
    draft.persist(path).map(drop).map_err(|failure| Error::io(path)(failure.error))
}

/// Writes a file, which gets its name only once it is whole. It replaces no other tool's file.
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
