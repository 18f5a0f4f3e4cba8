//! What is stored. `docs/evidence.md` specifies it for people.
//!
//! A line of the log is an [`Event`](crate::Event). Its [`Kind`](crate::Kind) says which
//! [`Payload`](crate::Payload) its `data` is, and [`payload`] has the fields of each. A large value
//! is replaced by a [`BlobRef`](crate::BlobRef). The first event holds the
//! [`RunManifest`](crate::RunManifest), with the run's [`Selection`](crate::Selection) and
//! [`GateTerms`](crate::GateTerms). Each trial begins with the
//! [`Fingerprint`](crate::Fingerprint) of its inputs.

pub mod blob;
pub mod chain;
pub mod event;
pub mod fingerprint;
pub mod gate_terms;
pub mod kinds;
pub mod labels;
pub mod manifest;
pub mod payload;
pub mod provenance;
pub mod selection;
pub mod vocabulary;

/// The version of the evidence format that this release writes, and the newest that it reads.
pub const FORMAT: u32 = 1;
