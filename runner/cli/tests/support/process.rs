//! Watching processes.

use std::time::{Duration, Instant};

/// Long enough that only a hang reaches it, however loaded the machine is.
const PATIENCE: Duration = Duration::from_secs(90);

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn is_alive(pid: i32) -> bool {
    signal(pid, 0)
}

pub(super) fn signal(pid: i32, signal: i32) -> bool {
    assert!(pid > 1, "{pid} is not one process of ours");
    // SAFETY: `kill` takes no pointers.
    unsafe { libc::kill(pid, signal) == 0 }
}
