//! Reads what an agent has locked, and locks it again.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fs_err as fs;

/// Paths that their owner could not read, with the modes that are put back on drop.
#[derive(Default)]
pub struct Unlocked(Vec<(PathBuf, Permissions)>);

impl Unlocked {
    /// Lets the owner read a file, or list and enter a directory.
    pub fn open(&mut self, path: &Path, found: &std::fs::Metadata) -> io::Result<()> {
        let needed = if found.is_dir() { 0o500 } else { 0o400 };
        let mode = found.permissions().mode();
        if (found.is_dir() || found.is_file()) && mode & needed != needed {
            fs::set_permissions(path, Permissions::from_mode(mode | needed))?;
            self.0.push((path.to_owned(), found.permissions()));
        }
        Ok(())
    }

    /// Leaves them open for good.
    pub(super) fn keep_open(mut self) {
        self.0.clear();
    }
}

impl Drop for Unlocked {
    fn drop(&mut self) {
        for (path, permissions) in self.0.drain(..).rev() {
            let _ = fs::set_permissions(path, permissions);
        }
    }
}
