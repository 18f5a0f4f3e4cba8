//! Writes a run's log.
//!
//! Producers append through a [`Log`](crate::Log), or a trial's view of it, a
//! [`TrialLog`](crate::TrialLog). On the producer's thread, `draft` has the
//! [`Redactor`](crate::Redactor) remove secrets, and sends large values to blobs. One `writer`
//! thread then numbers, chains and syncs the lines. A [`Copier`](crate::Copier) carries another
//! run's events over as they are.

pub mod copy;
#[cfg(test)]
mod crash_tests;
mod deltas;
mod disk;
mod draft;
mod event_buffer;
pub mod log;
mod neighbours;
pub mod redact;
pub mod trial_log;
mod writer;
