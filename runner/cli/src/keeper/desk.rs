//! What a session's keeper holds for its host: the turns under way, and what waits for an answer.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use proofmark_gateway::WaitClock;
use proofmark_runtimes::Capability;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::messages::{Answer, Matter, Notice};
use crate::api::conductor::TurnResult;

/// Clones share their state.
#[derive(Clone, Default)]
pub(super) struct Desk(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The host that is attached, with the number of its call.
    host: Option<(u64, mpsc::UnboundedSender<Notice>)>,
    /// The branch of each turn that has not ended, oldest first.
    running: VecDeque<usize>,
    last: Option<TurnResult>,
    forks: usize,
    waiting: BTreeMap<u64, (Matter, oneshot::Sender<Answer>)>,
    matters: u64,
    /// When a host last left, or a turn last ended.
    last_busy: Option<Instant>,
}

impl State {
    fn tell(&self, notice: Notice) {
        if let Some((_, host)) = &self.host {
            let _ = host.send(notice);
        }
    }
}

/// Takes a matter off the desk, however its wait ends.
struct Withdrawal<'a>(&'a Desk, u64);

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        if state.waiting.remove(&self.1).is_some() {
            state.tell(Notice::Withdrawn(self.1));
        }
    }
}

impl Desk {
    /// Makes a caller the host, in place of any other, and tells it all that is open.
    pub fn seat(
        &self,
        caller: u64,
        host: mpsc::UnboundedSender<Notice>,
        capabilities: Vec<Capability>,
    ) {
        let mut state = self.0.lock();
        state.tell(Notice::Displaced);
        state.host = Some((caller, host));
        let running = Vec::from(state.running.clone());
        let last = state.last.clone().filter(|_| running.is_empty());
        state.tell(Notice::Welcome { capabilities, forks: state.forks, running, last });
        for (number, (matter, _)) in &state.waiting {
            state.tell(Notice::Waiting(*number, matter.clone()));
        }
    }

    pub fn is_host(&self, caller: u64) -> bool {
        self.0.lock().host.as_ref().is_some_and(|(own, _)| *own == caller)
    }

    pub fn unseat(&self, caller: u64) {
        let mut state = self.0.lock();
        if state.host.take_if(|(own, _)| *own == caller).is_some() {
            state.last_busy = Some(Instant::now());
        }
    }

    pub fn begin_turn(&self, branch: usize) {
        self.0.lock().running.push_back(branch);
    }

    pub fn end_turn(&self, result: TurnResult) {
        let mut state = self.0.lock();
        state.running.pop_front();
        state.forks = state.forks.max(result.as_ref().map_or(0, |said| said.branch));
        state.tell(Notice::TurnEnded(result.clone()));
        (state.last, state.last_busy) = (Some(result), Some(Instant::now()));
    }

    /// Puts a matter to every host that attaches, until one answers. The agent's clock stands meanwhile.
    pub async fn ask(self, matter: Matter, deadline: Duration, clock: WaitClock) -> Option<Answer> {
        let (sender, answer) = oneshot::channel();
        let number = {
            let mut state = self.0.lock();
            state.matters += 1;
            let number = state.matters;
            state.tell(Notice::Waiting(number, matter.clone()));
            state.waiting.insert(number, (matter, sender));
            number
        };
        let _until_done = (Withdrawal(&self, number), clock.start());
        tokio::time::timeout(deadline, answer).await.ok()?.ok()
    }

    /// An answer that comes too late is dropped.
    pub fn answer(&self, number: u64, answer: Answer) {
        if let Some((_, waiting)) = self.0.lock().waiting.remove(&number) {
            let _ = waiting.send(answer);
        }
    }

    /// Resolves once there has been no host and no turn for this long.
    pub async fn idle_for(&self, limit: Duration) {
        /// The host that starts a keeper has yet to call it.
        const FIRST_CALL: Duration = Duration::from_secs(30);
        let began = Instant::now();
        loop {
            tokio::time::sleep(limit.clamp(Duration::from_millis(50), Duration::from_secs(1)))
                .await;
            let state = self.0.lock();
            let is_overdue = match state.last_busy {
                Some(since) => since.elapsed() >= limit,
                None => began.elapsed() >= FIRST_CALL,
            };
            if state.host.is_none() && state.running.is_empty() && is_overdue {
                return;
            }
        }
    }
}
