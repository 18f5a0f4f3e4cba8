//! Packs the history that several revisions have in common once, so that it is stored once.
//!
//! The history of a revision is cut at each earlier one that the run starts from. Every later
//! revision then has the same packs up to there, and none has an object from after its own commit.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use proofmark_sandbox::{Machine, Scratch, copy_tree};
use proofmark_spec::suite::Revision;

use super::command::Git;
use super::repository::Repository;
use super::revision::resolve;
use super::stage::Stage;

/// About how many cuts one history gets. Each pack holds whole what the next one only changes.
const MOST_CUTS: usize = 16;

/// The shared packs of one run.
pub(crate) struct Packs {
    machine: Arc<Machine>,
    /// By repository, the revisions that have not been looked up.
    expected: Mutex<HashMap<String, BTreeSet<String>>>,
    cuts: Mutex<HashSet<String>>,
    /// By the commit that a pack goes up to, and the one that it starts after.
    made: Mutex<HashMap<(String, Option<String>), Scratch>>,
}

impl Packs {
    pub fn new(machine: Arc<Machine>) -> Self {
        let (expected, cuts, made) = Default::default();
        Self { machine, expected, cuts, made }
    }

    /// Notes a revision that some trial will start from.
    pub fn expect(&self, Revision { git, rev }: &Revision) {
        self.expected.lock().entry(git.clone()).or_default().insert(rev.clone());
    }

    /// Looks up the revisions that are expected of `source`, now that it is at hand.
    pub(super) fn place_cuts(&self, git: &Git, source: &str, repository: &Repository) {
        let mut expected = self.expected.lock();
        let Some(revisions) = expected.remove(source).filter(|all| all.len() > 1) else { return };
        let chosen = revisions.iter().step_by(revisions.len().div_ceil(MOST_CUTS));
        // One that cannot be found is reported by the trial that needs it.
        let commits = Vec::from_iter(chosen.filter_map(|rev| resolve(git, repository, rev).ok()?));
        self.cuts.lock().extend(commits);
    }

    /// Copies into `directory` the shared packs of the stage's commit. Returns the last commit in them.
    pub(super) fn supply(&self, stage: &Stage<'_>, directory: &Path) -> io::Result<Option<String>> {
        let cuts = self.cuts.lock().clone();
        // A shallow history has less than the same commits have elsewhere.
        if cuts.is_empty() || stage.is_shallow() {
            return Ok(None);
        }
        let line = stage.call().args(["rev-list", "--first-parent", &stage.commit]).text()?;
        let (mut made, mut last) = (self.made.lock(), None);
        for cut in line.lines().rev().filter(|commit| cuts.contains(*commit)) {
            let key = (cut.to_owned(), last.replace(cut.to_owned()));
            if !made.contains_key(&key) {
                let scratch = self.machine.scratch();
                scratch.make().map_err(io::Error::other)?;
                stage.pack([cut], key.1.as_deref(), &scratch.workspace())?;
                made.insert(key.clone(), scratch);
            }
            copy_tree(&made[&key].workspace(), directory)?;
        }
        Ok(last)
    }
}
