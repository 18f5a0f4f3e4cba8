//! Replaces and removes in a tree, without following a link.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fs_err as fs;

/// Makes something at a path below `root`, replacing whatever is in the way. No link is followed,
/// so nothing outside `root` is touched.
pub fn place(
    root: &Path,
    path: &Path,
    make: impl FnOnce(&Path) -> io::Result<()>,
) -> io::Result<()> {
    let mut directory = root.to_owned();
    let own = fs::symlink_metadata(root)?;
    if own.is_dir() && own.permissions().mode() & 0o700 != 0o700 {
        fs::set_permissions(root, Permissions::from_mode(0o755))?;
    }
    for part in path.parent().into_iter().flatten() {
        directory.push(part);
        match fs::symlink_metadata(&directory) {
            Ok(found) if found.is_dir() && found.permissions().mode() & 0o700 == 0o700 => {}
            Ok(found) if found.is_dir() => {
                fs::set_permissions(&directory, Permissions::from_mode(0o755))?
            }
            _ => remove_any(&directory).and_then(|()| fs::create_dir(&directory))?,
        }
    }
    // With a `/` or a `/.` at its end, a link's name would mean what it leads to.
    let target = root.join(path).components().collect::<PathBuf>();
    remove_any(&target).and_then(|()| make(&target))
}

/// Removes whatever is at a path below `root`, as [`place`] would.
pub fn clear(root: &Path, path: &Path) -> io::Result<()> {
    place(root, path, |_| Ok(()))
}

/// Writes a file, with these permission bits whatever the umask.
pub fn write_with_mode(file: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    fs::write(file, content)?;
    fs::set_permissions(file, Permissions::from_mode(mode))
}

/// The mode of a file that a suite spells out: it is executable if it begins with `#!`.
pub fn mode_of_text(text: &str) -> u32 {
    if text.starts_with("#!") { 0o755 } else { 0o644 }
}

/// Removes whatever is at a path, if anything is.
pub(super) fn remove_any(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => remove_tree(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

/// Removes a directory. Some tools, such as Go's, leave directories that their owner cannot write.
pub(super) fn remove_tree(directory: &Path) -> io::Result<()> {
    fs::remove_dir_all(directory).or_else(|error| {
        // A link is never followed.
        if !fs::symlink_metadata(directory)?.is_dir() {
            return Err(error);
        }
        flatten(directory);
        fs::remove_dir_all(directory)
    })
}

/// Unlocks every directory, and moves the deep ones up to the root. Removing a tree takes an open
/// file for each level, and a path cannot name what lies thousands deep.
fn flatten(root: &Path) {
    const DEEPEST: usize = 12;
    let (mut waiting, mut moved) = (vec![(root.to_owned(), 0)], 0);
    while let Some((mut directory, mut depth)) = waiting.pop() {
        let _ = fs::set_permissions(&directory, Permissions::from_mode(0o700));
        if depth == DEEPEST {
            moved += 1;
            let shallow = root.join(format!(".moved-{moved}"));
            if fs::rename(&directory, &shallow).is_err() {
                continue;
            }
            (directory, depth) = (shallow, 1);
        }
        let entries = fs::read_dir(directory).into_iter().flatten().flatten();
        let below = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        waiting.extend(below.map(|entry| (entry.path(), depth + 1)));
    }
}

/// Gives the owner every right on a directory and on those below it, as far as that can be done.
pub fn unlock_tree(root: &Path) {
    let mut waiting = vec![root.to_owned()];
    while let Some(directory) = waiting.pop() {
        if !unlock(&directory) {
            continue;
        }
        let entries = fs::read_dir(directory).into_iter().flatten().flatten();
        let below = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        waiting.extend(below.map(|entry| entry.path()));
    }
}

/// Gives the owner every right on a directory. Says whether it is one.
pub(super) fn unlock(directory: &Path) -> bool {
    let Ok(found) = fs::symlink_metadata(directory) else { return false };
    let mode = found.permissions().mode();
    if found.is_dir() && mode & 0o700 != 0o700 {
        let _ = fs::set_permissions(directory, Permissions::from_mode(mode | 0o700));
    }
    found.is_dir()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_that_is_named_as_a_folder_is_removed_and_not_followed() {
        let (root, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let canary = outside.path().join("canary");
        fs::write(&canary, "").unwrap();
        for name in ["link/", "link/."] {
            std::os::unix::fs::symlink(outside.path(), root.path().join("link")).unwrap();
            clear(root.path(), Path::new(name)).unwrap();
            assert!(canary.exists() && !root.path().join("link").exists(), "{name}");
        }
    }
}
