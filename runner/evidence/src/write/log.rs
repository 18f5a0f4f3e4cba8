//! The producers' handle on a run's log.

use std::borrow::Cow;
use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::sync::{Arc, mpsc};

use tokio::sync::{Semaphore, oneshot, watch};

use super::disk::{Disk, RunFiles};
use super::draft::Draft;
use super::redact::Redactor;
use super::writer::{Job, Writer};
use crate::error::Error;
use crate::format::FORMAT;
use crate::format::blob::{BlobRef, Blobs, Digest, sha256_hex};
use crate::format::chain::Tip;
use crate::format::kinds::Payload;
use crate::format::payload::{RunFinished, RunStarted};
use crate::format::vocabulary::{Source, Totals};
use crate::read::verify::Scan;
use crate::store::durable;
use crate::store::private::FILE_MODE;
use crate::store::runs::{Held, RunDir};
use crate::store::seal::Seal;
use crate::store::signature::Signer;

/// Producers wait while this many bytes are queued for the writer.
const QUEUE_BYTES: usize = 8 * 1024 * 1024;

/// A run's log, open for appending. Clones share one writer.
///
/// Appending never returns an error: after the first failure nothing more is written, and
/// [`Log::sync`] and [`Log::failed`] report it.
#[derive(Clone)]
pub struct Log(Arc<LogState>);

struct LogState {
    run: RunDir,
    jobs: mpsc::Sender<Job>,
    room: Arc<Semaphore>,
    failure: watch::Receiver<Option<Error>>,
    redactor: Redactor,
}

impl Log {
    /// Starts the log of a new run. It gets its name only once it has its first event, so that
    /// whatever is in the store can be resumed.
    pub async fn create(run: RunDir, redactor: Redactor, first: RunStarted) -> Result<Self, Error> {
        let (unnamed, path) = (run.path().join("events.partial"), run.events_path());
        let Held { run, events } =
            run.lock(&unnamed, File::options().append(true).create_new(true).mode(FILE_MODE))?;
        let log = Self::start(run.clone(), RunFiles::new(run, events), Tip::default(), redactor)?;
        log.append(Payload::RunStarted(first)).await;
        log.sync().await?;
        fs_err::rename(&unnamed, &path)?;
        durable::sync_path(log.run().path()).map(|()| log)
    }

    /// Goes on with a run that was scanned while it was held. A torn tail is set aside, not lost.
    pub fn reopen(
        Held { run, events }: Held,
        scanned: &Scan,
        redactor: Redactor,
    ) -> Result<Self, Error> {
        let path = run.events_path();
        if scanned.torn_bytes > 0 {
            let whole = events.metadata().map_err(Error::io(&path))?.len() - scanned.torn_bytes;
            let mut tail = vec![0; scanned.torn_bytes as usize];
            File::open(&path)
                .and_then(|log| log.read_exact_at(&mut tail, whole))
                .map_err(Error::io(&path))?;
            let name = format!("torn-{}-{}", scanned.events, &sha256_hex(&tail)[..8]);
            durable::publish(&run.path().join(name), &tail)?;
            events.set_len(whole).map_err(Error::io(&path))?;
        }
        let tip = Tip { events: scanned.events, head: scanned.head };
        Self::start(run.clone(), RunFiles::new(run, events), tip, redactor)
    }

    pub(crate) fn start(
        run: RunDir,
        disk: impl Disk,
        tip: Tip,
        redactor: Redactor,
    ) -> Result<Self, Error> {
        let (jobs, queue) = mpsc::channel();
        let (report, failure) = watch::channel(None);
        let room = Arc::new(Semaphore::new(QUEUE_BYTES));
        let writers_room = room.clone();
        let serve = move || {
            let mut writer = Writer::new(disk, tip);
            report.send_replace(writer.serve(&queue).err());
            writers_room.close();
        };
        std::thread::Builder::new()
            .name("evidence".into())
            .spawn(serve)
            .map_err(Error::io(run.path()))?;
        Ok(Self(Arc::new(LogState { run, jobs, room, failure, redactor })))
    }

    /// The run's directory.
    pub fn run(&self) -> &RunDir {
        &self.0.run
    }

    /// What removes this run's secrets.
    pub fn redactor(&self) -> &Redactor {
        &self.0.redactor
    }

    /// Appends an event of the run itself.
    pub async fn append(&self, payload: Payload) {
        self.submit(Draft::event([None; 2], Source::Runner, &payload, None, self.redactor())).await;
    }

    /// Stores redacted bytes, for a later event to name.
    pub async fn store(&self, bytes: &[u8]) -> BlobRef {
        let mut draft = Draft::default();
        let reference = draft.attach(self.redactor().bytes(bytes).into_owned());
        self.submit(draft).await;
        reference
    }

    /// As [`Self::store`]. Also returns the digest of the content as it was before redaction.
    pub async fn store_file(&self, content: Vec<u8>) -> (Digest, BlobRef) {
        let mut draft = Draft::default();
        let (own, reference) = match self.redactor().bytes(&content) {
            Cow::Owned(redacted) => (Some(Digest::of(&content)), draft.attach(redacted)),
            Cow::Borrowed(_) => (None, draft.attach(content)),
        };
        self.submit(draft).await;
        (own.unwrap_or(reference.blob), reference)
    }

    /// Stores another run's blob under the same name.
    pub async fn copy_blob(&self, from: &Blobs, reference: BlobRef) -> Result<(), Error> {
        self.submit(Draft { blobs: vec![(reference, from.read(reference)?)], ..Draft::default() })
            .await;
        Ok(())
    }

    pub(crate) async fn submit(&self, draft: Draft) {
        let share = draft.size().clamp(1, QUEUE_BYTES) as u32;
        if let Ok(permit) = self.0.room.clone().acquire_many_owned(share).await {
            // A writer that has gone has left its error for `sync`.
            let _ = self.0.jobs.send(Job::Append(draft, permit));
        }
    }

    /// Returns once everything appended so far would survive a power cut.
    pub async fn sync(&self) -> Result<(), Error> {
        self.synced_tip().await.map(drop)
    }

    /// Resolves when the log can no longer be written.
    pub async fn failed(&self) -> Error {
        let mut failure = self.0.failure.clone();
        let reported = failure.wait_for(Option::is_some).await.ok().and_then(|error| error.clone());
        reported.unwrap_or_else(|| Error::damaged(self.run().path(), "the evidence writer stopped"))
    }

    /// Ends the log with `run.finished`, and publishes its seal.
    pub async fn seal(&self, totals: Totals, signer: Option<&Signer>) -> Result<(), Error> {
        self.append(Payload::RunFinished(RunFinished { totals })).await;
        let Tip { events, head } = self.synced_tip().await?;
        // The directory may have been renamed since the run began.
        let run = self.run().opening("run").unwrap_or_else(|| self.run().id().to_owned());
        Seal { format: FORMAT, run, events, head, totals }.publish(self.run(), signer)
    }

    async fn synced_tip(&self) -> Result<Tip, Error> {
        let (reply, answer) = oneshot::channel();
        let _ = self.0.jobs.send(Job::Sync(reply));
        match answer.await {
            Ok(tip) => Ok(tip),
            Err(_) => Err(self.failed().await),
        }
    }
}
