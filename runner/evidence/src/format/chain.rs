//! The chain: each line holds the SHA-256 of the line before it.

use super::blob::Digest;

/// Where the chain stands.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Tip {
    pub events: u64,
    pub head: Digest,
}
