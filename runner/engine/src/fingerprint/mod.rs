//! Takes the [`Fingerprint`](proofmark_evidence::Fingerprint) of a trial: a digest of each part of what can change it.
//!
//! `execution` and `grading` say what belongs to each part, and write it on a `Sheet`, which makes
//! the digest. `beside` finds what a script reads beside itself, `files` hashes files and trees, and
//! `program` identifies an installed runtime. [`Fingerprints`] remembers what trials share.
//! `graders` and `runtimes` list a whole plan's for its first event, which a resume and a merge compare.
//!
//! Two rules hold throughout. No digest depends on where the checkout is, and every secret is
//! redacted before it is hashed, so that a digest cannot be used to test guesses at one.

mod beside;
mod execution;
mod files;
mod graders;
mod grading;
mod program;
mod runtimes;
mod sheet;
mod trial;

pub(crate) use graders::Graders;
pub(crate) use trial::Fingerprints;
