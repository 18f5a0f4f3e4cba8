//! The one thread that numbers, chains, writes and syncs a run's lines.

use std::collections::HashSet;
use std::io::Write;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::disk::Disk;
use super::draft::Draft;
use crate::error::Error;
use crate::format::blob::Digest;
use crate::format::chain::Tip;

/// Lines are written out once this many bytes have gathered, even while more keep coming.
const BATCH_BYTES: usize = 256 * 1024;

/// After this many commits in quick succession, the writer lets events gather between them. A busy
/// run then wakes it, and syncs, far less often, and a quiet one never waits.
const BURST: u64 = 32;
const PACE: Duration = Duration::from_millis(5);

pub(crate) enum Job {
    /// The permit is the draft's share of the queue.
    Append(Draft, OwnedSemaphorePermit),
    Sync(oneshot::Sender<Tip>),
}

pub(crate) struct Writer<D> {
    disk: D,
    tip: Tip,
    stored_blobs: HashSet<Digest>,
    lines: Vec<u8>,
    waiting: Vec<oneshot::Sender<Tip>>,
}

impl<D: Disk> Writer<D> {
    /// A writer whose next line follows `tip`.
    pub fn new(disk: D, tip: Tip) -> Self {
        Self { disk, tip, stored_blobs: HashSet::new(), lines: Vec::new(), waiting: Vec::new() }
    }

    /// Serves until every sender is gone, or the disk fails. Nothing is retried: after a failed
    /// sync, the kernel may have dropped the pages that a second sync would claim to have written.
    pub fn serve(&mut self, jobs: &Receiver<Job>) -> Result<(), Error> {
        let mut commits_in_a_row = 0;
        let mut last_commit = Instant::now();
        while let Ok(first) = jobs.recv() {
            for job in [first].into_iter().chain(jobs.try_iter()) {
                match job {
                    Job::Append(draft, _room) => self.append(&draft)?,
                    Job::Sync(reply) => self.waiting.push(reply),
                }
                if self.lines.len() >= BATCH_BYTES {
                    break;
                }
            }
            let (was_full, was_idle) =
                (self.lines.len() >= BATCH_BYTES, last_commit.elapsed() > 2 * PACE);
            self.commit()?;
            (commits_in_a_row, last_commit) =
                (if was_idle { 0 } else { commits_in_a_row + 1 }, Instant::now());
            if commits_in_a_row > BURST && !was_full {
                std::thread::sleep(PACE);
            }
        }
        Ok(())
    }

    fn append(&mut self, draft: &Draft) -> Result<(), Error> {
        for (reference, bytes) in &draft.blobs {
            if self.stored_blobs.insert(reference.blob) {
                self.disk.put_blob(reference.blob, bytes)?;
            }
        }
        if draft.line.is_empty() {
            return Ok(());
        }
        let start = self.lines.len();
        let Tip { events, head } = self.tip;
        write!(self.lines, r#"{{"seq":{events},"prev":""#).expect("writing to memory");
        for part in [&head.hex(), &br#"","ts":""#[..], draft.time.as_bytes(), b"\",", &draft.line] {
            self.lines.extend_from_slice(part);
        }
        self.tip = Tip { events: events + 1, head: Digest::of(&self.lines[start..]) };
        self.lines.push(b'\n');
        Ok(())
    }

    /// One sync answers everyone who is waiting.
    fn commit(&mut self) -> Result<(), Error> {
        if !self.lines.is_empty() || !self.waiting.is_empty() {
            // No line on disk may name a blob that a power cut could lose.
            self.disk.sync_blobs()?;
        }
        if !self.lines.is_empty() {
            self.disk.append(&self.lines)?;
            self.lines.clear();
        }
        if !self.waiting.is_empty() {
            self.disk.sync_lines()?;
            for reply in self.waiting.drain(..) {
                // One who stopped waiting needs no answer.
                let _ = reply.send(self.tip);
            }
        }
        Ok(())
    }
}
