//! Keeps a store to its owner, and out of git. It holds copies of files that may be private.

use std::fs::{DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use fs_err::os::unix::fs::OpenOptionsExt;

use crate::error::Error;

const DIRECTORY_MODE: u32 = 0o700;
pub(crate) const FILE_MODE: u32 = 0o600;

const IGNORE_ALL: &[u8] = b"# Proofmark's evidence holds copies of workspaces.\n*\n";

/// A directory of this name is a store, even where a report made it first.
const USUAL_NAME: &str = ".proofmark";

/// Makes a store's directories, down to `runs`. Of one that is the user's own, only `runs/` is claimed.
pub(crate) fn prepare_store(runs: &Path) -> Result<(), Error> {
    let root = runs.parent().unwrap_or(runs);
    let is_new = !root.as_os_str().is_empty() && !root.exists();
    if is_new || root.ends_with(USUAL_NAME) {
        claim(root)?;
        let mut directories = DirBuilder::new();
        let made = directories.recursive(true).mode(DIRECTORY_MODE).create(runs);
        made.map_err(Error::io(runs))
    } else if fs_err::read(root.join(".gitignore")).is_ok_and(|text| text == IGNORE_ALL)
        && runs.is_dir()
    {
        Ok(())
    } else {
        claim(runs)
    }
}

/// Closes a directory and has git ignore it, once. What its owner changes later stays changed.
fn claim(directory: &Path) -> Result<(), Error> {
    fs_err::create_dir_all(directory)?;
    let ignore = directory.join(".gitignore");
    match fs_err::OpenOptions::new().write(true).create_new(true).mode(FILE_MODE).open(ignore) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(()),
        opened => opened?.write_all(IGNORE_ALL)?,
    }
    // Another user's directory cannot be closed, and nor can one on a file system without modes.
    let _ = std::fs::set_permissions(directory, Permissions::from_mode(DIRECTORY_MODE));
    Ok(())
}

/// Makes a directory that only its owner can enter.
pub(crate) fn create_dir(path: &Path) -> Result<(), Error> {
    DirBuilder::new().mode(DIRECTORY_MODE).create(path).map_err(Error::io(path))
}

/// Writes a file that only its owner can read.
pub(crate) fn write(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let mut options = fs_err::OpenOptions::new();
    options.write(true).create(true).truncate(true).mode(FILE_MODE);
    Ok(options.open(path)?.write_all(bytes)?)
}

/// Closes the files that something else wrote in a directory, where its file system has modes.
pub(crate) fn close_files_in(directory: &Path) -> Result<(), Error> {
    for entry in fs_err::read_dir(directory)? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            let _ = std::fs::set_permissions(entry.path(), Permissions::from_mode(FILE_MODE));
        }
    }
    Ok(())
}
