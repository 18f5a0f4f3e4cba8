//! A trial's own directories, made only if something needs them.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use parking_lot::Mutex;
use proofmark_evidence::{random_hex, sha256_hex};
use walkdir::WalkDir;

/// Agents look for instructions in every directory above their workspace, so it is never put
/// under the caller's home.
static PARENT: LazyLock<PathBuf> = LazyLock::new(|| {
    let real = |path: PathBuf| path.canonicalize().unwrap_or(path);
    let temporary = real(std::env::temp_dir());
    let home = std::env::home_dir().map(real).filter(|home| home.parent().is_some());
    if home.is_some_and(|home| temporary.starts_with(home)) {
        real("/tmp".into())
    } else {
        temporary
    }
});

/// Removed when dropped.
#[derive(Debug)]
pub struct Scratch {
    root: PathBuf,
    workspace: PathBuf,
    made: Mutex<bool>,
}

impl Default for Scratch {
    fn default() -> Self {
        let root = PARENT.join(format!("proofmark-{}", random_hex::<6>()));
        Self { workspace: root.join("workspace"), root, made: Mutex::new(false) }
    }
}

impl Scratch {
    /// The runner's own files for the trial; a sandbox does not see it.
    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn workspace(&self) -> PathBuf {
        self.workspace.clone()
    }

    /// For one step of a workflow: the same workspace, with a home and a temporary folder of its own.
    pub fn for_step(&self, step: &str) -> Result<Self, String> {
        // Short, since a socket's path is; and the same from run to run, for a replay.
        let root = self.temporary().join(&sha256_hex(step.as_bytes())[..8]);
        let own = Self { root, workspace: self.workspace(), made: Mutex::new(false) };
        self.make().and_then(|()| own.make()).map(|()| own)
    }

    pub fn home(&self) -> PathBuf {
        self.root.join("home")
    }

    pub fn temporary(&self) -> PathBuf {
        self.root.join("tmp")
    }

    pub fn is_made(&self) -> bool {
        *self.made.lock()
    }

    pub fn make(&self) -> Result<(), String> {
        let mut made = self.made.lock();
        if !*made {
            let failed = |error| format!("cannot make {}: {error}", self.root.display());
            DirBuilder::new().mode(0o700).create(&self.root).map_err(failed)?;
            *made = true;
            [self.workspace(), self.home(), self.temporary()]
                .iter()
                .try_for_each(fs::create_dir_all)
                .map_err(failed)?;
        }
        Ok(())
    }

    pub fn remove(&self) {
        if !std::mem::take(&mut *self.made.lock()) || fs::remove_dir_all(&self.root).is_ok() {
            return;
        }
        // Some tools, such as Go's, leave directories that their owner cannot write.
        unlock(&self.root);
        if let Err(error) = fs::remove_dir_all(&self.root) {
            tracing::warn!("cannot remove {}: {error}", self.root.display());
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.remove();
    }
}

fn unlock(directory: &Path) {
    let _ = fs::set_permissions(directory, Permissions::from_mode(0o700));
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .for_each(|entry| unlock(&entry.path()));
}

/// Copies a directory's contents into another. Links are copied as links.
pub fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    for entry in WalkDir::new(from).min_depth(1) {
        let entry = entry?;
        let target = to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        match entry.file_type() {
            kind if kind.is_dir() => fs::create_dir_all(&target)?,
            kind if kind.is_symlink() => symlink(fs::read_link(entry.path())?, &target)?,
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
        Ok(found) if found.is_dir() => {
            unlock(path);
            fs::remove_dir_all(path)
        }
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
