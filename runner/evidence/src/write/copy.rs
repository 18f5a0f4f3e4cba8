//! Carries one run's events into another's log.

use std::collections::HashSet;

use super::draft::Draft;
use super::log::Log;
use crate::error::Error;
use crate::format::blob::{BlobRef, Blobs};
use crate::format::event::Event;
use crate::format::kinds::Kind;

/// Appends other runs' events to a log, with each blob that they name.
pub struct Copier {
    log: Log,
    copied: HashSet<BlobRef>,
    /// The manifests whose files have been copied.
    listed: HashSet<BlobRef>,
}

impl Copier {
    /// A copier into this log.
    pub fn new(log: &Log) -> Self {
        Self { log: log.clone(), copied: HashSet::new(), listed: HashSet::new() }
    }

    /// The event keeps its time and every byte but those of the chain.
    pub async fn copy(&mut self, event: &Event<'_>, from: &Blobs) -> Result<(), Error> {
        let draft = Draft::copy_of(event);
        for reference in BlobRef::find_all(&draft.line) {
            let reference = reference.map_err(|problem| Error::damaged(&from.0, problem))?;
            self.carry(reference, from).await?;
            if event.known_kind() == Some(Kind::TrialStarted) && self.listed.insert(reference) {
                for content in from.listed_in(reference)? {
                    self.carry(content, from).await?;
                }
            }
        }
        self.log.submit(draft).await;
        Ok(())
    }

    async fn carry(&mut self, reference: BlobRef, from: &Blobs) -> Result<(), Error> {
        if self.copied.insert(reference) {
            self.log.copy_blob(from, reference).await
        } else {
            Ok(())
        }
    }
}
