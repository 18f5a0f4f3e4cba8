//! Where runs live, and how a user's word for one is resolved.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use chrono::Utc;

use crate::{Blobs, Error, disk, random_hex};

const EVENTS: &str = "events.jsonl";

#[derive(Debug, Clone)]
pub struct Store {
    runs: PathBuf,
}

impl Store {
    pub fn new(root: &Path) -> Self {
        Self { runs: root.join("runs") }
    }

    /// Makes an empty run. Ids sort by time, and a random part keeps simultaneous runs apart.
    pub fn create_run(&self) -> Result<RunDir, Error> {
        fs::create_dir_all(&self.runs).map_err(Error::io(&self.runs))?;
        let id = format!("{}-{}", Utc::now().format("%Y%m%dT%H%M%S%3fZ"), random_hex::<3>());
        let run = RunDir { path: self.runs.join(&id), id };
        for directory in [run.path(), &run.blobs().0] {
            fs::create_dir(directory).map_err(Error::io(directory))?;
        }
        File::create_new(run.events_path()).map_err(Error::io(&run.events_path()))?;
        disk::sync_path(run.path())?;
        disk::sync_path(&self.runs)?;
        Ok(run)
    }

    /// Every run, oldest first.
    pub fn runs(&self) -> Result<Vec<RunDir>, Error> {
        let entries = match fs::read_dir(&self.runs) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            listing => listing.map_err(Error::io(&self.runs))?,
        };
        let mut runs = Vec::new();
        for entry in entries {
            runs.extend(RunDir::at(&entry.map_err(Error::io(&self.runs))?.path()));
        }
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
    path: PathBuf,
    id: String,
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

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn events_path(&self) -> PathBuf {
        self.path.join(EVENTS)
    }

    pub fn seal_path(&self) -> PathBuf {
        self.path.join("seal.json")
    }

    pub fn blobs(&self) -> Blobs {
        Blobs(self.path.join("blobs"))
    }

    /// The command that made the run, from its first line alone, unverified.
    pub fn command(&self) -> Option<String> {
        let first = BufReader::new(File::open(self.events_path()).ok()?).lines().next()?.ok()?;
        Some(
            serde_json::from_str::<serde_json::Value>(&first).ok()?["data"]["command"]
                .as_str()?
                .to_owned(),
        )
    }

    /// Opens the log for appending, as its only writer.
    pub(crate) fn lock_events(&self) -> Result<File, Error> {
        let path = self.events_path();
        let file = File::options().append(true).open(&path).map_err(Error::io(&path))?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => {
                Err(Error::Usage(format!("another process is writing run {}", self.id)))
            }
            Err(TryLockError::Error(cause)) => Err(Error::io(&path)(cause)),
        }
    }
}
