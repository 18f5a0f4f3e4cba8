//! Each trial's last attempt, event by event, for transcripts, exports, replay and regrade.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::run::{Run, StoredTrial};
use super::verify::scan;
use crate::error::Error;
use crate::format::blob::{BlobRef, Blobs};
use crate::format::kinds::{Kind, Payload};
use crate::format::payload::{
    Change, FileEntry, FileState, ModelRequested, ModelResponded, Purpose, ResponseOutcome,
};
use crate::format::vocabulary::Source;
use crate::store::runs::RunDir;

/// One event of a trial, with its payload parsed.
pub struct TrialEvent {
    pub unix_micros: i64,
    pub source: Source,
    pub step: Option<String>,
    pub payload: Payload,
}

/// One attempt's events, less the streamed pieces and the plain output.
pub struct History<'a> {
    pub trial: &'a StoredTrial,
    pub events: Vec<TrialEvent>,
    /// The place of each model request in `events`, by its number.
    requests: HashMap<u64, usize>,
}

/// Visits the wanted trials of a run that has been read, holding only those that overlap in time.
pub fn each_history<'a, E: From<Error>>(
    directory: &RunDir,
    run: &'a Run,
    wanted: impl Fn(&StoredTrial) -> bool,
    mut visit: impl FnMut(History<'a>) -> Result<(), E>,
) -> Result<(), E> {
    let trials = run.trials.iter().filter(|trial| wanted(trial));
    let mut open: HashMap<&str, (History<'a>, bool)> = trials
        .map(|trial| {
            (&*trial.id, (History { trial, events: Vec::new(), requests: HashMap::new() }, false))
        })
        .collect();
    let blobs = directory.blobs();
    scan(directory, |event| {
        let noise = [
            Kind::MessageDelta,
            Kind::ReasoningDelta,
            Kind::ToolDelta,
            Kind::RuntimeLog,
            Kind::RuntimeUnknown,
        ];
        let Some((id, (history, is_last_attempt))) =
            event.trial().and_then(|id| Some((id, open.get_mut(id)?)))
        else {
            return Ok(());
        };
        if event.known_kind().is_none_or(|kind| noise.contains(&kind)) {
            return Ok(());
        }
        let (Some(payload), Some(source)) =
            (event.payload(&blobs)?, Source::from_word(event.source))
        else {
            return Ok(());
        };
        match payload {
            Payload::TrialStarted(start) => {
                *is_last_attempt = start.attempt == history.trial.start.attempt
            }
            _ if !*is_last_attempt => {}
            Payload::TrialFinished(_) => {
                return open.remove(id).map_or(Ok(()), |(history, _)| visit(history));
            }
            payload => history.add(TrialEvent {
                unix_micros: event.unix_micros().unwrap_or_default(),
                source,
                step: event.step().map(str::to_owned),
                payload,
            }),
        }
        Ok(())
    })?;
    let mut unfinished: Vec<History<'a>> = open.into_values().map(|(history, _)| history).collect();
    unfinished.sort_by_key(|history| history.trial.start.index);
    unfinished.into_iter().try_for_each(visit)
}

impl<'a> History<'a> {
    /// The events of one of a run's trials.
    pub fn of(directory: &RunDir, run: &'a Run, trial: &StoredTrial) -> Result<Self, Error> {
        let mut found = None;
        let keep = |history| {
            found = Some(history);
            Ok::<_, Error>(())
        };
        each_history(directory, run, |own| own.id == trial.id, keep)?;
        Ok(found.expect("each trial of a run is visited"))
    }
}

impl History<'_> {
    fn add(&mut self, event: TrialEvent) {
        if let Payload::ModelRequested(request) = &event.payload {
            self.requests.entry(request.request).or_insert(self.events.len());
        }
        self.events.push(event);
    }

    /// Each event's payload, in order.
    pub fn payloads(&self) -> impl Iterator<Item = &Payload> {
        self.events.iter().map(|event| &event.payload)
    }

    /// The model request of this number.
    pub fn request(&self, number: u64) -> Option<&ModelRequested> {
        match &self.events[*self.requests.get(&number)?].payload {
            Payload::ModelRequested(request) => Some(request),
            _ => None,
        }
    }

    /// The request of that purpose, if this is the complete reply to one.
    pub fn answered(&self, response: &ModelResponded, purpose: Purpose) -> Option<&ModelRequested> {
        self.request(response.request).filter(|request| {
            request.purpose == purpose && response.outcome == ResponseOutcome::Complete
        })
    }

    /// A request as its provider got it, which the gateway may have changed, and its conversation.
    pub fn as_sent<'a>(&'a self, asked: &'a ModelRequested) -> (&'a ModelRequested, Value) {
        let forwarded = |number: u64| {
            let each = self.payloads().filter_map(|payload| match payload {
                Payload::ModelForwarded(sent) if sent.request == number => Some(sent),
                _ => None,
            });
            each.last()
        };
        match forwarded(asked.request) {
            Some(sent) => (sent, Self::joined(sent, forwarded)),
            None => (asked, self.conversation(asked)),
        }
    }

    /// A request's whole conversation, put together from the requests that it extends.
    pub fn conversation(&self, request: &ModelRequested) -> Value {
        Self::joined(request, |number| self.request(number))
    }

    fn joined<'a>(
        request: &'a ModelRequested,
        find: impl Fn(u64) -> Option<&'a ModelRequested>,
    ) -> Value {
        let earlier = |request: &&ModelRequested| {
            find(request.extends.filter(|number| *number < request.request)?)
        };
        let chain: Vec<&ModelRequested> = std::iter::successors(Some(request), earlier).collect();
        if chain.len() == 1 {
            return request.messages.clone();
        }
        let mut messages: Vec<&Value> = Vec::new();
        for link in chain.into_iter().rev() {
            messages.truncate(link.shared_messages as usize);
            messages.extend(link.messages.as_array().into_iter().flatten());
        }
        messages.into_iter().cloned().collect()
    }

    /// The workspace as the agent found it.
    pub fn starting_files(&self, blobs: &Blobs) -> Result<BTreeMap<String, FileState>, Error> {
        let mut files = BTreeMap::new();
        for manifest in &self.trial.start.workspace {
            files.extend(listed_files(*manifest, blobs)?);
        }
        Ok(files)
    }

    /// The workspace as the agent left it, less what the diff skipped.
    pub fn final_files(&self, blobs: &Blobs) -> Result<BTreeMap<String, FileState>, Error> {
        let mut files = self.starting_files(blobs)?;
        for payload in self.payloads() {
            match payload {
                Payload::WorkspaceChanged(changed) if changed.change == Change::Deleted => {
                    drop(files.remove(&changed.path))
                }
                Payload::WorkspaceChanged(changed) => {
                    files.extend(changed.after.clone().map(|state| (changed.path.clone(), state)))
                }
                _ => {}
            }
        }
        Ok(files)
    }
}

/// The entries of a workspace manifest, by path.
pub fn listed_files(
    manifest: BlobRef,
    blobs: &Blobs,
) -> Result<BTreeMap<String, FileState>, Error> {
    let entries: Vec<FileEntry> =
        serde_json::from_slice(&blobs.read(manifest)?).map_err(|error| Error::Damaged {
            path: blobs.path(manifest.blob),
            problem: format!("not a manifest: {error}"),
        })?;
    Ok(entries.into_iter().map(|entry| (entry.path, entry.state)).collect())
}
