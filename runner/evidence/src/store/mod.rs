//! Runs as directories.
//!
//! A [`Store`](crate::Store) makes, lists and finds runs. A [`RunDir`](crate::RunDir) names one
//! run's files, and is [`Held`](crate::Held) by its one writer. A finished run has a
//! [`Seal`](crate::Seal), which a [`Signer`](crate::Signer) may sign.
//!
//! `ids` keeps runs in the order of making. `locks` lets readers keep a run from `removal`.
//! `private` keeps them from other users, and from git. `names` chooses among the newest, and an
//! [`Index`](crate::Index) keeps what is slow to read again.

pub mod durable;
mod ids;
pub mod index;
pub mod locks;
pub mod names;
pub mod post;
pub mod private;
pub mod removal;
pub mod runs;
pub mod seal;
pub mod signature;
