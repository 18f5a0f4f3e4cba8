//! What an interrupted run has left to do.

use std::collections::{BTreeMap, HashSet};

use proofmark_evidence::payload::SpecFile;
use proofmark_evidence::{
    Error, Held, History, Payload, Run, Status, StoredTrial, Totals, each_history,
};
use proofmark_spec::{Plan, PlannedTrial};

/// What the system says to a program that writes to a full disk.
const FULL_DISK: [&str; 3] = ["No space left on device", "Disk quota exceeded", "ENOSPC"];

/// A run that this process has locked and then read.
pub struct Interrupted {
    pub held: Held,
    pub run: Run,
}

impl Interrupted {
    /// Counts as unfinished each trial that met a full disk and did not pass, and returns their ids.
    /// One whose agent broke a rule keeps its result.
    pub fn reopen_spoiled(&mut self) -> Result<HashSet<String>, Error> {
        let is_suspect = |trial: &StoredTrial| {
            matches!(trial.end.status, Status::Fail | Status::Timeout | Status::Error)
        };
        let mut spoiled = HashSet::new();
        if self.run.trials.iter().any(is_suspect) {
            each_history(self.held.run(), &self.run, is_suspect, |history| {
                spoiled.extend(is_spoiled(&history).then(|| history.trial.id.clone()));
                Ok::<_, Error>(())
            })?;
        }
        for trial in self.run.trials.iter_mut().filter(|trial| spoiled.contains(&trial.id)) {
            trial.end.status = Status::Cancelled;
        }
        Ok(spoiled)
    }
}

fn is_spoiled(history: &History<'_>) -> bool {
    let tells = |text: &str| FULL_DISK.iter().any(|words| text.contains(words));
    // A reason may quote the answer, which is the agent's word and not the system's.
    let end = &history.trial.end;
    let mut met_full_disk = end.status == Status::Error && end.reason.as_deref().is_some_and(tells);
    for payload in history.payloads() {
        match payload {
            Payload::PolicyViolated(_) => return false,
            Payload::ToolFinished(call) => met_full_disk |= tells(&call.output),
            Payload::CheckFinished(check) if !check.check.starts_with("output_") => {
                met_full_disk |= check.status != Status::Pass && tells(&check.actual);
            }
            _ => {}
        }
    }
    met_full_disk
}

/// A trial to run.
#[derive(Clone, Copy)]
pub(crate) struct Ticket {
    pub trial: PlannedTrial,
    pub attempt: u32,
    /// How many of its earlier attempts ended as `error`.
    pub retries: u32,
    /// Its place among the cell's choices.
    pub fallback: u32,
}

/// The trials that are not finished in `earlier`, and the totals of those that are.
pub(crate) fn remaining(
    plan: &Plan,
    earlier: Option<&Run>,
) -> Result<(Vec<Ticket>, Totals), Error> {
    let mut tickets: Vec<Option<Ticket>> = plan
        .trials
        .iter()
        .map(|trial| Some(Ticket { trial: *trial, attempt: 1, retries: 0, fallback: 0 }))
        .collect();
    let mut totals = Totals::default();
    if let Some(run) = earlier {
        let changed = |what: String| {
            Error::Usage(format!("cannot resume run {}: {what} since it began", run.id))
        };
        let digests = |files: &[SpecFile]| {
            files
                .iter()
                .map(|file| (file.path.clone(), file.sha256.clone()))
                .collect::<BTreeMap<_, _>>()
        };
        let (then, now) = (digests(&run.specs), digests(&plan.spec_files()));
        if let Some(path) =
            then.keys().chain(now.keys()).find(|path| then.get(*path) != now.get(*path))
        {
            return Err(changed(format!("the spec {path} has changed")));
        }
        let moved = || changed("its trials have changed, as by PROOFMARK_RUNTIME,".into());
        if run.planned != tickets.len() as u64 {
            return Err(moved());
        }
        for record in &run.trials {
            let place =
                plan.trials.binary_search_by_key(&record.start.index, |trial| trial.index.into());
            let ticket = &mut tickets[place.map_err(|_| moved())?];
            let own = ticket
                .as_mut()
                .filter(|ticket| plan.trial_id(ticket.trial) == record.id)
                .ok_or_else(moved)?;
            own.attempt = record.start.attempt + 1;
            if record.end.status != Status::Cancelled {
                *ticket = sequel(plan, *own, record);
                if ticket.is_none() {
                    totals.add(record.end.status);
                }
            }
        }
    }
    Ok((tickets.into_iter().flatten().collect(), totals))
}

/// The attempt that was due after one that ended, if the run stopped between the two.
fn sequel(plan: &Plan, ticket: Ticket, record: &StoredTrial) -> Option<Ticket> {
    let (status, fallback) = (record.end.status, record.start.fallback);
    if !matches!(status, Status::Error | Status::Unsupported) {
        return None;
    }
    let cell = plan.cell(ticket.trial);
    let choices = cell.models_to_try().len() * cell.runtimes_to_try(plan.suite(ticket.trial)).len();
    let errors = record.start.attempt.saturating_sub(fallback).max(1);
    if fallback as usize + 1 < choices {
        // The log does not say whether the model or the runtime failed, so the attempt is made again.
        Some(Ticket { fallback, ..ticket })
    } else if status == Status::Error && errors <= plan.selection.retries {
        Some(Ticket { fallback, retries: errors, ..ticket })
    } else {
        None
    }
}
