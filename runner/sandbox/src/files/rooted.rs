//! Reads and writes that cannot leave a directory.

use std::io::{self, ErrorKind, Read, Write};
use std::path::{Component, Path, PathBuf};

use cap_std::fs::{Dir, Metadata, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;

/// A directory whose contents someone else controls. No path leads out of it, by `..` or by a link.
///
/// Links are resolved first, since an absolute link to a file inside is ordinary and cap-std refuses
/// it. The result is then opened through cap-std, so a link that appears meanwhile cannot lead out.
pub struct RootedDir(PathBuf);

/// Why a path in a [`RootedDir`] gave no file.
#[derive(Debug, thiserror::Error)]
pub enum PathError {
    #[error("no such file")]
    Absent,
    #[error("a link that leads nowhere")]
    BrokenLink,
    #[error("a link that leaves the workspace")]
    Outside,
    #[error("a path that its permissions close")]
    Locked,
    #[error("something that is not a regular file")]
    Irregular,
    #[error("a file larger than the limit of {}", in_units(*limit))]
    TooLarge { limit: u64 },
    /// A fault of the machine, and not of what is in the directory.
    #[error(transparent)]
    Io(io::Error),
}

fn in_units(bytes: u64) -> String {
    if bytes < 1 << 20 { format!("{} KiB", bytes >> 10) } else { format!("{} MiB", bytes >> 20) }
}

impl From<io::Error> for PathError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename => {
                Self::Absent
            }
            ErrorKind::PermissionDenied => Self::Locked,
            ErrorKind::IsADirectory | ErrorKind::AlreadyExists => Self::Irregular,
            _ => Self::Io(error),
        }
    }
}

impl RootedDir {
    /// `root` has no link in its own path. It need not exist.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self(root.into())
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    /// Where a path really leads, from the root. What does not exist yet is taken as written.
    pub fn resolve(&self, path: impl AsRef<Path>) -> Result<PathBuf, PathError> {
        if self.0.is_symlink() {
            return Err(PathError::Outside);
        }
        let mut real = self.0.clone();
        for part in path.as_ref().components() {
            match part {
                Component::ParentDir => drop(real.pop()),
                Component::CurDir => {}
                part => real.push(part),
            }
            if real.is_symlink() {
                real = real.canonicalize().map_err(|error| match error.kind() {
                    ErrorKind::PermissionDenied => PathError::Locked,
                    _ => PathError::BrokenLink,
                })?;
            }
        }
        real.strip_prefix(&self.0).map(Path::to_owned).map_err(|_| PathError::Outside)
    }

    /// What a path leads to.
    pub fn metadata(&self, path: impl AsRef<Path>) -> Result<Metadata, PathError> {
        let (directory, inside) = self.open(path.as_ref())?;
        Ok(directory.metadata(inside)?)
    }

    /// What is at a path, without following a link in the last place.
    pub fn symlink_metadata(&self, path: impl AsRef<Path>) -> Result<Metadata, PathError> {
        let path = path.as_ref();
        let (directory, parent) = self.open(path.parent().unwrap_or(Path::new("")))?;
        Ok(directory.symlink_metadata(parent.join(path.file_name().unwrap_or_default()))?)
    }

    /// The name of each entry of a directory, and whether it leads to a directory.
    pub fn list(&self, path: impl AsRef<Path>) -> Result<Vec<(String, bool)>, PathError> {
        let (directory, inside) = self.open(path.as_ref())?;
        let mut entries = Vec::new();
        for entry in directory.read_dir(&inside)? {
            let name = entry?.file_name();
            let is_directory = self.metadata(inside.join(&name)).is_ok_and(|found| found.is_dir());
            entries.push((name.to_string_lossy().into_owned(), is_directory));
        }
        Ok(entries)
    }

    /// The content of a regular file of at most `limit` bytes.
    pub fn read(&self, path: impl AsRef<Path>, limit: u64) -> Result<Vec<u8>, PathError> {
        let (directory, inside) = self.open(path.as_ref())?;
        match directory.metadata(&inside)? {
            found if !found.is_file() => return Err(PathError::Irregular),
            found if found.len() > limit => return Err(PathError::TooLarge { limit }),
            _ => {}
        }
        let mut bytes = Vec::new();
        directory
            .open_with(inside, unblocking().read(true))?
            .take(limit)
            .read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Creates or overwrites a regular file, and the directories above it.
    pub fn write(&self, path: impl AsRef<Path>, content: &[u8]) -> Result<(), PathError> {
        let (directory, inside) = self.open(path.as_ref())?;
        if directory.metadata(&inside).is_ok_and(|found| !found.is_file()) {
            return Err(PathError::Irregular);
        }
        directory.create_dir_all(inside.parent().unwrap_or(Path::new(".")))?;
        let mut options = unblocking();
        options.write(true).create(true).truncate(true);
        Ok(directory.open_with(inside, &options)?.write_all(content)?)
    }

    fn open(&self, path: &Path) -> Result<(Dir, PathBuf), PathError> {
        let inside = Path::new(".").join(self.resolve(path)?);
        Ok((Dir::open_ambient_dir(&self.0, cap_std::ambient_authority())?, inside))
    }
}

/// A pipe that has just taken a file's place would otherwise hold the opening for ever.
fn unblocking() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.custom_flags(OFlags::NONBLOCK.bits() as i32);
    options
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_are_followed_inside_and_never_out() {
        let base = tempfile::tempdir().unwrap();
        let base = base.path().canonicalize().unwrap();
        let (root, canary) = (base.join("root"), base.join("canary"));
        std::fs::create_dir(&root).unwrap();
        std::fs::write(&canary, "outside").unwrap();
        let rooted = RootedDir::new(&root);
        rooted.write("a/file", b"inside").unwrap();
        for (link, target) in [
            ("relative", "a/file".into()),
            ("absolute", root.join("a/file")),
            ("folder", root.join("a")),
            ("out", canary.clone()),
            ("up", "..".into()),
            ("broken", base.join("new")),
            ("loop", "loop".into()),
        ] {
            symlink(target, root.join(link)).unwrap();
        }
        let absolute = root.join("a/file");
        for path in
            ["relative", "absolute", "folder/file", "up/root/a/file", absolute.to_str().unwrap()]
        {
            assert_eq!(rooted.read(path, 100).unwrap(), b"inside", "{path}");
        }
        for path in ["out", "up/canary", "../canary", "a/../../canary", canary.to_str().unwrap()] {
            assert!(matches!(rooted.read(path, 100), Err(PathError::Outside)), "{path}");
            assert!(matches!(rooted.write(path, b""), Err(PathError::Outside)), "{path}");
        }
        for path in ["broken", "loop"] {
            assert!(matches!(rooted.write(path, b""), Err(PathError::BrokenLink)), "{path}");
            assert!(rooted.symlink_metadata(path).unwrap().is_symlink());
        }
        assert!(matches!(rooted.read("a", 100), Err(PathError::Irregular)));
        assert!(matches!(rooted.read("a/file/x", 100), Err(PathError::Absent)));
        assert!(matches!(rooted.read("a/file", 5), Err(PathError::TooLarge { limit: 5 })));
        assert_eq!(std::fs::read(canary).unwrap(), b"outside");
        assert!(!base.join("new").exists());
    }
}
