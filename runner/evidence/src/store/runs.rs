//! Where runs live, and how a user's word for one is resolved.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::{NaiveDateTime, Utc};

use super::locks::Lock;
use super::names::Recent;
use super::{durable, ids, private};
use crate::error::Error;
use crate::format::blob::Blobs;
use crate::format::event::{Event, json};
use crate::format::kinds::Payload;
use crate::format::payload::RunStarted;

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

    /// Makes an empty run, whose id sorts after every other in the store.
    pub fn create_run(&self) -> Result<RunDir, Error> {
        private::prepare_store(&self.runs)?;
        let store = Lock::exclusive(&self.runs)?;
        let newest = self.entries()?.iter().filter_map(|path| made_at(path)).max();
        let id = ids::next(Utc::now().naive_utc(), newest);
        let run = RunDir::new(self.runs.join(&id), id);
        for directory in [run.path(), &run.blobs().0] {
            private::create_dir(directory)?;
        }
        let run = run.in_use();
        drop(store);
        durable::sync_path(&self.runs)?;
        Ok(run)
    }

    /// Everything in `runs/`, in no order.
    pub(super) fn entries(&self) -> Result<Vec<PathBuf>, Error> {
        match fs_err::read_dir(&self.runs) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            listing => listing?.map(|entry| Ok(entry?.path())).collect(),
        }
    }

    /// Every run, in the order of making. None of them is [kept in use](RunDir::in_use).
    pub fn runs(&self) -> Result<Vec<RunDir>, Error> {
        let mut runs: Vec<RunDir> =
            self.entries()?.iter().filter_map(|path| RunDir::at(path)).collect();
        runs.retain(|run| !run.id.starts_with('.'));
        runs.sort_by_cached_key(|run| (made_at(&run.path), run.id.clone()));
        Ok(runs)
    }

    /// Finds a run by its directory, its id, a unique prefix of that, or a [`Recent`] name, and
    /// [keeps it in use](RunDir::in_use).
    pub fn find(&self, name: &str) -> Result<RunDir, Error> {
        let run = self.resolve(name)?.in_use();
        if !run.path.exists() {
            return Err(Error::Usage(format!("run {} has just been pruned", run.id)));
        }
        Ok(run)
    }

    fn resolve(&self, name: &str) -> Result<RunDir, Error> {
        if name.trim().is_empty() {
            return Err(Error::Usage(
                "the run's name is empty, as from an unset variable; give an id, `latest` or a run's directory".into(),
            ));
        }
        if let Some(run) = RunDir::at(Path::new(name)) {
            return Ok(run);
        }
        // A downloaded artifact is a store of one run.
        if let Ok([only]) = Self::new(Path::new(name)).runs().as_deref() {
            return Ok(only.clone());
        }
        let mut runs = self.runs()?;
        match Recent::parse_one(name)? {
            Some(recent) => {
                let counts = |run: &RunDir| {
                    recent.label.is_none()
                        || run.started().is_ok_and(|started| recent.admits(&started.options.labels))
                };
                runs = Vec::from_iter(runs.into_iter().rev().filter(counts).nth(recent.skipped));
            }
            None => runs.retain(|run| run.id.starts_with(name)),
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

/// When the run in this directory was made. One that was renamed has its id in its first event.
fn made_at(path: &Path) -> Option<NaiveDateTime> {
    match ids::time_of(&path.file_name()?.to_string_lossy()) {
        Some(time) => Some(time),
        None => ids::time_of(&RunDir::at(path)?.opening("run")?),
    }
}

/// One run's directory.
#[derive(Debug, Clone)]
pub struct RunDir {
    pub(crate) path: PathBuf,
    pub(crate) id: String,
    /// Keeps the run from being pruned.
    lock: Option<Arc<Lock>>,
    /// For a run that is in no store: the directory that goes when the last clone does.
    pub(crate) download: Option<Arc<tempfile::TempDir>>,
}

impl RunDir {
    pub(crate) fn new(path: PathBuf, id: String) -> Self {
        Self { path, id, lock: None, download: None }
    }

    /// The run in this directory, if there is one.
    pub(super) fn at(path: &Path) -> Option<Self> {
        let id = fs::canonicalize(path).ok()?.file_name()?.to_string_lossy().into_owned();
        let run = Self::new(path.to_owned(), id);
        (run.events_path().is_file() || run.seal_path().is_file()).then_some(run)
    }

    /// The same run, which is not pruned for as long as this value or a clone of it lives.
    pub fn in_use(mut self) -> Self {
        if self.lock.is_none() {
            self.lock = Lock::shared(&self.path).map(Arc::new);
        }
        self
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
        let path = std::path::absolute(&self.path).map_err(Error::io(&self.path))?;
        Ok(Self { path, ..self })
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

    /// The first event, unverified.
    pub fn started(&self) -> Result<RunStarted, Error> {
        let (path, mut line) = (self.events_path(), String::new());
        BufReader::new(fs_err::File::open(&path)?).read_line(&mut line)?;
        let event: Event<'_> =
            serde_json::from_str(&line).map_err(|error| Error::damaged(&path, error))?;
        match event.payload(&self.blobs())? {
            Some(Payload::RunStarted(started)) => Ok(started),
            _ => Err(Error::damaged(&path, "the first event is not run.started")),
        }
    }

    /// A field of the first event.
    pub(crate) fn opening(&self, field: &str) -> Option<String> {
        let first = BufReader::new(File::open(self.events_path()).ok()?).lines().next()?.ok()?;
        Some(json::parse(&first).ok()?["data"][field].as_str()?.to_owned())
    }

    /// The seal's signature, which only a signed run has.
    pub fn signature_path(&self) -> PathBuf {
        self.path.join("seal.sig")
    }

    /// The public key of that signature, as its signer states it.
    pub fn key_path(&self) -> PathBuf {
        self.path.join("seal.pub")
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

    /// Whether some process is writing the run.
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
}
