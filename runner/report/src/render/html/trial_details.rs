//! Gathers each trial's details from the log, in the pass that the other reports share.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::path::Path;

use proofmark_evidence::payload::{FileState, Purpose, WorkspaceChanged};
use proofmark_evidence::{
    BlobRef, Blobs, Error, Event, Kind, Payload, Status, StoredTrial, listed_files,
};

use super::details::{Details, Entry};
use super::json::short;
use super::prompts::{Opening, Prompts};
use super::spool::{MOST_BYTES, Spool, even_share};
use crate::render::transcript::file_diff;

/// Diffs stop this far past a trial's even share, since they are slow to make.
const EXTRA_DIFF_BYTES: usize = 32_000;
const REASON_BYTES: usize = 400;
const MANIFESTS_HELD: usize = 16;
const OPENINGS_HELD: usize = 8;
const HOSTS_LISTED: usize = 200;

const TOLD: [Kind; 21] = [
    Kind::TurnStarted,
    Kind::TurnFinished,
    Kind::SkillInstalled,
    Kind::ModelRequested,
    Kind::ModelResponded,
    Kind::SessionControlled,
    Kind::MessageCompleted,
    Kind::ToolCalled,
    Kind::ToolFinished,
    Kind::ApprovalRequested,
    Kind::ApprovalDecided,
    Kind::QuestionAsked,
    Kind::QuestionAnswered,
    Kind::SubagentStarted,
    Kind::NetworkRequested,
    Kind::ContainerChanged,
    Kind::ArtifactCollected,
    Kind::WorkspaceChanged,
    Kind::PolicyViolated,
    Kind::CheckFinished,
    Kind::Warning,
];

/// By outcome and `host:port`: how often it was asked for, and the index of the first trial to ask.
pub(super) type Connections = BTreeMap<(&'static str, String), (u64, u64)>;

/// An attempt that has not ended.
#[derive(Default)]
struct Attempt {
    details: Details,
    openings: Vec<Opening>,
    bytes: usize,
    diff_bytes: usize,
}

/// What the page needs of the log, beyond the folded run.
pub(crate) struct TrialDetails {
    blobs: Blobs,
    open: BTreeMap<u64, Attempt>,
    /// Why each attempt ended, of the trials that may be tried again.
    broken: HashMap<u64, Vec<Entry>>,
    manifests: HashMap<BlobRef, BTreeMap<String, FileState>>,
    prompts: Prompts,
    connections: Connections,
    spool: Spool,
}

impl TrialDetails {
    /// Starts to gather, in a temporary file under `out`.
    pub fn new(out: &Path, blobs: Blobs) -> Result<Self, Error> {
        Ok(Self {
            blobs,
            open: BTreeMap::new(),
            broken: HashMap::new(),
            manifests: HashMap::new(),
            prompts: Prompts::default(),
            connections: Connections::new(),
            spool: Spool::new(tempfile::tempfile_in(out).map_err(Error::io(out))?),
        })
    }

    /// `trial` already has the event folded in.
    pub fn add(
        &mut self,
        event: &Event<'_>,
        trial: &StoredTrial,
        planned: u64,
    ) -> Result<(), Error> {
        let (index, end) = (trial.start.index, &trial.end);
        match event.known_kind() {
            Some(Kind::TrialStarted) => {
                let mut attempt = Attempt::default();
                attempt.details.attempts = self.broken.remove(&index).unwrap_or_default();
                if let Some(killed) = self.open.remove(&index) {
                    let (status, reason) = (Status::Cancelled, "the run ended before it did");
                    let number = trial.start.attempt.saturating_sub(1);
                    attempt.details.attempts = killed.details.attempts;
                    attempt.details.attempts.push(ending(number, status, reason));
                }
                self.open.insert(index, attempt);
            }
            Some(Kind::TrialFinished) => {
                let attempt = self.open.remove(&index).unwrap_or_default();
                if !matches!(end.status, Status::Pass | Status::Fail) {
                    let mut endings = attempt.details.attempts.clone();
                    let reason = end.reason.as_deref().unwrap_or_default();
                    endings.push(ending(end.attempt, end.status, reason));
                    self.broken.insert(index, endings);
                }
                self.close(index, attempt, end.status, planned)
                    .map_err(Error::io(Path::new("report.html")))?;
            }
            Some(kind) if TOLD.contains(&kind) => {
                if self.wants(event, index, planned)
                    && let Some(payload) = event.payload(&self.blobs)?
                {
                    self.note(payload, event.step(), trial)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether an event is worth parsing. Most requests and replies are not.
    fn wants(&mut self, event: &Event<'_>, index: u64, planned: u64) -> bool {
        let Some(attempt) = self.open.get_mut(&index) else { return false };
        match event.known_kind() {
            Some(Kind::ModelRequested) => {
                attempt.openings.len() < OPENINGS_HELD
                    && attempt.openings.iter().all(|it| it.step.as_deref() != event.step())
            }
            Some(Kind::ModelResponded) => !event.data.contains(r#""outcome":"complete""#),
            Some(Kind::TurnFinished) => !event.data.contains(r#""outcome":"completed""#),
            Some(Kind::WorkspaceChanged) => {
                let is_full = attempt.diff_bytes > even_share(planned) + EXTRA_DIFF_BYTES;
                attempt.details.cut |= is_full;
                !is_full
            }
            _ => true,
        }
    }

    fn note(
        &mut self,
        payload: Payload,
        step: Option<&str>,
        trial: &StoredTrial,
    ) -> Result<(), Error> {
        let diff = match &payload {
            Payload::WorkspaceChanged(changed) => self.diff(changed, &trial.start.workspace)?,
            _ => None,
        };
        let attempt = self.open.entry(trial.start.index).or_default();
        match &payload {
            Payload::ModelRequested(request) if request.purpose == Purpose::Main => {
                attempt.openings.push(Opening::of(request, step));
            }
            Payload::NetworkRequested(asked) => {
                let key = (asked.outcome.as_str(), short(&asked.target(), REASON_BYTES));
                if self.connections.len() < HOSTS_LISTED || self.connections.contains_key(&key) {
                    self.connections.entry(key).or_insert((0, trial.start.index)).0 += 1;
                }
            }
            _ => {}
        }
        let is_change = matches!(payload, Payload::WorkspaceChanged(_));
        let bytes = attempt.details.note(payload, step, diff);
        attempt.diff_bytes += if is_change { bytes } else { 0 };
        attempt.bytes += bytes;
        if attempt.bytes > 2 * MOST_BYTES {
            attempt.bytes = attempt.details.fitted(MOST_BYTES).len();
        }
        Ok(())
    }

    fn diff(
        &mut self,
        changed: &WorkspaceChanged,
        manifests: &[BlobRef],
    ) -> Result<Option<String>, Error> {
        if self.manifests.len() > MANIFESTS_HELD {
            // Small ones are cheap to read again, and a dataset has one for each row.
            let largest = self.manifests.keys().map(|manifest| manifest.bytes).max();
            self.manifests.retain(|manifest, _| {
                Some(manifest.bytes) == largest && manifests.contains(manifest)
            });
        }
        for manifest in manifests {
            if !self.manifests.contains_key(manifest) {
                self.manifests.insert(*manifest, listed_files(*manifest, &self.blobs)?);
            }
        }
        let before =
            manifests.iter().rev().find_map(|manifest| self.manifests[manifest].get(&changed.path));
        file_diff(changed, before, &self.blobs, false)
    }

    fn close(
        &mut self,
        index: u64,
        Attempt { mut details, openings, .. }: Attempt,
        status: Status,
        planned: u64,
    ) -> io::Result<()> {
        let has_passed = status == Status::Pass;
        details.sent.extend(openings.into_iter().map(|it| self.prompts.keep(it, has_passed)));
        self.spool.add(index, details, has_passed, planned)
    }

    /// Writes the page's `details` and `prompts`. Returns how many trials are cut, and the connections.
    pub(super) fn write(mut self, page: &mut dyn Write) -> io::Result<(usize, Connections)> {
        for (index, attempt) in std::mem::take(&mut self.open) {
            self.close(index, attempt, Status::Cancelled, 0)?;
        }
        page.write_all(b"<script type=\"text/plain\" id=\"details\">\n")?;
        let cut = self.spool.write(page)?;
        page.write_all(b"</script>\n<script type=\"text/plain\" id=\"prompts\">\n")?;
        self.prompts.write(page)?;
        page.write_all(b"</script>\n")?;
        Ok((cut, self.connections))
    }
}

fn ending(attempt: u32, status: Status, reason: &str) -> Entry {
    (status.to_string(), vec![attempt.to_string(), short(reason, REASON_BYTES)])
}
