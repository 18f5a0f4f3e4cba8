//! Time limits that do not count the time for which the runner itself was stopped.

use std::time::Duration;

use tokio::time::{Instant, sleep};

/// How often a waiting stopwatch looks at the clock.
const TICK: Duration = Duration::from_millis(250);
/// A longer gap between two looks means that the runner was suspended, as by SIGSTOP.
const LONGEST_GAP: Duration = Duration::from_millis(1250);

/// Counts the time that passes while [`Self::reach`] waits.
pub struct Stopwatch {
    counted: Duration,
    last_look: Instant,
}

impl Stopwatch {
    /// Starts from nothing.
    pub fn start() -> Self {
        Self { counted: Duration::ZERO, last_look: Instant::now() }
    }

    /// The time so far.
    pub fn read(&mut self) -> Duration {
        let gap = std::mem::replace(&mut self.last_look, Instant::now()).elapsed();
        self.counted += if gap > LONGEST_GAP { TICK } else { gap };
        self.counted
    }

    /// Resolves once the time has reached a limit, which may move meanwhile.
    pub async fn reach(&mut self, limit: impl Fn() -> Duration) {
        loop {
            match limit().saturating_sub(self.read()) {
                Duration::ZERO => return,
                left => sleep(left.min(TICK)).await,
            }
        }
    }
}

/// The work's result, or `None` if it takes longer than `limit`.
pub async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    let mut watch = Stopwatch::start();
    tokio::select! {
        biased;
        () = watch.reach(|| limit) => None,
        done = work => Some(done),
    }
}
