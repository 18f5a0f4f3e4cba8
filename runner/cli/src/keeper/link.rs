//! A host's connection to the keeper of a session.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::FutureExt;
use parking_lot::Mutex;
use proofmark_evidence::RunDir;
use proofmark_runtimes::{Capability, Control, Hooks};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::messages::{Answer, Ending, Inbox, Matter, Notice, Order, VERSION, split};
use super::process;
use crate::api::conductor::{Conductor, Line, TurnOrder, TurnResult};
use crate::api::error::Error;
use crate::api::execute::{Finished, blocking};
use crate::api::host::Host;
use crate::api::report::Report;
use crate::api::sink::{Event, OnFailure, Sink, Tail};

/// One host's side of a kept session.
#[derive(Default)]
pub struct Link {
    /// Cancelling it leaves the session to its keeper.
    pub hang_up: CancellationToken,
    /// The `seq` of the first event that the sinks have not had.
    cursor: Arc<AtomicU64>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` once the connection has ended.
    orders: Option<mpsc::UnboundedSender<Order>>,
    /// Each turn that has not ended, oldest first, with its branch.
    running: VecDeque<(usize, oneshot::Sender<TurnResult>)>,
    /// The last turn that an earlier host asked for.
    inherited: Option<oneshot::Receiver<TurnResult>>,
    forks: usize,
    /// Why this is no longer the host, though the session may go on.
    parting: Option<&'static str>,
}

impl Link {
    /// Attaches, and delivers events from the cursor on. `cancel` stops the session itself.
    pub(super) async fn connect(
        host: &Host,
        run: RunDir,
        cursor: u64,
        cancel: CancellationToken,
    ) -> Result<(Line, Arc<Self>), Error> {
        let link = Arc::new(Self { cursor: Arc::new(cursor.into()), ..Self::default() });
        let (inbox, capabilities) = link.greet(&run).await?.unzip();
        let mut sinks = host.sinks.clone();
        let delivered = link.cursor.clone();
        let count = move |event: &Event| {
            delivered.store(event.seq + 1, Ordering::SeqCst);
            Ok(())
        };
        sinks.push(Sink(Arc::new(count), OnFailure::FailRun));
        let tail =
            (!host.sinks.is_empty()).then(|| Tail::start(&run, cursor, sinks, cancel.clone()));
        let (own, hooks, directory) = (link.clone(), host.hooks.clone(), run.clone());
        let report = tokio::spawn(async move {
            if let Some(inbox) = inbox {
                own.listen(inbox, &hooks, &cancel).await;
            }
            if let Some(tail) = tail {
                tail.finish().await?;
            }
            match own.parting() {
                Some(why) => Err(Error::Session(why.into())),
                None => report_of(directory).await,
            }
        });
        let (conductor, capabilities) = (Box::new(link.clone()), capabilities.unwrap_or_default());
        Ok((Line { run, capabilities, conductor, report }, link))
    }

    /// `None` if the keeper has gone.
    async fn greet(&self, run: &RunDir) -> Result<Option<(Inbox, Vec<Capability>)>, Error> {
        let (mut inbox, orders) = match process::call(run) {
            Ok(stream) => split(stream),
            Err(cause) if run.is_being_written() => {
                return Err(Error::Session(format!("cannot reach the keeper: {cause}")));
            }
            Err(_) => return Ok(None),
        };
        let _ = orders.send(Order::Attach { version: VERSION.into() });
        let (capabilities, forks, running, last) = match inbox.next().await {
            Some(Notice::Welcome { capabilities, forks, running, last }) => {
                (capabilities, forks, running, last)
            }
            Some(Notice::Refused(why)) => return Err(Error::Invalid(why)),
            _ => return Ok(None),
        };
        let mut state = self.state.lock();
        (state.orders, state.forks) = (Some(orders), forks);
        for branch in running {
            let (sender, result) = oneshot::channel();
            state.running.push_back((branch, sender));
            state.inherited = Some(result);
        }
        if let Some(last) = last {
            let (sender, result) = oneshot::channel();
            let _ = sender.send(last);
            state.inherited = Some(result);
        }
        Ok(Some((inbox, capabilities)))
    }

    /// Returns once the keeper has gone, or this is no longer its host.
    async fn listen(self: &Arc<Self>, mut inbox: Inbox, hooks: &Hooks, cancel: &CancellationToken) {
        let (mut answering, mut has_cancelled) = (HashMap::new(), false);
        let parting = loop {
            let notice = tokio::select! {
                biased;
                () = cancel.cancelled(), if !has_cancelled => {
                    has_cancelled = true;
                    self.send(Order::Cancel);
                    continue;
                }
                () = self.hang_up.cancelled() => break Some("this host has detached from the session"),
                notice = inbox.next() => notice,
            };
            match notice {
                Some(Notice::TurnEnded(result)) => {
                    let mut state = self.state.lock();
                    state.forks = state.forks.max(result.as_ref().map_or(0, |said| said.branch));
                    if let Some((_, waiting)) = state.running.pop_front() {
                        let _ = waiting.send(result);
                    }
                }
                Some(Notice::Waiting(number, matter)) => {
                    answering.retain(|_, task: &mut AbortOnDropHandle<()>| !task.is_finished());
                    answering.extend(self.answer(number, matter, hooks).map(|task| (number, task)));
                }
                Some(Notice::Withdrawn(number)) => drop(answering.remove(&number)),
                Some(Notice::Displaced) => break Some("another host has attached to the session"),
                _ => break None,
            }
        };
        let mut state = self.state.lock();
        (state.orders, state.parting) = (None, parting);
        state.running.clear();
    }

    /// Asks the host's callback. Without one, the matter waits for another host.
    fn answer(
        self: &Arc<Self>,
        number: u64,
        matter: Matter,
        hooks: &Hooks,
    ) -> Option<AbortOnDropHandle<()>> {
        let answer = match matter {
            Matter::Approval(call) => {
                hooks.approve.as_ref()?(call).map(|it| Answer::Approval(it == Some(true))).boxed()
            }
            Matter::Question(asked) => hooks.answer.as_ref()?(asked).map(Answer::Question).boxed(),
        };
        let link = self.clone();
        Some(AbortOnDropHandle::new(tokio::spawn(
            answer.map(move |it| link.send(Order::Answer(number, it))),
        )))
    }

    fn send(&self, order: Order) {
        if let Some(orders) = &self.state.lock().orders {
            let _ = orders.send(order);
        }
    }

    pub fn cursor(&self) -> u64 {
        self.cursor.load(Ordering::SeqCst)
    }

    pub fn forks(&self) -> usize {
        self.state.lock().forks
    }

    pub fn parting(&self) -> Option<&'static str> {
        self.state.lock().parting
    }

    pub fn take_inherited(&self) -> Option<oneshot::Receiver<TurnResult>> {
        self.state.lock().inherited.take()
    }
}

impl Conductor for Arc<Link> {
    fn ask(&self, order: TurnOrder) -> Result<oneshot::Receiver<TurnResult>, Error> {
        order.turn()?;
        let ((sender, result), mut state, branch) =
            (oneshot::channel(), self.state.lock(), order.branch);
        if state.orders.as_ref().is_some_and(|orders| orders.send(Order::Turn(order)).is_ok()) {
            state.running.push_back((branch, sender));
        }
        Ok(result)
    }

    fn control(&self, branch: usize, control: Control) -> bool {
        self.send(Order::Control(branch, control));
        self.state.lock().running.iter().any(|(own, _)| *own == branch)
    }

    fn close(&self) {
        self.send(Order::Close);
    }
}

/// The report of a session whose keeper has gone.
async fn report_of(run: RunDir) -> Result<Report, Error> {
    let ending = match run.post().ending() {
        Some(Ending { failure: Some(cause), .. }) => return Err(Error::Evidence(cause)),
        ending => ending.unwrap_or_default(),
    };
    blocking(move || Report::of(Finished::left_by_keeper(run, &ending)?, ending.warnings)).await
}
