//! The process that supervises each agent, tool and check.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

use proofmark_runtimes::process::HELPER_ARGUMENT;
use proofmark_spec::HostEnv;

static IS_OWN_HELPER: AtomicBool = AtomicBool::new(false);

/// Lets your program be its own helper. Call it first in `main`, before any thread is started, and
/// return the code if there is one.
///
/// Every process of a trial is started through a helper, which leaves none of its descendants
/// behind. Without this call or [`Host::helper`](crate::Host::helper), it is the `proofmark` on PATH.
pub fn helper_main() -> Option<ExitCode> {
    IS_OWN_HELPER.store(true, Ordering::Relaxed);
    let mut words = std::env::args_os().skip(1);
    let is_asked = words.next().is_some_and(|first| first == HELPER_ARGUMENT);
    is_asked.then(|| proofmark_runtimes::process::helper_main(words.collect()).into())
}

/// This program if it offered itself, or else the `proofmark` on PATH.
pub fn default_helper(env: &HostEnv) -> PathBuf {
    let own =
        IS_OWN_HELPER.load(Ordering::Relaxed).then(std::env::current_exe).and_then(Result::ok);
    own.or_else(|| env.find_program("proofmark")).unwrap_or_else(|| "proofmark".into())
}
