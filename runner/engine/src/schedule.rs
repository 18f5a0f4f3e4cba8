//! Admits trials as slots free up, within the limits on each runtime and provider.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use proofmark_evidence::payload::TrialFinished;
use proofmark_evidence::{Error, Status, Totals};
use proofmark_grade::Blame;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::options::Progress;
use crate::shared::state::RunState;
use crate::tickets::resume::Ticket;
use crate::tickets::rounds::is_added;
use crate::trial;

/// Finished trials that may wait for one sync, beyond those that are running.
const AWAITING_SYNC: usize = 256;

/// The trials that are under the same limits wait in one lane, so that a full runtime holds up no
/// other.
struct Lane {
    /// Places in [`Queue::room`].
    limits: Vec<usize>,
    waiting: VecDeque<Waiting>,
}

/// An attempt that has not started.
struct Waiting {
    ticket: Ticket,
    /// For a retry or a fallback: the result of the attempt before it, which stands if this one
    /// never starts.
    earlier: Option<Box<TrialFinished>>,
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
                agents.iter().any(|(_, agent)| {
                    [&agent.cell.runtime.name, &agent.descriptor.name].contains(&name)
                })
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
            lanes[place].waiting.push_back(Waiting { ticket, earlier: None });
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
        let fronts = open
            .filter_map(|(place, lane)| Some((lane.waiting.front()?.ticket.trial.index, place)));
        fronts.min().map(|(_, place)| place)
    }

    fn take(&mut self, lane: usize) -> Waiting {
        self.lanes[lane].limits.iter().for_each(|limit| self.room[*limit] -= 1);
        self.lanes[lane].waiting.pop_front().expect("the lane was ready")
    }

    fn release(&mut self, lane: usize, again: Option<Waiting>) {
        self.lanes[lane].limits.iter().for_each(|limit| self.room[*limit] += 1);
        again.into_iter().for_each(|next| self.lanes[lane].waiting.push_front(next));
    }
}

struct Ended {
    id: String,
    lane: usize,
    again: Option<Ticket>,
    result: Result<TrialFinished, Error>,
}

/// Runs the tickets, and adds each trial's final status to `totals`.
pub(crate) async fn schedule(
    run: &Arc<RunState>,
    tickets: Vec<Ticket>,
    mut totals: Totals,
    jobs: usize,
    progress: &mut impl FnMut(Progress<'_>),
) -> Result<Totals, Error> {
    let slots = Arc::new(Semaphore::new(jobs));
    run.setups.expect(&run.plan, tickets.iter().map(|ticket| ticket.trial));
    run.sources.expect(&run.plan, tickets.iter().map(|ticket| ticket.trial));
    let mut queue = Queue::new(run, tickets);
    let mut running = JoinSet::new();
    let mut failure = None;
    // Set by --fail-fast. The trials are told only once all that were admitted have ended, so that
    // a retry is never admitted here and then refused there.
    let stopping = CancellationToken::new();
    let is_draining = || stopping.is_cancelled() && !run.failed_fast.is_cancelled();
    let log_failed = run.log.failed();
    tokio::pin!(log_failed);
    loop {
        if is_draining() && running.is_empty() {
            run.failed_fast.cancel();
        }
        let has_room = running.len() < jobs + AWAITING_SYNC;
        let ready = queue.ready().filter(|_| failure.is_none() && has_room && !is_draining());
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
                    line = run.sandboxes.notices.next() => progress(Progress::Preparing(&line)),
                    Some(joined) = running.join_next() => {
                        let Ended { id, lane, again, result } =
                            joined.expect("a trial's panic is caught inside it");
                        match (result, again) {
                            (Ok(result), Some(ticket)) => {
                                progress(Progress::TrialRetried { id: &id, result: &result });
                                let earlier = Some(Box::new(result));
                                queue.release(lane, Some(Waiting { ticket, earlier }));
                            }
                            (Ok(result), None) => {
                                totals.add(result.status);
                                progress(Progress::TrialFinished { id: &id, result: &result });
                                queue.release(lane, None);
                            }
                            (Err(error), _) => {
                                failure.get_or_insert(error);
                                run.cancel.cancel();
                            }
                        }
                    }
                    Ok(slot) = slots.clone().acquire_owned(), if ready.is_some() => {
                        let Some(lane) = ready.filter(|_| !is_draining()) else { continue };
                        let Waiting { ticket, earlier } = queue.take(lane);
                        let id = run.plan.trial_id(ticket.trial);
                        // The log ends a trial with its last attempt, so one that would only be refused
                        // must not begin.
                        let is_extra =
                            earlier.is_some() || (is_added(&run.plan, ticket.trial) && ticket.attempt == 1);
                        if is_extra && !run.may_spend_more() {
                            if let Some(result) = earlier {
                                totals.add(result.status);
                                progress(Progress::TrialFinished { id: &id, result: &result });
                            }
                            queue.release(lane, None);
                            continue;
                        }
                        let (run, stopping) = (run.clone(), stopping.clone());
                        progress(Progress::TrialStarted { id: &id });
                        // Boxed, so that spawning does not copy its many kilobytes again and again.
                        running.spawn(Box::pin(async move {
                            let (result, blame) = trial::attempt(&run, &id, ticket).await;
                            let again = sequel(&run, ticket, result.status, blame)
                                .filter(|_| run.may_spend_more() && !stopping.is_cancelled());
                            if again.is_none() {
                                run.setups.finish(ticket.trial, &run.tidying);
        run.sources.finish(&run.plan, ticket.trial, &run.tidying);
                            }
                            let went_wrong =
                                matches!(result.status, Status::Fail | Status::Timeout | Status::Error);
                            if again.is_none() && went_wrong && run.plan.selection.fail_fast {
                                stopping.cancel();
                            }
                            // The next trial starts while this one's result is being synced.
                            drop(slot);
                            Ended { id, lane, again, result: run.log.sync().await.map(|()| result) }
                        }));
                    }
                }
    }
}

/// The further attempt that a trial is due, if any: a live one after a replay that missed, a
/// fallback, or else a retry.
fn sequel(run: &RunState, ticket: Ticket, status: Status, blame: Option<Blame>) -> Option<Ticket> {
    if let Some(recordings) = run.models.replay.as_ref().filter(|_| status == Status::Error)
        && let id = run.plan.trial_id(ticket.trial)
        && recordings.has_missed(&id)
    {
        recordings.go_live(&id);
        return Some(Ticket { attempt: ticket.attempt + 1, fallback: 0, ..ticket });
    }
    let fallback = blame.and_then(|blame| run.choices(ticket.trial).after(ticket.fallback, blame));
    if let Some(fallback) = fallback {
        Some(Ticket { attempt: ticket.attempt + 1, fallback, ..ticket })
    } else if status == Status::Error && ticket.retries < run.plan.selection.retries {
        Some(Ticket { attempt: ticket.attempt + 1, retries: ticket.retries + 1, ..ticket })
    } else {
        None
    }
}
