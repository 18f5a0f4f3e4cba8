//! Learns the tokens that a runtime writes to its login's files, before anything could store them.

use std::collections::HashSet;
use std::path::PathBuf;

use parking_lot::Mutex;
use proofmark_evidence::Redactor;
use proofmark_sandbox::RootedDir;

use crate::resolve::login::tokens_in;

/// The agent can write these files too, so what is taken from them is bounded.
const MAX_FILE_BYTES: u64 = 64 << 10;
const MAX_TOKENS: usize = 256;

/// The files of one agent's login.
pub(super) struct LoginWatch {
    home: RootedDir,
    files: Vec<PathBuf>,
    seen: Mutex<HashSet<String>>,
}

impl LoginWatch {
    pub fn new(home: PathBuf, files: Vec<PathBuf>) -> Self {
        Self { home: RootedDir::new(home), files, seen: Mutex::default() }
    }

    pub fn look(&self, redactor: &Redactor) {
        let texts = self.files.iter().filter_map(|file| self.home.read(file, MAX_FILE_BYTES).ok());
        let mut seen = self.seen.lock();
        for token in texts.flat_map(|text| tokens_in(&text)) {
            if seen.len() < MAX_TOKENS && seen.insert(token.clone()) {
                redactor.learn(&token);
            }
        }
    }
}
