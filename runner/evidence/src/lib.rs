//! The evidence store: one append-only, hash-chained log a run, with its blobs and seal.
//!
//! This crate knows no vendor and no spec. `docs/evidence.md` specifies the format.

mod blob;
mod deltas;
mod disk;
mod draft;
mod error;
mod event;
mod log;
pub mod payload;
mod read;
mod redact;
mod seal;
mod store;
mod trial_log;
mod verify;
mod vocabulary;
mod writer;

pub use blob::{BlobRef, Blobs, Digest, sha256_hex};
pub use error::Error;
pub use event::{Kind, Payload, Source};
pub use log::Log;
pub use read::Event;
pub use redact::Redactor;
pub use seal::Seal;
pub use store::{RunDir, Store};
pub use trial_log::TrialLog;
pub use verify::{Scan, scan};
pub use vocabulary::{Status, ToolKind, Totals, Usage};

/// The version of the evidence format that this release writes, and the newest that it reads.
pub const FORMAT: u32 = 1;

/// A fresh random token of `N` bytes, as hex.
pub fn random_hex<const N: usize>() -> String {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system supplies random bytes");
    hex::encode(bytes)
}
