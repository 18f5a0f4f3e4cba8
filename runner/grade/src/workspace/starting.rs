//! The workspace as the agent found it, to tell the agent's files from the author's.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::sync::Arc;

use proofmark_evidence::payload::FileState;
use proofmark_evidence::{BlobRef, Log, Redactor, listed_files};

use super::hidden::is_hidden;
use super::scripts::plain;
use crate::fault::Fault;
use crate::subject::Subject;

/// The evidence keeps no larger file.
pub(super) const MAX_FILE_BYTES: u64 = 64 << 20;

/// How many parsed manifests a run keeps.
const LISTINGS_KEPT: usize = 4;
/// A smaller manifest is quicker to parse than to wait for.
const SHARED_FROM_BYTES: u64 = 16 << 10;

type Listing = BTreeMap<String, FileState>;

/// The files of the starting workspace, as the evidence lists them.
pub(crate) struct StartingFiles(pub Arc<Listing>);

/// The manifests that a run's checks read last. One of a large repository is slow to parse.
#[derive(Default)]
pub struct Listings(tokio::sync::Mutex<VecDeque<(BlobRef, Arc<Listing>)>>);

impl Listings {
    async fn get(&self, manifest: BlobRef, log: &Log) -> Result<Arc<Listing>, Fault> {
        let mut known = self.0.lock().await;
        let place = known.iter().position(|(own, _)| *own == manifest);
        let listing = match place.and_then(|place| known.remove(place)) {
            Some((_, listing)) => listing,
            None => Arc::new(parse(manifest, log).await?),
        };
        known.push_front((manifest, listing.clone()));
        known.truncate(LISTINGS_KEPT);
        Ok(listing)
    }
}

async fn parse(manifest: BlobRef, log: &Log) -> Result<Listing, Fault> {
    log.sync().await.map_err(unreadable)?;
    let files = listed_files(manifest, &log.run().blobs()).map_err(unreadable)?;
    let plain = |(path, state): (String, _)| (path.trim_start_matches("./").to_owned(), state);
    Ok(files.into_iter().map(plain).collect())
}

impl StartingFiles {
    pub async fn read(subject: Subject<'_>) -> Result<Self, Fault> {
        let (log, mut files) = (subject.log.log(), Arc::new(Listing::new()));
        for manifest in subject.start {
            match manifest.bytes < SHARED_FROM_BYTES || !files.is_empty() {
                true => Arc::make_mut(&mut files).append(&mut parse(*manifest, log).await?),
                false => files = subject.listings.get(*manifest, log).await?,
            }
        }
        Ok(Self(files))
    }

    /// What a file held at the start, if the evidence or the running trial still has that.
    /// Only the trial has a file with a secret in it.
    pub(super) fn first_content(
        &self,
        path: &str,
        subject: Subject<'_>,
    ) -> Result<Option<Vec<u8>>, Fault> {
        if let Some(kept) = self.0.get(path).and_then(|state| state.content) {
            let content = subject.log.log().run().blobs().read(kept).map_err(unreadable)?;
            if !String::from_utf8_lossy(&content).contains(Redactor::MARK) {
                return Ok(Some(subject.scratch.relocated(content)));
            }
        }
        Ok(subject.original.and_then(|original| original.read(path)))
    }

    /// The text that the evidence has of a file, or of what a link leads to.
    pub fn text(&self, path: &str, subject: Subject<'_>) -> Result<Option<String>, Fault> {
        const MAX_LINKS: usize = 8;
        let target = |path: &String| {
            plain(&Path::new(path).parent()?.join(self.0.get(path)?.target.as_ref()?))
        };
        let chain = std::iter::successors(plain(Path::new(path)), target).take(MAX_LINKS);
        let Some(kept) = chain.last().and_then(|path| self.0.get(&path)?.content) else {
            return Ok(None);
        };
        let content = subject.log.log().run().blobs().read(kept).map_err(unreadable)?;
        Ok(Some(String::from_utf8_lossy(&content).into_owned()))
    }

    /// Whether the agent made or changed the file at this path.
    pub fn is_agents(&self, path: &str, subject: Subject<'_>) -> bool {
        let path = path.trim_start_matches("./");
        let now = content_of(path, subject);
        now.is_some()
            && !is_hidden(subject.case, path)
            && self.0.get(path).is_none_or(|state| state.content != now)
    }
}

/// How the evidence would name the file's content now.
pub(super) fn content_of(path: &str, subject: Subject<'_>) -> Option<BlobRef> {
    let bytes = subject.workspace().read(path, MAX_FILE_BYTES).ok()?;
    Some(BlobRef::of(&subject.log.redactor().bytes(&subject.scratch.unrelocated(bytes))))
}

fn unreadable(error: proofmark_evidence::Error) -> Fault {
    Fault::machinery(format!("cannot read the starting workspace: {error}"))
}
