//! What an interrupted run has left to do.

use std::collections::BTreeMap;

use proofmark_evidence::payload::{CheckFinished, SpecFile, TrialFinished};
use proofmark_evidence::{
    Error, Held, History, Payload, Redactor, Run, Status, StoredTrial, Totals, Usage, each_history,
};
use proofmark_grade::{Fault, OUTPUT_BYTES, TrialRecord, decide};
use proofmark_spec::{Plan, PlannedTrial};

/// What the runner says of a disk that it found full, and what the system says to the runner.
const FULL_DISK: [&str; 3] =
    ["the disk that holds", "No space left on device", "Disk quota exceeded"];

/// A run that this process has locked and then read.
pub struct Interrupted {
    pub held: Held,
    pub run: Run,
}

impl Interrupted {
    /// Counts as unfinished each trial that a full disk made an error, and returns how many.
    pub fn reopen_spoiled(&mut self) -> usize {
        let mut count = 0;
        for end in self.run.trials.iter_mut().map(|trial| &mut trial.end) {
            let reason = end.reason.as_deref().unwrap_or_default();
            if end.status == Status::Error && FULL_DISK.iter().any(|words| reason.contains(words)) {
                (end.status, count) = (Status::Cancelled, count + 1);
            }
        }
        count
    }

    /// Ends each attempt that the kill cut short, and that had already failed. Another attempt would
    /// lose that fact. Returns the last events that the log lacks, by trial.
    pub(crate) fn close_failed(
        &mut self,
        plan: &Plan,
    ) -> Result<Vec<(String, TrialFinished)>, Error> {
        let is_open = |trial: &StoredTrial| trial.finished_micros.is_none();
        let mut closed = Vec::new();
        let only_replays = self.run.manifest.only_replays();
        if self.run.trials.iter().any(is_open) {
            each_history(self.held.run(), &self.run, is_open, |history| {
                if let Some(mut end) = failure_in(&history, plan) {
                    if history.trial.start.sampled_in().is_some() && !only_replays {
                        end.mark_as_recorded();
                    }
                    closed.push((history.trial.id.clone(), end));
                }
                Ok::<_, Error>(())
            })?;
        }
        for trial in self.run.trials.iter_mut().filter(|trial| is_open(trial)) {
            if let Some((_, end)) = closed.iter().find(|(id, _)| *id == trial.id) {
                trial.end = end.clone();
            }
        }
        Ok(closed)
    }
}

/// The last event of an unfinished attempt whose log holds a violation or a failed check.
fn failure_in(history: &History<'_>, plan: &Plan) -> Option<TrialFinished> {
    let start = &history.trial.start;
    let suite = &plan.suites.iter().find(|planned| planned.suite.name == start.suite)?.suite;
    let case = (0..suite.cases.len()).find(|case| suite.cases.id(*case) == start.case)?;
    // The case's `requires` come first among its own checks, and say nothing against the agent.
    let (mut record, mut preconditions) =
        (TrialRecord::default(), suite.cases.shape(case).requires.len());
    record.add_fault(Fault::machinery("the run was killed before this trial ended"));
    let (mut end, mut spent) = (history.trial.end.clone(), Vec::new());
    for payload in history.payloads() {
        match payload {
            Payload::PolicyViolated(violation) => record.add_violation(violation.to_string()),
            Payload::CheckFinished(check) if check.turn.is_none() && preconditions > 0 => {
                preconditions -= 1
            }
            Payload::CheckFinished(check) if check.required && check.status == Status::Fail => {
                let CheckFinished { check, turn, expected, actual, .. } = check;
                let place = turn.map(|turn| format!("turn {turn}: ")).unwrap_or_default();
                let reason = format!("{place}{check}: expected {expected}; got {actual}");
                record.add_fault(Fault::agent(reason));
            }
            Payload::ModelResponded(response)
                if history.request(response.request).is_none_or(|it| it.purpose.is_agents()) =>
            {
                spent.push(response.usage);
            }
            Payload::ToolCalled(_) => end.tool_calls += 1,
            Payload::TurnFinished(turn) => {
                end.output = turn.output[..turn.output.floor_char_boundary(OUTPUT_BYTES)].into();
            }
            _ => {}
        }
    }
    (end.model_requests, end.usage) = (spent.len() as u64, Usage::total(spent));
    let redacted_already = Redactor::new([]);
    record.state_faults_in(&mut end, &redacted_already);
    decide(&record).state_in(&mut end, &redacted_already);
    (end.status == Status::Fail).then_some(end)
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

impl Ticket {
    /// The first attempt at a trial.
    pub fn first(trial: PlannedTrial) -> Self {
        Self { trial, attempt: 1, retries: 0, fallback: 0 }
    }
}

/// The trials that are not finished in `earlier`, and the totals of those that are.
pub(crate) fn remaining(
    plan: &Plan,
    earlier: Option<&Run>,
) -> Result<(Vec<Ticket>, Totals), Error> {
    let mut tickets: Vec<Option<Ticket>> =
        plan.trials.iter().map(|trial| Some(Ticket::first(*trial))).collect();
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
    if record.end.recorded.is_some() && !status.is_judged() {
        // What an earlier run left was not enough, so the trial is to be made anew.
        return Some(ticket);
    } else if !matches!(status, Status::Error | Status::Unsupported) {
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
