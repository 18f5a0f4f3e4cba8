//! Finds a blob in the store's other runs, so that it takes its room on the disk once.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use crate::format::blob::Digest;
use crate::store::runs::RunDir;

/// How many of the newest runs that have blobs are searched.
const SEARCHED: usize = 16;

/// The `blobs/` directories of the runs beside one, with the last that had a blob first.
pub(super) struct Neighbours(Vec<PathBuf>);

impl Neighbours {
    pub fn of(run: &RunDir) -> Self {
        let beside = run.path().parent().and_then(|runs| runs.read_dir().ok());
        let mut runs = Vec::from_iter(beside.into_iter().flatten().flatten().map(|it| it.path()));
        runs.retain(|other| other != run.path());
        runs.sort_unstable();
        let folders = runs.iter().rev().map(|other| other.join("blobs"));
        let has_any = |blobs: &PathBuf| blobs.read_dir().is_ok_and(|mut all| all.next().is_some());
        Self(folders.filter(has_any).take(SEARCHED).collect())
    }

    /// Makes `path` a hard link to a file with exactly these bytes. Says whether there was one.
    pub fn link(&mut self, name: Digest, bytes: &[u8], path: &Path) -> bool {
        let name = name.to_string();
        let link = |blobs: &PathBuf| {
            let other = blobs.join(&name);
            holds(&other, bytes) && fs::hard_link(&other, path).is_ok()
        };
        self.0.iter().position(link).inspect(|place| self.0[..=*place].rotate_right(1)).is_some()
    }
}

/// The other run may be damaged. And another user could change a file of theirs later.
fn holds(path: &Path, bytes: &[u8]) -> bool {
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32;
    let Ok(mut file) = File::options().read(true).custom_flags(flags).open(path) else {
        return false;
    };
    let is_fit = file.metadata().is_ok_and(|found| {
        found.is_file()
            && found.len() == bytes.len() as u64
            && found.uid() == rustix::process::geteuid().as_raw()
            && found.mode() & 0o022 == 0
    });
    let mut buffer = vec![0; bytes.len().min(64 << 10)];
    is_fit
        && bytes.chunks(64 << 10).all(|wanted| {
            let found = &mut buffer[..wanted.len()];
            file.read_exact(found).is_ok() && found == wanted
        })
}
