//! What an interrupted run has left to do.

use std::collections::BTreeMap;

use proofmark_evidence::payload::SpecFile;
use proofmark_evidence::{Error, Held, Run, Status, Totals};
use proofmark_spec::{Plan, PlannedTrial};

/// A run that this process has locked and then read.
pub struct Interrupted {
    pub held: Held,
    pub run: Run,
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
                totals.add(record.end.status);
                *ticket = None;
            }
        }
    }
    Ok((tickets.into_iter().flatten().collect(), totals))
}
