//! The supervisor. Every program is the child of a helper process, which outlives it, stops its
//! descendants, and reports how it ended.
//!
//! ```text
//! runner ── Process ──▶ helper ──▶ program
//!    ▲                    │    └─▶ wrapper ──▶ helper ──▶ program     (inside a sandbox)
//!    └──── status socket ─┴──────────────────────┘
//! ```
//!
//! The helper is a process of its own because adopting orphans is process-wide state, and the engine
//! may live in someone else's program.

mod channel;
mod handle;
mod helper;
mod lines;
mod output;
mod process;
mod reaper;

pub use channel::{Ending, Exit, HELPER_ARGUMENT};
pub(crate) use channel::{Passed, RESIDENT_ARGUMENT, Terms};
pub use helper::helper_main;
pub use lines::{Line, Lines};
pub use output::Finished;
pub(crate) use output::run_to_end;
pub(crate) use process::{Confinement, Inside, Spawn};
pub use process::{Pipes, Process};
#[cfg(target_os = "linux")]
pub(crate) use reaper::child_count;
