//! Admits trials as slots free up, within the limits on each runtime and provider.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use proofmark_evidence::payload::TrialFinished;
use proofmark_evidence::{Error, Status, Totals};
use proofmark_spec::Plan;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::resume::Ticket;
use crate::run::RunState;
use crate::verdict::Blame;
use crate::{Progress, trial};

/// Finished trials that may wait for one sync, beyond those that are running.
const AWAITING_SYNC: usize = 256;

/// The trials that are under the same limits wait in one lane, so that a full runtime holds up no
/// other.
struct Lane {
    /// Places in [`Queue::room`].
    limits: Vec<usize>,
    waiting: VecDeque<Ticket>,
}

struct Queue {
    lanes: Vec<Lane>,
    /// How many more trials each limit has room for.
    room: Vec<usize>,
}

impl Queue {
    fn new(run: &RunState, tickets: Vec<Ticket>) -> Self {
        let concurrency = run.plan.concurrency();
        let (runtimes, providers) = (&concurrency.runtimes, &concurrency.providers);
        let room = runtimes.values().chain(providers.values()).map(|limit| limit.get()).collect();
        let (mut lanes, mut places) = (Vec::<Lane>::new(), HashMap::new());
        for ticket in tickets {
            let agents = run.choices(ticket.trial).all[0].binding.agents();

            let of_runtime = runtimes.keys().map(|name| {
                agents
                    .iter()
                    .any(|(_, agent)| [&agent.cell.runtime.name, &agent.row.name].contains(&name))
            });
            let of_provider = providers
                .keys()
                .map(|name| agents.iter().any(|(_, agent)| agent.model.provider() == Some(name)));
            let applying =
                of_runtime.chain(of_provider).enumerate().filter(|(_, applies)| *applies);
            let limits: Vec<usize> = applying.map(|(place, _)| place).collect();
            let place = *places.entry(limits).or_insert_with_key(|limits| {
                lanes.push(Lane { limits: limits.clone(), waiting: VecDeque::new() });
                lanes.len() - 1
            });
            lanes[place].waiting.push_back(ticket);
        }
        Self { lanes, room }
    }

    /// The lane with the earliest trial that may start now.
    fn ready(&self) -> Option<usize> {
        let open = self
            .lanes
            .iter()
            .enumerate()
            .filter(|(_, lane)| lane.limits.iter().all(|limit| self.room[*limit] > 0));
        let fronts =
            open.filter_map(|(place, lane)| Some((lane.waiting.front()?.trial.index, place)));
        fronts.min().map(|(_, place)| place)
    }

    fn take(&mut self, lane: usize) -> Ticket {
        self.lanes[lane].limits.iter().for_each(|limit| self.room[*limit] -= 1);
        self.lanes[lane].waiting.pop_front().expect("the lane was ready")
    }

    fn release(&mut self, lane: usize, again: Option<Ticket>) {
        self.lanes[lane].limits.iter().for_each(|limit| self.room[*limit] += 1);
        again.into_iter().for_each(|ticket| self.lanes[lane].waiting.push_front(ticket));
    }
}

struct Ended {
    id: String,
    lane: usize,
    again: Option<Ticket>,
    result: Result<TrialFinished, Error>,
}

pub(crate) async fn schedule(
    run: &Arc<RunState>,
    tickets: Vec<Ticket>,
    mut totals: Totals,
    jobs: usize,
    progress: &mut impl FnMut(Progress<'_>),
) -> Result<Totals, Error> {
    let slots = Arc::new(Semaphore::new(jobs));
    let mut queue = Queue::new(run, tickets);
    let mut running = JoinSet::new();
    let mut failure = None;
    let log_failed = run.log.failed();
    tokio::pin!(log_failed);
    loop {
        let ready =
            queue.ready().filter(|_| failure.is_none() && running.len() < jobs + AWAITING_SYNC);
        if ready.is_none() && running.is_empty() {
            return failure.map_or(Ok(totals), Err);
        }
        tokio::select! {
            biased;
            // Work that cannot be recorded is not worth finishing.
            error = &mut log_failed, if failure.is_none() => {
                failure = Some(error);
                run.cancel.cancel();
            }
            Some(joined) = running.join_next() => {
                let Ended { id, lane, again, result } =
                    joined.expect("a trial's panic is caught inside it");
                queue.release(lane, again);
                match result {
                    Ok(result) if again.is_some() => {
                        progress(Progress::TrialRetried { id: &id, result: &result });
                    }
                    Ok(result) => {
                        totals.add(result.status);
                        progress(Progress::TrialFinished { id: &id, result: &result });
                    }
                    Err(error) => {
                        failure.get_or_insert(error);
                        run.cancel.cancel();
                    }
                }
            }
            Ok(slot) = slots.clone().acquire_owned(), if ready.is_some() => {
                let Some(lane) = ready else { continue };
                let ticket = queue.take(lane);
                let (run, id) = (run.clone(), run.plan.trial_id(ticket.trial));
                progress(Progress::TrialStarted { id: &id });
                // Boxed, so that spawning does not copy its many kilobytes again and again.
                running.spawn(Box::pin(async move {
                    let (result, blame) = trial::attempt(&run, &id, ticket).await;
                    let again = sequel(&run, ticket, result.status, blame);
                    // The next trial starts while this one's result is being synced.
                    drop(slot);
                    Ended { id, lane, again, result: run.log.sync().await.map(|()| result) }
                }));
            }
        }
    }
}

/// A further attempt, if the trial is due one. Otherwise its status is final, and may stop the run.
fn sequel(run: &RunState, ticket: Ticket, status: Status, blame: Option<Blame>) -> Option<Ticket> {
    let Plan { selection, .. } = &run.plan;
    let may_help = !run.cancel.is_cancelled() && run.models.meter.used_up().is_none();
    let fallback = blame.and_then(|blame| run.choices(ticket.trial).after(ticket.fallback, blame));
    if let Some(fallback) = fallback.filter(|_| may_help) {
        return Some(Ticket { attempt: ticket.attempt + 1, fallback, ..ticket });
    } else if status == Status::Error && ticket.retries < selection.retries && may_help {
        return Some(Ticket { attempt: ticket.attempt + 1, retries: ticket.retries + 1, ..ticket });
    }
    if selection.fail_fast && matches!(status, Status::Fail | Status::Timeout | Status::Error) {
        run.failed_fast.cancel();
    }
    None
}
