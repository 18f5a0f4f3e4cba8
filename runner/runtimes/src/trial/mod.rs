//! What a trial shares with its adapter.
//!
//! The engine makes a [`Context`] for each agent of a trial, and reads it again for the verdict.
//! In it, the [`Recorder`] logs what the runtime says, and [`Permissions`] rules on what it asks.
//! The [`Briefing`] is only read while a session starts.

mod briefing;
mod context;
mod login_watch;
mod permissions;
mod recorder;
mod unseen;

pub use briefing::Briefing;
pub use context::Context;
pub use permissions::Permissions;
pub use recorder::Recorder;
pub(crate) use recorder::left_behind_notice;
pub(crate) use unseen::mounts_advice;
