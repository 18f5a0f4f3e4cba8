//! Copies, replaces and removes in a tree, without following a link.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use fs_err as fs;
use walkdir::WalkDir;

/// Copies a directory's contents into another. Links are copied as links.
pub fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    for entry in WalkDir::new(from).min_depth(1) {
        let entry = entry?;
        let target = to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        match entry.file_type() {
            kind if kind.is_dir() => fs::create_dir_all(&target)?,
            kind if kind.is_symlink() => {
                fs::os::unix::fs::symlink(fs::read_link(entry.path())?, &target)?
            }
            kind if kind.is_file() => drop(fs::copy(entry.path(), &target)?),
            _ => {}
        }
    }
    Ok(())
}

/// Makes something at a path below `root`, replacing whatever is in the way. No link is followed,
/// so nothing outside `root` is touched.
pub fn place(
    root: &Path,
    path: &Path,
    make: impl FnOnce(&Path) -> io::Result<()>,
) -> io::Result<()> {
    let clear = |path: &Path| match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => remove_tree(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    };
    let mut directory = root.to_owned();
    for part in path.parent().into_iter().flatten() {
        directory.push(part);
        match fs::symlink_metadata(&directory) {
            Ok(found) if found.is_dir() && found.permissions().mode() & 0o700 == 0o700 => {}
            Ok(found) if found.is_dir() => {
                fs::set_permissions(&directory, Permissions::from_mode(0o755))?
            }
            _ => clear(&directory).and_then(|()| fs::create_dir(&directory))?,
        }
    }
    let target = root.join(path);
    clear(&target).and_then(|()| make(&target))
}

/// Removes a directory. Some tools, such as Go's, leave directories that their owner cannot write.
pub(super) fn remove_tree(directory: &Path) -> io::Result<()> {
    fs::remove_dir_all(directory).or_else(|_| {
        unlock_tree(directory);
        fs::remove_dir_all(directory)
    })
}

/// Gives the owner every right on a directory and on those below it, as far as that can be done.
pub fn unlock_tree(root: &Path) {
    let mut waiting = vec![root.to_owned()];
    while let Some(directory) = waiting.pop() {
        let Ok(found) = fs::symlink_metadata(&directory) else { continue };
        if !found.is_dir() {
            continue;
        }
        let mode = found.permissions().mode();
        if mode & 0o700 != 0o700 {
            let _ = fs::set_permissions(&directory, Permissions::from_mode(mode | 0o700));
        }
        let entries = fs::read_dir(directory).into_iter().flatten().flatten();
        let below = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        waiting.extend(below.map(|entry| entry.path()));
    }
}
