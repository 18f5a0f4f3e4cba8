//! Many sealed runs in one place: the store, or a prefix in S3. Nothing here may be called on an
//! async thread.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;

use proofmark_evidence::{Error, Index, Recent, Run, RunDir};
use proofmark_report::RunReport;
use proofmark_report::history::RunRecord;

use super::context::Context;
use super::remote::{Remote, RemoteRun};
use crate::exit::Warn;

/// The sealed runs of one place, oldest first.
pub struct Archive<'a> {
    context: &'a Context,
    address: Option<&'a str>,
    remote: Option<Remote>,
    index: Index,
    pub entries: Vec<Entry>,
}

/// One run, which has not been read.
pub enum Entry {
    Local(RunDir),
    Remote(RemoteRun),
}

/// Splits a run's name into its `s3://` prefix, if it has one, and the rest.
pub fn split_name(name: &str) -> (Option<&str>, &str) {
    let Some((_, rest)) = name.split_once("://") else { return (None, name) };
    // A label's value may hold a slash.
    let at = ["/last:", "/label:"].iter().find_map(|mark| rest.find(mark)).or(rest.rfind('/'));
    match at.map(|at| name.split_at(name.len() - rest.len() + at)) {
        Some((prefix, word)) => (Some(prefix), &word[1..]),
        None => (Some(name), ""),
    }
}

impl Entry {
    pub fn id(&self) -> &str {
        match self {
            Self::Local(run) => run.id(),
            Self::Remote(run) => run.id(),
        }
    }

    /// Changes whenever the run's files do, so that its record in the index is made anew.
    fn state(&self) -> String {
        let own = match self {
            Self::Remote(run) => run.sealed_at.clone(),
            Self::Local(run) => {
                let files = [run.events_path(), run.seal_path()].map(|path| path.metadata().ok());
                let each = files.iter().flatten();
                each.map(|it| format!("{} {}.{} ", it.len(), it.ctime(), it.ctime_nsec())).collect()
            }
        };
        format!("{} {} {own}", env!("CARGO_PKG_VERSION"), RunRecord::VERSION)
    }
}

impl<'a> Archive<'a> {
    /// Lists the runs at an address, or else those of the store.
    pub fn open(
        context: &'a Context,
        address: Option<&'a str>,
        warn: Warn<'_>,
    ) -> Result<Self, Error> {
        let remote = address.map(|address| Remote::open(address, &context.env)).transpose()?;
        let entries = match &remote {
            Some(remote) => remote.list(warn)?.into_iter().map(Entry::Remote).collect(),
            None => {
                let sealed =
                    context.store().runs()?.into_iter().filter(|run| run.seal_path().exists());
                sealed.map(Entry::Local).collect()
            }
        };
        Ok(Self { context, address, remote, index: context.store().index(address), entries })
    }

    /// Where it is, for a message.
    pub fn place(&self) -> String {
        self.address.map_or_else(|| self.context.store_path().display().to_string(), str::to_owned)
    }

    /// A run's directory, which for a remote one is downloaded and verified.
    pub fn fetch(&self, entry: &Entry) -> Result<RunDir, Error> {
        match (entry, &self.remote) {
            (Entry::Local(run), _) => Ok(run.clone().in_use()),
            (Entry::Remote(run), Some(remote)) => {
                RunDir::download(self.context.env.temporary(), |into| remote.fetch(run, into))
            }
            (Entry::Remote(_), None) => unreachable!("only a remote lists one"),
        }
    }

    /// Each run's record, from the index where it has one. A run that cannot be read has its error.
    pub fn records(&self) -> Vec<Result<RunRecord, Error>> {
        self.index.retain(&self.entries.iter().map(Entry::id).collect::<HashSet<_>>());
        let record = |entry: &Entry| {
            let state = entry.state();
            if let Some(kept) = self.index.get(entry.id(), &state) {
                return Ok(kept);
            }
            let record = RunRecord::of(&RunReport::of(Run::read(&self.fetch(entry)?)?));
            self.index.put(entry.id(), &state, &record);
            Ok(record)
        };
        self.entries.iter().map(record).collect()
    }

    /// The runs that a name chooses among those that `take` accepts, newest first. Each is read
    /// from its log, and older ones only if they are needed.
    pub fn newest<T>(
        &self,
        recent: &Recent,
        mut take: impl FnMut(RunDir, Run) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let (mut found, wanted) =
            (Vec::new(), recent.skipped.saturating_add(recent.pooled.unwrap_or(1)));
        for entry in self.entries.iter().rev() {
            let labels = match entry {
                _ if recent.label.is_none() => None,
                Entry::Local(run) => Some(run.started()?.options.labels),
                Entry::Remote(_) => {
                    self.index.get::<RunRecord>(entry.id(), &entry.state()).map(|it| it.labels)
                }
            };
            if labels.is_some_and(|labels| !recent.admits(&labels)) {
                continue;
            }
            let directory = self.fetch(entry)?;
            let run = Run::read(&directory)?;
            if recent.admits(&run.manifest.labels) {
                found.extend(take(directory, run));
            }
            if found.len() == wanted {
                break;
            }
        }
        Ok(found.split_off(recent.skipped.min(found.len())))
    }
}
