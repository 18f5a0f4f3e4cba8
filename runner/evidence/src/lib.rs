//! The evidence store: one append-only, hash-chained log a run, with its blobs and seal.
//!
//! This crate knows no vendor and no spec. `docs/evidence.md` specifies the format.

mod blob;
mod copy;
#[cfg(test)]
mod crash_tests;
mod deltas;
mod disk;
mod draft;
mod error;
mod event;
mod gate_terms;
mod history;
mod kept;
mod lines;
mod log;
mod manifest;
pub mod payload;
mod read;
mod redact;
mod run;
mod seal;
mod selection;
mod signature;
mod skim;
mod store;
mod trial_log;
mod verify;
mod vocabulary;
mod writer;

pub use blob::{BlobRef, Blobs, Digest, sha256_hex};
pub use copy::Copier;
pub use error::Error;
pub use event::{Kind, Payload, Source};
pub use gate_terms::{Baseline, CaseResults, GateSettings, GateTerms, Origin, Setup};
pub use history::{History, TrialEvent, each_history, listed_files};
pub use log::Log;
pub use manifest::{ApprovalAnswer, Citation, RunManifest};
pub use read::Event;
pub use redact::Redactor;
pub use run::{Fold, Run, Spent, StoredTrial, last_answer};
pub use seal::Seal;
pub use selection::{Selection, Shard};
pub use signature::{PublicKey, Signer};
#[cfg(fuzzing)]
pub use skim::assert_skimmed_as_parsed;
pub use store::{Held, RunDir, Store};
pub use trial_log::TrialLog;
pub use verify::{Scan, follow, scan};
pub use vocabulary::{Status, ToolKind, Totals, Usage};

/// The version of the evidence format that this release writes, and the newest that it reads.
pub const FORMAT: u32 = 1;

/// A fresh random token of `N` bytes, as hex.
pub fn random_hex<const N: usize>() -> String {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system supplies random bytes");
    hex::encode(bytes)
}

/// A time as the log writes it.
pub fn rfc3339(unix_micros: i64) -> String {
    let time = chrono::DateTime::from_timestamp_micros(unix_micros).unwrap_or_default();
    time.to_rfc3339_opts(chrono::SecondsFormat::Micros, true)
}
