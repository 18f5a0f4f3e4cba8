//! The process that supervises each agent, tool and check.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

use proofmark_runtimes::front_main;
use proofmark_sandbox::{FRONT_ARGUMENT, HELPER_ARGUMENT};
use proofmark_spec::HostEnv;

use crate::keeper;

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
    is_asked.then(|| match Vec::from_iter(words) {
        words if words.first().is_some_and(|first| first == FRONT_ARGUMENT) => {
            front_main(&words[1..]).into()
        }
        words if words == [keeper::ARGUMENT] => keeper::session_main(),
        words => proofmark_sandbox::helper_main(words).into(),
    })
}

/// The given helper, or else this program, or else the `proofmark` on PATH.
pub fn helper_program(env: &HostEnv, given: Option<PathBuf>) -> PathBuf {
    let own = || IS_OWN_HELPER.load(Ordering::Relaxed).then(std::env::current_exe)?.ok();
    given.or_else(own).or_else(|| env.find_program("proofmark")).unwrap_or("proofmark".into())
}
