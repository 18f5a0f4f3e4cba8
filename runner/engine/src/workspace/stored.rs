//! A stored trial's workspace, for a person to look at.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use fs_err as fs;
use proofmark_evidence::payload::{Change, FileState};
use proofmark_evidence::{Blobs, Error, History, Payload};
use proofmark_grade::{Gap, GapKind};
use proofmark_sandbox::place;

use super::rebuild::rebuild;

/// How many of the paths that are not as they were get a line of their own.
const GAPS_LISTED: usize = 20;

/// The files of one trial, at its start or at its end.
pub struct StoredWorkspace {
    files: BTreeMap<String, FileState>,
    blobs: Blobs,
    /// The paths that the agent had changed by then.
    touched: Vec<String>,
    /// What changed without being recorded.
    gaps: Vec<Gap>,
}

impl StoredWorkspace {
    /// As the agent found it, or else as the agent left it.
    pub fn of(history: &History<'_>, blobs: Blobs, at_start: bool) -> Result<Self, Error> {
        let (trial, mut touched, mut gaps) = (history.trial, Vec::new(), Vec::new());
        if trial.start.workspace.is_empty() && history.events.is_empty() {
            return Err(Error::Usage(format!("{} never began, so it has no workspace", trial.id)));
        } else if at_start {
            return Ok(Self { files: history.starting_files(&blobs)?, blobs, touched, gaps });
        } else if trial.finished_micros.is_none() {
            return Err(Error::Usage(format!(
                "{} did not end, so only its start is known; pass --start",
                trial.id
            )));
        }
        for payload in history.payloads() {
            match payload {
                Payload::WorkspaceChanged(changed) if changed.change != Change::Skipped => {
                    touched.push(changed.path.clone())
                }
                Payload::WorkspaceChanged(changed) if changed.after.is_none() => {
                    gaps.push(Gap { path: changed.path.clone(), kind: GapKind::Incidental })
                }
                Payload::ContainerChanged(changed) if changed.count > 0 => {
                    let path =
                        "what the agent changed outside the workspace is not in the evidence";
                    gaps.push(Gap { path: path.into(), kind: GapKind::Container })
                }
                _ => {}
            }
        }
        Ok(Self { files: history.final_files(&blobs)?, blobs, touched, gaps })
    }

    /// Makes the files in an empty directory, and says which are not as they were. What the
    /// evidence lacks and the agent left alone is moved from `fresh`, a new start of the same case.
    pub fn write(&self, directory: &Path, fresh: Option<&Path>) -> io::Result<Vec<String>> {
        let mut open = Vec::new();
        for gap in rebuild(&self.files, &self.blobs, directory)? {
            let path = Path::new(&gap.path);
            let is_untouched = !self.touched.iter().any(|own| path.starts_with(own));
            let made = fresh.map(|fresh| fresh.join(path)).filter(|made| {
                // A link above it would lead out of the copy.
                let is_direct = |up: &Path| up.canonicalize().is_ok_and(|real| real == up);
                made.symlink_metadata().is_ok() && made.parent().is_some_and(is_direct)
            });
            match made.filter(|_| is_untouched) {
                Some(made) => place(directory, path, |file| fs::rename(&made, file))?,
                None => open.push(gap),
            }
        }
        let gaps = self.gaps.iter().chain(&open);
        let mut lines = Vec::from_iter(gaps.clone().take(GAPS_LISTED).map(Gap::explain));
        let more = gaps.count() - lines.len();
        lines.extend((more > 0).then(|| format!("{more} more paths are not as they were")));
        Ok(lines)
    }
}
