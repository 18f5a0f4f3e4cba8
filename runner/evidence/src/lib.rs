//! The evidence store: one append-only, hash-chained log a run, with its blobs and seal.
//!
//! This crate knows no vendor and no spec. `docs/evidence.md` specifies the format.
//!
//! | Module | Holds | Start at |
//! |---|---|---|
//! | `format` | What is stored | [`Event`], [`Payload`], [`RunManifest`] |
//! | `store` | Runs as directories | [`Store`], [`RunDir`], [`Seal`] |
//! | `read` | Verifying readers | [`scan`], [`Run`], [`History`] |
//! | `write` | The writer, and redaction | [`Log`], [`TrialLog`], [`Redactor`] |
//!
//! Each module uses only those above it.
//!
//! # On disk
//!
//! ```text
//! STORE/runs/ID/
//!     events.jsonl    one event a line, each with the SHA-256 of the line before
//!     blobs/SHA256    large values and files' contents, each stored once
//!     seal.json       the count of events, the last line's SHA-256 and the totals; written last
//!     seal.sig        an Ed25519 signature of seal.json, if the run was signed
//!     seal.pub        the public key of that signature, as its signer states it
//!     torn-N-HASH     the half line that a kill left, set aside when the run was resumed
//! ```

mod error;
mod format;
mod read;
mod store;
mod write;

pub use error::Error;
pub use format::blob::{BlobRef, Blobs, Digest, sha256_hex};
pub use format::event::Event;
pub use format::fingerprint::{Execution, Fingerprint, Grading, Likeness, Part, PartDigest};
pub use format::gate_terms::{
    Baseline, CaseResults, DEFAULT_LEVEL, Effort, GateSettings, GateTerms, MeanCost, Origin,
    Pooled, Setup,
};
pub use format::kinds::{Kind, Payload};
pub use format::labels::{Label, Labels, MAX_LABELS};
pub use format::manifest::{ApprovalAnswer, Citation, OnMiss, RunManifest};
pub use format::provenance::{CiJob, Program, Provenance};
pub use format::selection::{Selection, Shard};
pub use format::vocabulary::{Source, Status, ToolKind, Totals, Usage};
pub use format::{FORMAT, payload};
pub use read::fold::Fold;
pub use read::history::{History, TrialEvent, each_history, listed_files};
pub use read::run::{Run, Spent, StoredTrial, last_answer};
#[cfg(fuzzing)]
pub use read::skim::assert_skimmed_as_parsed;
pub use read::trials::{Outline, Trials};
pub use read::verify::{Scan, follow, scan};
pub use store::index::Index;
pub use store::names::Recent;
pub use store::post::{KeptPost, Post};
pub use store::runs::{Held, RunDir, Store};
pub use store::seal::Seal;
pub use store::signature::{PublicKey, Signer};
pub use write::copy::Copier;
pub use write::log::Log;
pub use write::redact::Redactor;
pub use write::trial_log::TrialLog;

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
