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

    /// Fails past a bound, since a token could then be stored.
    pub fn look(&self, redactor: &Redactor) -> Result<(), String> {
        let is_large =
            |file: &PathBuf| self.home.metadata(file).is_ok_and(|it| it.len() > MAX_FILE_BYTES);
        let texts = self.files.iter().filter_map(|file| self.home.read(file, MAX_FILE_BYTES).ok());
        let mut seen = self.seen.lock();
        for token in texts.flat_map(|text| tokens_in(&text)) {
            if seen.len() <= MAX_TOKENS
                && seen.insert(token.clone())
                && redactor.text(&token) != Redactor::MARK
            {
                redactor.learn_doubtful(&token);
            }
        }
        match seen.len() > MAX_TOKENS || self.files.iter().any(is_large) {
            true => Err(format!(
                "the login's files passed the limit of {MAX_TOKENS} tokens or {} KiB",
                MAX_FILE_BYTES >> 10
            )),
            false => Ok(()),
        }
    }
}
