//! Runs a plan: schedules its trials, gives each a workspace, and has it graded.
//!
//! [`run()`] takes a plan and its [`RunOptions`], tells of its [`Progress`], and leaves a log.
//! [`regrade()`] and [`merge()`] make a run from stored ones. The engine renders nothing, and since
//! it lives inside other people's programs, it sets no process-wide state.
//!
//! Each module uses only those above it:
//!
//! | Module | Holds |
//! |---|---|
//! | `workspace`, `fingerprint` | A trial's files, and the digests of its inputs |
//! | `setup` | Each distinct start's `setup`, run once, and its copies |
//! | `shared` | What a run's trials share: bindings, models, recordings, sandboxes, secrets |
//! | `tickets` | The attempts that are yet to be made |
//! | `options`, `opening`, `pinning`, `provenance` | What a run is given, and what its first event says |
//! | `groundwork` | Binds a plan to this machine, and makes a run's state |
//! | `trial` | One attempt |
//! | `schedule` | Admits attempts, and decides on retries and fallbacks |
//! | `regrade`, `reuse` | Bring an earlier run's trials into a new one |
//! | `run`, `merge`, `shell`, `doctor`, `probes` | What a caller asks for |

mod containers;
pub mod doctor;
mod fingerprint;
mod groundwork;
mod merge;
mod opening;
mod options;
mod pinning;
mod probes;
mod provenance;
mod regrade;
mod reuse;
mod run;
mod schedule;
mod setup;
mod shared;
mod shell;
mod tickets;
mod trial;
mod workspace;

pub use merge::merge;
pub use options::{Outcome, Progress, RunKind, RunOptions};
pub use probes::ProbeFiles;
pub use regrade::regrade;
pub use reuse::{Forecast, forecast};
pub use run::run;
pub use shared::feed::{Ask, Feed, Said};
pub use shared::replay::Recordings;
pub use shell::enter;
pub use tickets::resume::Interrupted;
pub use tickets::rounds::{NextRound, Round};
pub use workspace::StoredWorkspace;
#[cfg(fuzzing)]
pub use workspace::fuzz_script;

/// Gives the text to each reader of URLs.
#[cfg(fuzzing)]
pub fn fuzz_text(text: &str) {
    shared::fuzz_credentials(text);
    workspace::fuzz_submodule(text);
    assert_eq!(workspace::without_user(&format!("https://{text}@a.test")), "https://a.test");
}

/// Reads the bytes as one of git's objects.
#[cfg(fuzzing)]
pub fn fuzz_bytes(bytes: &[u8]) {
    workspace::fuzz_object(bytes);
}

/// Reads the bytes as git's output and its configuration. The repository at `source`, and the
/// environment of `python`, have them in their files.
#[cfg(fuzzing)]
pub fn fuzz_source(bytes: &[u8], source: &std::path::Path, python: &std::path::Path) {
    workspace::fuzz_git(bytes, source);
    workspace::fuzz_configuration(bytes);
    setup::editable::fuzz_install(python, source);
}
