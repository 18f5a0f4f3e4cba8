//! Large values, stored once under their SHA-256.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use memchr::memmem;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::error::Error;

/// A SHA-256, which is stored and shown as hex.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Default)]
pub struct Digest([u8; 32]);

impl Digest {
    /// The digest of these bytes.
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// The digest and length of a file, in constant memory.
    pub fn of_file(path: &Path) -> io::Result<(Self, u64)> {
        let mut file = fs::File::open(path)?;
        let (mut hasher, mut length) = (Sha256::new(), 0);
        let mut buffer = [0; 32 * 1024];
        loop {
            let read = file.read(&mut buffer)?;
            if read == 0 {
                return Ok((Self(hasher.finalize().into()), length));
            }
            hasher.update(&buffer[..read]);
            length += read as u64;
        }
    }

    /// The digest's own 32 bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn hex(&self) -> [u8; 64] {
        let mut text = [0; 64];
        hex_into(&self.0, &mut text);
        text
    }
}

/// Has no table and no branch, so that it is vectorized: every line of a log needs it.
#[inline]
pub(super) fn hex_into<'a>(bytes: &[u8], text: &'a mut [u8]) -> &'a str {
    let digit = |nibble: u8| nibble + if nibble < 10 { b'0' } else { b'a' - 10 };
    for (pair, byte) in text.as_chunks_mut().0.iter_mut().zip(bytes) {
        *pair = [digit(byte >> 4), digit(byte & 15)];
    }
    str::from_utf8(text).expect("hex is ASCII")
}

/// Reads `N` bytes from their hex, without a copy of the text.
pub(super) struct HexOf<const N: usize>;

impl<const N: usize> serde::de::Visitor<'_> for HexOf<N> {
    type Value = [u8; N];

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bits in hex", 8 * N)
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<Self::Value, E> {
        let mut bytes = [0; N];
        let decoded = hex::decode_to_slice(text, &mut bytes);
        decoded.map(|()| bytes).map_err(|_| E::custom(format!("not {} bits in hex", 8 * N)))
    }
}

impl std::fmt::Display for Digest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(hex_into(&self.0, &mut [0; 64]))
    }
}

impl Serialize for Digest {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(hex_into(&self.0, &mut [0; 64]))
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(HexOf).map(Self)
    }
}

/// The SHA-256 of these bytes, as hex.
pub fn sha256_hex(bytes: &[u8]) -> String {
    Digest::of(bytes).to_string()
}

/// Stands in a line for a value that is in `blobs/`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BlobRef {
    pub blob: Digest,
    pub bytes: u64,
}

impl BlobRef {
    /// The reference that these bytes would have as a blob.
    pub fn of(bytes: &[u8]) -> Self {
        Self { blob: Digest::of(bytes), bytes: bytes.len() as u64 }
    }

    /// Every reference in stored JSON. The writer lets nothing else in a line take this shape.
    pub(crate) fn find_all(json: &[u8]) -> impl Iterator<Item = Result<Self, String>> {
        memmem::find_iter(json, br#"{"blob":"#).map(|start| {
            Self::deserialize(&mut serde_json::Deserializer::from_slice(&json[start..]))
                .map_err(|error| format!("bad blob reference: {error}"))
        })
    }
}

/// Fields whose blob holds their text. Any other field's blob holds JSON.
pub(crate) const TEXT_FIELDS: [&str; 5] = ["text", "output", "prompt", "body", "provider_body"];

/// An agent's own `{"blob": …}` must not pass for a reference, so it goes to a blob itself.
pub(crate) fn looks_like_reference(json: &[u8]) -> bool {
    static KEY: LazyLock<memmem::Finder<'static>> =
        LazyLock::new(|| memmem::Finder::new(b"\"blob\""));
    KEY.find(json).is_some()
}

/// A run's `blobs/` directory.
#[derive(Debug, Clone)]
pub struct Blobs(pub(crate) PathBuf);

impl Blobs {
    /// Where the blob of this digest is, or would be.
    pub fn path(&self, digest: Digest) -> PathBuf {
        self.0.join(digest.to_string())
    }

    /// Reads a blob, and checks it against its reference.
    pub fn read(&self, reference: BlobRef) -> Result<Vec<u8>, Error> {
        let path = self.path(reference.blob);
        let bytes = fs_err::read(&path)?;
        matches(&path, reference, BlobRef::of(&bytes)).map(|()| bytes)
    }

    /// The files' contents that a workspace manifest names.
    pub fn listed_in(&self, manifest: BlobRef) -> Result<Vec<BlobRef>, Error> {
        let listing = self.read(manifest)?;
        BlobRef::find_all(&listing)
            .collect::<Result<_, _>>()
            .map_err(|problem| Error::damaged(&self.path(manifest.blob), problem))
    }

    /// Of those that can be listed.
    pub(crate) fn names(&self) -> Vec<Digest> {
        let entries = self.0.read_dir().into_iter().flatten().flatten();
        let digest = |entry: std::fs::DirEntry| {
            let mut bytes = [0; 32];
            let decoded = hex::decode_to_slice(entry.file_name().as_encoded_bytes(), &mut bytes);
            decoded.is_ok().then_some(Digest(bytes))
        };
        entries.filter_map(digest).collect()
    }

    pub(crate) fn check(&self, reference: BlobRef) -> Result<(), Error> {
        let path = self.path(reference.blob);
        let (blob, bytes) = Digest::of_file(&path).map_err(Error::io(&path))?;
        matches(&path, reference, BlobRef { blob, bytes })
    }
}

fn matches(path: &Path, expected: BlobRef, found: BlobRef) -> Result<(), Error> {
    if expected == found {
        return Ok(());
    }
    Err(Error::damaged(path, "the blob does not match its name and size"))
}
