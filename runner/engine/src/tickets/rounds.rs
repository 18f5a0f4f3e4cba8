//! Trials that a run adds to its plan once it has seen the plan's results.
//!
//! The engine does not know why a [`Round`] is wanted. It shows the run so far to the caller's
//! [`NextRound`], and runs what that asks for. Each question starts from the log, so a run that was
//! killed during a round goes on from where it was.
//!
//! An added trial is a further repeat of a planned one. Its index is past the plan's last, and
//! the planned trial's index is the remainder when that is divided by the plan's length.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use proofmark_evidence::{Error, Log, Run, Status};
use proofmark_spec::{Plan, PlannedTrial};

use super::resume::Ticket;

/// Says which trials a run needs next, if any. It is called on a thread that may block.
pub type NextRound = Arc<dyn Fn(&Run) -> Option<Round> + Send + Sync>;

/// Further repeats of some of a run's trials.
pub struct Round {
    /// Why the run spends more, for the user and the log.
    pub reason: String,
    /// For each: the id of the planned trial to repeat, and the number of the new repeat.
    pub repeats: Vec<(String, u32)>,
}

/// Whether a round added the trial. A shard, whose indexes are the whole run's, has no rounds.
pub(crate) fn is_added(plan: &Plan, trial: PlannedTrial) -> bool {
    plan.selection.shard.is_none() && trial.index as usize >= plan.trials.len()
}

/// Takes the added trials out of an interrupted run, which leaves it as its plan made it. Returns
/// the tickets of those that were cut short, and the statuses of the others.
pub(crate) fn take_added(plan: &Plan, run: &mut Run) -> (Vec<Ticket>, Vec<Status>) {
    let (mut tickets, mut statuses) = (Vec::new(), Vec::new());
    // Resuming refuses a run whose plan has changed its length.
    if plan.selection.shard.is_some() || run.planned != plan.trials.len() as u64 {
        return (tickets, statuses);
    }
    let planned = run.planned;
    for record in run.trials.extract_if(.., |record| record.start.index >= planned) {
        match record.end.status {
            Status::Cancelled => {
                let first = ticket(plan, record.start.index % planned, record.start.repeat);
                tickets.push(Ticket { attempt: record.start.attempt + 1, ..first });
            }
            status => statuses.push(status),
        }
    }
    (tickets, statuses)
}

/// The first attempt at a further repeat of the planned trial with this index.
fn ticket(plan: &Plan, planned: u64, repeat: u32) -> Ticket {
    let original = plan.trials[planned as usize];
    let index = original.index + (repeat - 1) * plan.trials.len() as u32;
    Ticket::first(PlannedTrial { repeat, index, ..original })
}

/// Asks for a round, and returns its reason and tickets. Trials that the run has are left out.
pub(crate) async fn ask(
    plan: &Plan,
    log: &Log,
    next_round: &NextRound,
) -> Result<Option<(String, Vec<Ticket>)>, Error> {
    log.sync().await?;
    let (directory, next_round) = (log.run().clone(), next_round.clone());
    let asking = tokio::task::spawn_blocking(move || {
        Run::read(&directory).map(|so_far| (next_round(&so_far), so_far))
    });
    let answer = asking.await.unwrap_or_else(|panic| std::panic::resume_unwind(panic.into_panic()));
    let (Some(Round { reason, repeats }), so_far) = answer? else { return Ok(None) };

    let planned = so_far.trials.iter().filter(|trial| trial.start.index < so_far.planned);
    let indexes: HashMap<&String, u64> =
        planned.map(|trial| (&trial.id, trial.start.index)).collect();
    let taken: HashSet<u64> = so_far.trials.iter().map(|trial| trial.start.index).collect();
    let mut tickets = Vec::new();
    for (id, repeat) in &repeats {
        let Some(index) = indexes.get(id) else { continue };
        let ticket = ticket(plan, *index, *repeat);
        if !taken.contains(&ticket.trial.index.into()) {
            tickets.push(ticket);
        }
    }
    Ok((!tickets.is_empty()).then_some((reason, tickets)))
}
