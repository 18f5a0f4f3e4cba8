//! A cache of what readers have worked out from sealed runs. Deleting it loses nothing.

use std::collections::HashSet;
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::private;
use super::runs::Store;
use crate::format::blob::sha256_hex;

/// In `runs/`, which is private and which git ignores.
const FOLDER: &str = ".index";

/// One entry for each run of a store, or of an address.
pub struct Index {
    runs: PathBuf,
    folder: PathBuf,
}

impl Store {
    /// The index of its own runs, or of those at an address.
    pub fn index(&self, address: Option<&str>) -> Index {
        let name = address.map_or("store".into(), |address| sha256_hex(address.as_bytes()));
        Index { runs: self.runs.clone(), folder: self.runs.join(FOLDER).join(name) }
    }
}

impl Index {
    /// A run's entry, if it was made when the run was in this `state`.
    pub fn get<T: DeserializeOwned>(&self, run: &str, state: &str) -> Option<T> {
        let kept = std::fs::read_to_string(self.folder.join(run)).ok()?;
        serde_json::from_str(kept.strip_prefix(state)?.strip_prefix('\n')?).ok()
    }

    /// Keeps a run's entry. A store that cannot be written costs only time, and so does an entry
    /// that is cut short, since that does not parse.
    pub fn put(&self, run: &str, state: &str, entry: &impl Serialize) {
        if private::prepare_store(&self.runs).is_ok()
            && std::fs::create_dir_all(&self.folder).is_ok()
            && let Ok(json) = serde_json::to_string(entry)
        {
            let _ = private::write(&self.folder.join(run), format!("{state}\n{json}").as_bytes());
        }
    }

    /// Removes the entries of all other runs.
    pub fn retain(&self, runs: &HashSet<&str>) {
        for entry in std::fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if !runs.contains(&*entry.file_name().to_string_lossy()) {
                let _ = std::fs::remove_file(entry.path());
            }
        }
    }
}
