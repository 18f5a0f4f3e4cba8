//! Where runs live, and how a user's word for one is resolved.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use chrono::Utc;

use super::durable;
use crate::error::Error;
use crate::format::blob::Blobs;
use crate::random_hex;

const EVENTS: &str = "events.jsonl";

/// A directory that holds runs.
#[derive(Debug, Clone)]
pub struct Store {
    pub(crate) runs: PathBuf,
}

impl Store {
    /// The store at this path, which need not exist yet.
    pub fn new(root: &Path) -> Self {
        Self { runs: root.join("runs") }
    }

    /// Makes an empty run. Ids sort by time, and a random part keeps simultaneous runs apart.
    pub fn create_run(&self) -> Result<RunDir, Error> {
        fs_err::create_dir_all(&self.runs)?;
        let id = format!("{}-{}", Utc::now().format("%Y%m%dT%H%M%S%3fZ"), random_hex::<3>());
        let run = RunDir { path: self.runs.join(&id), id };
        for directory in [run.path(), &run.blobs().0] {
            fs_err::create_dir(directory)?;
        }
        durable::sync_path(&self.runs)?;
        Ok(run)
    }

    /// Every run, oldest first.
    pub fn runs(&self) -> Result<Vec<RunDir>, Error> {
        let entries = match fs_err::read_dir(&self.runs) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            listing => listing?,
        };
        let mut runs = Vec::new();
        for entry in entries {
            runs.extend(RunDir::at(&entry?.path()));
        }
        runs.retain(|run| !run.id.starts_with('.'));
        runs.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(runs)
    }

    /// Finds a run by its directory, its id, a unique prefix of that, or `latest`.
    pub fn find(&self, name: &str) -> Result<RunDir, Error> {
        if let Some(run) = RunDir::at(Path::new(name)) {
            return Ok(run);
        }
        let mut runs = self.runs()?;
        match name {
            "latest" => drop(runs.drain(..runs.len().saturating_sub(1))),
            prefix => runs.retain(|run| run.id.starts_with(prefix)),
        }
        let store = self.runs.display();
        match runs.len() {
            1 => Ok(runs.remove(0)),
            0 => Err(Error::Usage(format!("no run `{name}` in {store}; is --store right?"))),
            count => Err(Error::Usage(format!(
                "`{name}` begins {count} runs in {store}, such as {} and {}; give more of the id",
                runs[0].id, runs[1].id
            ))),
        }
    }
}

/// One run's directory.
#[derive(Debug, Clone)]
pub struct RunDir {
    pub(crate) path: PathBuf,
    pub(crate) id: String,
}

impl RunDir {
    fn at(path: &Path) -> Option<Self> {
        let id = fs::canonicalize(path).ok()?.file_name()?.to_string_lossy().into_owned();
        let run = Self { path: path.to_owned(), id };
        (run.events_path().is_file() || run.seal_path().is_file()).then_some(run)
    }

    /// The directory's name. A copy may have another; the first event holds the run's own id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The directory.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The same run, by a path that outlasts a change of directory.
    pub fn absolute(self) -> Result<Self, Error> {
        Ok(Self {
            path: std::path::absolute(&self.path).map_err(Error::io(&self.path))?,
            id: self.id,
        })
    }

    /// The log.
    pub fn events_path(&self) -> PathBuf {
        self.path.join(EVENTS)
    }

    /// The seal, which only a finished run has.
    pub fn seal_path(&self) -> PathBuf {
        self.path.join("seal.json")
    }

    /// The run's blobs.
    pub fn blobs(&self) -> Blobs {
        Blobs(self.path.join("blobs"))
    }

    /// The command that made the run, unverified.
    pub fn command(&self) -> Option<String> {
        self.opening("command")
    }

    /// A field of the first event.
    pub(crate) fn opening(&self, field: &str) -> Option<String> {
        let first = BufReader::new(File::open(self.events_path()).ok()?).lines().next()?.ok()?;
        Some(
            serde_json::from_str::<serde_json::Value>(&first).ok()?["data"][field]
                .as_str()?
                .to_owned(),
        )
    }

    /// The seal's signature, which only a signed run has.
    pub fn signature_path(&self) -> PathBuf {
        self.path.join("seal.sig")
    }

    /// Becomes the run's only writer.
    pub fn hold(&self) -> Result<Held, Error> {
        self.lock(&self.events_path(), File::options().append(true))
    }

    pub(crate) fn lock(&self, path: &Path, how: &fs::OpenOptions) -> Result<Held, Error> {
        let events = how.open(path).map_err(Error::io(path))?;
        // A reader takes the lock for an instant, to see whether anyone else has it.
        for _ in 0..10 {
            match events.try_lock() {
                Ok(()) => return Ok(Held { run: self.clone(), events }),
                Err(TryLockError::WouldBlock) => {
                    std::thread::sleep(std::time::Duration::from_millis(20))
                }
                Err(TryLockError::Error(cause)) => return Err(Error::io(path)(cause)),
            }
        }
        Err(Error::Usage(format!("another process holds run {}", self.id)))
    }

    /// Whether some process holds the run.
    pub fn is_being_written(&self) -> bool {
        File::open(self.events_path())
            .is_ok_and(|events| matches!(events.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}

/// A run that no other process can write, for as long as this lives.
pub struct Held {
    pub(crate) run: RunDir,
    pub(crate) events: File,
}

impl Held {
    /// The run that is held.
    pub fn run(&self) -> &RunDir {
        &self.run
    }

    /// The run leaves the store in one step, so that half of one is never listed.
    pub fn remove(self) -> Result<(), Error> {
        let doomed = self.run.path.with_file_name(format!(".{}.removing", self.run.id));
        fs_err::rename(&self.run.path, &doomed)?;
        Ok(fs_err::remove_dir_all(&doomed)?)
    }
}
