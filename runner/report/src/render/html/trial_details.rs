//! Each trial's transcript, diff and checks, cut to its share of the page.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

use proofmark_evidence::payload::{FileState, WorkspaceChanged};
use proofmark_evidence::{
    BlobRef, Blobs, Error, Event, Kind, Payload, Status, StoredTrial, listed_files,
};
use serde::Serialize;

use super::json::embedded;
use crate::render::text::clip;
use crate::render::transcript::{file_diff, in_step, tell};

/// Shared evenly among the trials.
const SHARED_BYTES: usize = 9_000_000;
/// On top of their shares, for the first trials that did not pass.
const RESERVED_BYTES: usize = 3_000_000;
const RESERVED_EACH: usize = 32_000;
const MOST_BYTES: usize = 512_000;
const MOST_TEXT_BYTES: usize = 16_000;
const LEAST_TEXT_BYTES: usize = 60;
const MANIFESTS_HELD: usize = 16;

const TOLD: [Kind; 17] = [
    Kind::TurnStarted,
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

/// A label, and its texts.
type Entry = (&'static str, Vec<String>);

#[derive(Default, Serialize)]
struct Details {
    checks: Vec<Entry>,
    said: Vec<Entry>,
    changes: Vec<Entry>,
    cut: bool,
    #[serde(skip)]
    bytes: usize,
}

/// The details of finished trials wait in a file, so that memory does not grow with the run.
pub(crate) struct TrialDetails {
    blobs: Blobs,
    open: HashMap<u64, Details>,
    manifests: HashMap<BlobRef, BTreeMap<String, FileState>>,
    spool: BufWriter<File>,
    written: usize,
    reserve: usize,
    /// How many trials' details are not whole.
    pub cut: usize,
}

impl TrialDetails {
    /// Starts to gather, in a temporary file under `out`.
    pub fn new(out: &Path, blobs: Blobs) -> Result<Self, Error> {
        let spool = BufWriter::new(tempfile::tempfile_in(out).map_err(Error::io(out))?);
        Ok(Self {
            blobs,
            open: HashMap::new(),
            manifests: HashMap::new(),
            spool,
            written: 0,
            reserve: RESERVED_BYTES,
            cut: 0,
        })
    }

    /// `trial` already has the event folded in.
    pub fn add(
        &mut self,
        event: &Event<'_>,
        trial: &StoredTrial,
        planned: u64,
    ) -> Result<(), Error> {
        let (index, share) =
            (trial.start.index, (SHARED_BYTES / planned.max(1) as usize).min(MOST_BYTES));
        match event.known_kind() {
            Some(Kind::TrialStarted) => drop(self.open.insert(index, Details::default())),
            Some(Kind::TrialFinished) => {
                let details = self.open.remove(&index).unwrap_or_default();
                self.close(index, details, share, trial.end.status)
                    .map_err(Error::io(Path::new("report.html")))?;
            }
            Some(kind) if TOLD.contains(&kind) => {
                let Some(details) = self.open.get_mut(&index) else { return Ok(()) };
                // Checks come last, and matter most.
                if details.bytes > share + RESERVED_EACH && kind != Kind::CheckFinished {
                    details.cut = true;
                } else if let Some(payload) = event.payload(&self.blobs)? {
                    self.note(payload, event.step(), trial)?;
                }
            }
            _ => {}
        }
        Ok(())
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
        let details = self.open.entry(trial.start.index).or_default();
        let (list, (label, mut texts)) = match payload {
            Payload::CheckFinished(check) => (
                &mut details.checks,
                (check.status.as_str(), vec![check.check, check.expected, check.actual]),
            ),
            Payload::WorkspaceChanged(changed) => (
                &mut details.changes,
                (changed.change.as_str(), vec![changed.path, diff.unwrap_or_default()]),
            ),
            other => match tell(&other) {
                Some((label, text)) => (&mut details.said, (label, vec![in_step(step, text)])),
                None => return Ok(()),
            },
        };
        details.cut |= shorten(&mut texts, MOST_TEXT_BYTES);
        details.bytes += texts.iter().map(|text| text.len() + 16).sum::<usize>();
        list.push((label, texts));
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
        mut details: Details,
        share: usize,
        status: Status,
    ) -> io::Result<()> {
        let extra = if status == Status::Pass { 0 } else { self.reserve.min(RESERVED_EACH) };
        // Retries tell a trial more than once, so the whole is watched too.
        let room =
            (share + extra).min((SHARED_BYTES + RESERVED_BYTES).saturating_sub(self.written));
        let line = details.fitted(room.saturating_sub(12));
        self.cut += usize::from(details.cut);
        self.reserve = self.reserve.saturating_sub(line.len().saturating_sub(share));
        self.written += line.len() + 12;
        writeln!(self.spool, "{index} {line}")
    }

    /// One line a trial. Of a trial that has several, the last counts.
    pub fn write(mut self, page: &mut dyn Write) -> io::Result<()> {
        let mut unfinished: Vec<_> = self.open.drain().collect();
        unfinished.sort_by_key(|(index, _)| *index);
        unfinished
            .into_iter()
            .try_for_each(|(index, details)| self.close(index, details, 0, Status::Cancelled))?;
        let mut spool = self.spool.into_inner()?;
        spool.rewind()?;
        io::copy(&mut spool, page).map(drop)
    }
}

impl Details {
    /// Shortens its texts, and then drops entries, until it fits. Empty if nothing does.
    fn fitted(&mut self, room: usize) -> String {
        let mut limit = MOST_TEXT_BYTES.min(room.max(LEAST_TEXT_BYTES));
        loop {
            let entries =
                [&mut self.checks, &mut self.said, &mut self.changes].into_iter().flatten();
            self.cut |=
                entries.filter_map(|(_, texts)| shorten(texts, limit).then_some(())).count() > 0;
            let line = embedded(self);
            if line.len() <= room {
                return line;
            } else if limit > LEAST_TEXT_BYTES {
                limit = (limit / 2).max(LEAST_TEXT_BYTES);
                continue;
            }
            self.cut = true;
            match [&mut self.changes, &mut self.said, &mut self.checks]
                .into_iter()
                .find(|list| !list.is_empty())
            {
                Some(list) => list.truncate(list.len() / 2),
                None => return String::new(),
            }
        }
    }
}

/// Whether any was longer.
fn shorten(texts: &mut [String], limit: usize) -> bool {
    let long = texts.iter_mut().filter(|text| text.len() > limit + '…'.len_utf8());
    long.map(|text| *text = clip(text, limit).into_owned()).count() > 0
}
