//! The seal, whose presence says that a run is whole.

use std::io;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::durable;
use super::runs::RunDir;
use super::signature::Signer;
use crate::error::Error;
use crate::format::FORMAT;
use crate::format::blob::Digest;
use crate::format::vocabulary::Totals;

/// `seal.json`: where a finished run's chain ends, and its totals.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seal {
    pub format: u32,
    pub run: String,
    pub events: u64,
    /// The SHA-256 of the last line.
    pub head: Digest,
    pub totals: Totals,
}

impl Seal {
    pub(crate) fn publish(&self, run: &RunDir, signer: Option<&Signer>) -> Result<(), Error> {
        let mut json = serde_json::to_vec_pretty(self).expect("a seal serializes");
        json.push(b'\n');
        // The signature comes first, so that a sealed run is never caught without it. One left by
        // a run that was killed just here is of another seal.
        let _ = fs_err::remove_file(run.signature_path());
        let _ = fs_err::remove_file(run.key_path());
        signer.map_or(Ok(()), |signer| signer.sign(run, &json))?;
        durable::publish(&run.seal_path(), &json)
    }

    /// The run's seal, unchecked; `None` for a run that did not finish.
    pub fn read(run: &RunDir) -> Result<Option<Self>, Error> {
        let path = run.seal_path();
        let json = match fs_err::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read?,
        };
        let seal: Value = serde_json::from_slice(&json).map_err(|e| Error::damaged(&path, e))?;
        match seal["format"].as_u64() {
            Some(found) if found > FORMAT.into() => Err(Error::NewerFormat { path, found }),
            _ => serde_json::from_value(seal).map(Some).map_err(|e| Error::damaged(&path, e)),
        }
    }
}
