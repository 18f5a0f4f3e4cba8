//! A running trial's starting workspace, for what the guard on tests cannot get from the evidence.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use proofmark_grade::{Fault, FileChange, Original, blocking};
use proofmark_sandbox::{RootedDir, Scratch, Template, digest_of_content};
use tokio_util::sync::CancellationToken;

use super::compare::compare;
use super::deadline;
use super::start::Start;
use super::tree::Entry;

/// A larger file is not put back.
const MAX_FILE_BYTES: u64 = 256 << 20;

/// One trial's start, and the files that it was copied from.
pub(crate) struct LiveStart<'a> {
    pub start: Arc<Start>,
    /// What `setup` left, if there was one.
    pub set_up: Option<&'a Template>,
    pub scratch: &'a Scratch,
    pub cancel: &'a CancellationToken,
}

#[async_trait]
impl Original for LiveStart<'_> {
    async fn changes(&self) -> Result<Vec<FileChange>, Fault> {
        if !self.scratch.is_made() {
            return Ok(Vec::new());
        }
        let (start, root) = (self.start.clone(), self.scratch.workspace());
        let stop = CancellationToken::new();
        let _stops = stop.clone().drop_guard();
        let read =
            move || Ok(compare(&start.tree(), &start.touched(&root), &root, &stop)?.differences);
        let read = blocking("read the workspace", read);
        let differences =
            deadline::within(deadline::MINUTES, self.cancel, read).await??.into_iter();
        Ok(Vec::from_iter(differences.map(|one| FileChange {
            path: one.path.to_string_lossy().into_owned(),
            change: one.change,
        })))
    }

    fn read(&self, path: &str) -> Option<Vec<u8>> {
        let mut written = self.start.files.iter();
        if let Some((_, text)) = written.find(|(own, _)| own.trim_start_matches("./") == path) {
            return Some(text.clone().into_bytes());
        }
        let source = self.start.source.as_ref()?;
        let Entry::File { digest, .. } = source.tree.get(Path::new(path))? else { return None };
        let root =
            RootedDir::new(self.set_up.map_or(&*source.root, |it| it.holder_of(path.as_ref())));
        let content = self.scratch.relocated(root.read(path, MAX_FILE_BYTES).ok()?);
        // With no sandbox, the agent could have changed that copy too.
        (Some(digest_of_content(&content)) == *digest).then_some(content)
    }
}
