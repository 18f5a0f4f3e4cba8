//! Where trials' directories go.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use proofmark_spec::HostEnv;

use super::change_time;
use super::lease::{Lease, sweep};

const FALLBACK: &str = "/tmp";
/// What a directory's name may have beside letters and digits.
const PLAIN_MARKS: &str = "/._-@+";

/// The folder that holds trials' directories: TMPDIR, or `/tmp` where that would spoil a trial.
#[derive(Debug)]
pub struct ScratchArea {
    path: PathBuf,
    passed_over: Option<String>,
    /// Held by each directory that is made.
    lease: Mutex<Weak<Lease>>,
    shows_every_write: OnceLock<bool>,
}

impl ScratchArea {
    /// `is_confined` says that the trials cannot see what is above their workspace.
    pub(crate) fn choose(env: &HostEnv, is_confined: bool) -> Arc<Self> {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| env.directory().join(path));
        let fallback = real(FALLBACK.as_ref());
        let is_unset = env.temporary().as_os_str().is_empty();
        let asked = if is_unset { fallback.clone() } else { real(env.temporary()) };
        let home = env.home().map(real).filter(|home| home.parent().is_some());
        let objection = if asked == fallback {
            None
        } else if let Some(mark) = odd_mark(&asked) {
            Some(format!("{mark} in a path breaks scripts, build files and search paths"))
        } else if !is_confined && home.is_some_and(|home| asked.starts_with(home)) {
            Some("it is under HOME, whose instruction files an agent with no sandbox loads".into())
        } else {
            None
        };
        let passed_over = objection.map(|why| {
            format!("TMPDIR ({asked:?}) is not used, since {why}; trials are in {FALLBACK}")
        });
        let path = if passed_over.is_some() { fallback } else { asked };
        let (lease, shows_every_write) = Default::default();
        Arc::new(Self { path, passed_over, lease, shows_every_write })
    }

    /// Why TMPDIR is not used, if it is not.
    pub fn passed_over(&self) -> Option<&str> {
        self.passed_over.as_deref()
    }

    /// Removes the directories of runs that were killed. It blocks.
    pub fn remove_abandoned(&self) {
        sweep(&self.path);
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn shows_every_write(&self) -> bool {
        *self.shows_every_write.get_or_init(|| change_time::shows_every_write(&self.path))
    }

    pub(super) fn lease(&self) -> io::Result<Arc<Lease>> {
        let mut shared = self.lease.lock();
        if let Some(lease) = shared.upgrade() {
            return Ok(lease);
        }
        let lease = Arc::new(Lease::take(&self.path).map_err(|error| {
            let fix = "set TMPDIR to a directory that can be written";
            io::Error::new(error.kind(), format!("{error}; {fix}"))
        })?);
        *shared = Arc::downgrade(&lease);
        Ok(lease)
    }
}

fn odd_mark(path: &Path) -> Option<String> {
    let Ok(text) = str::from_utf8(path.as_os_str().as_bytes()) else {
        return Some("a name that is not UTF-8".into());
    };
    let odd = text.chars().find(|mark| !mark.is_alphanumeric() && !PLAIN_MARKS.contains(*mark));
    odd.map(|mark| format!("{mark:?}"))
}
