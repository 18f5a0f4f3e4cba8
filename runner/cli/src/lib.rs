//! Runs one harness spec on many agent runtimes, and keeps evidence that anyone can check.
//!
//! ```no_run
//! use proofmark::{Host, Job};
//!
//! # async fn example() -> Result<(), proofmark::Error> {
//! let report = Host::new(".proofmark").run(Job::suite("suite.yaml").runtime("codex")).await?;
//! assert!(report.passed());
//! # Ok(())
//! # }
//! ```
//!
//! A [`Host`] holds what your program supplies. It runs a [`Job`], or opens a [`Session`]. It needs a
//! Tokio runtime with timers and I/O, and a [helper](helper_main) for trials that start a process.
//! The library prints nothing, never exits and installs no signal handler.

#![warn(missing_docs)]

mod api;
mod args;
mod checkup;
mod collector;
mod command_line;
mod commands;
mod console;
mod exit;
mod github;
mod keeper;
mod launch;
mod printing;
mod progress;
mod stale_reports;
mod starter;
mod terminal;
mod wire_diff;

pub use api::access::{ModelUse, ProviderUse, Question, ServerUse, ToolCall};
pub use api::error::{BoxError, Error};
pub use api::events::Events;
pub use api::extensions::{Finding, Work};
pub use api::helper::helper_main;
pub use api::host::Host;
pub use api::job::{Job, Patience};
pub use api::report::{CostBasis, Gate, GateVerdict, Report, Status, Trial, Usage};
pub use api::runtime::{Frames, Normalized, Runtime, RuntimeSession, Setup};
pub use api::session::{Prompt, Reply, Session};
pub use api::sink::{Event, OnFailure};
/// For implementing [`Runtime`] and [`RuntimeSession`].
pub use async_trait::async_trait;
pub use command_line::command_line;
pub use tokio_util::sync::CancellationToken;
