//! The time for which a provider or a host keeps a trial waiting, which is not the agent's.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// A stopwatch that runs while at least one request waits, so waits that overlap count once.
#[derive(Clone, Default)]
pub struct WaitClock(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    ended: Duration,
    waiting: usize,
    since: Option<Instant>,
}

/// One wait, which ends when this is dropped.
pub struct Wait(WaitClock);

impl WaitClock {
    /// Begins a wait.
    pub fn start(&self) -> Wait {
        let mut state = self.0.lock();
        state.waiting += 1;
        state.since.get_or_insert_with(Instant::now);
        Wait(self.clone())
    }

    /// The time so far, with that of a wait which is still under way.
    pub fn read(&self) -> Duration {
        let state = self.0.lock();
        state.ended + state.since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        state.waiting -= 1;
        if state.waiting == 0
            && let Some(since) = state.since.take()
        {
            state.ended += since.elapsed();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_read_while_it_lasts_and_overlapping_waits_count_once() {
        const PAUSE: Duration = Duration::from_millis(20);
        let (clock, began) = (WaitClock::default(), Instant::now());
        let (first, second) = (clock.start(), clock.start());
        std::thread::sleep(PAUSE);
        assert!(clock.read() >= PAUSE);
        drop(first);
        std::thread::sleep(PAUSE);
        drop(second);
        let total = clock.read();
        assert!(2 * PAUSE <= total && total <= began.elapsed());
        std::thread::sleep(PAUSE);
        assert_eq!(clock.read(), total);
    }
}
