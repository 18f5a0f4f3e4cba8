//! Workspaces whose trials have ended, from which later trials take what was left untouched.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use proofmark_evidence::BlobRef;
use proofmark_sandbox::{Scratch, Stamps, Subtrees};
use tokio_util::task::TaskTracker;

use super::start::Start;

/// A workspace with fewer entries is as quick to copy and to read as to stamp.
const FEWEST_ENTRIES: usize = 200;

/// The spare workspaces of one run.
pub(crate) struct Spares {
    /// The oldest first.
    idle: Mutex<VecDeque<Spare>>,
    most: usize,
    tidying: TaskTracker,
}

/// What a workspace was when it had just been filled.
#[derive(Clone)]
pub(crate) struct Stamped {
    /// Where its snapshot lies, and the manifest of that.
    base: (PathBuf, BlobRef),
    pub stamps: Arc<Stamps>,
}

struct Spare {
    scratch: Arc<Scratch>,
    stamped: Stamped,
}

impl Spares {
    /// It keeps no more of them than trials run at once.
    pub fn new(jobs: usize, tidying: TaskTracker) -> Self {
        Self { idle: Mutex::default(), most: jobs, tidying }
    }

    /// Fills an empty workspace with the snapshot of `start`: from a spare if there is one, and for
    /// the rest by `copy`. `own` are the files that differ from copy to copy. It blocks.
    pub fn fill<'a>(
        &self,
        scratch: &Scratch,
        (start, own): (&Start, impl Iterator<Item = &'a Path>),
        copy: impl FnOnce(&Subtrees) -> io::Result<()>,
    ) -> io::Result<Option<Stamped>> {
        let Some(source) = start.source.as_ref().filter(|it| it.tree.len() >= FEWEST_ENTRIES)
        else {
            return copy(&Subtrees::whole()).map(|()| None);
        };
        let base = (source.root.clone(), source.manifest);
        let spare = {
            let mut idle = self.idle.lock();
            idle.iter().rposition(|spare| spare.stamped.base == base).and_then(|at| idle.remove(at))
        };
        let stamps = match spare {
            Some(Spare { scratch: old, stamped }) => {
                let refilled = Arc::unwrap_or_clone(stamped.stamps).refill((&old, scratch), copy);
                self.discard(old);
                refilled?
            }
            None => copy(&Subtrees::whole()).map(|()| Stamps::take(scratch, own))?,
        };
        Ok(stamps.map(|stamps| Stamped { base, stamps: Arc::new(stamps) }))
    }

    /// Takes over the directories of a trial in which nothing runs any more.
    pub fn keep(&self, scratch: Arc<Scratch>, stamped: Stamped) {
        let mut idle = self.idle.lock();
        idle.push_back(Spare { scratch, stamped });
        if idle.len() > self.most {
            idle.pop_front().into_iter().for_each(|oldest| self.discard(oldest.scratch));
        }
    }

    /// Begins the removal of all.
    pub fn clear(&self) {
        self.idle.lock().drain(..).for_each(|spare| self.discard(spare.scratch));
    }

    fn discard(&self, scratch: Arc<Scratch>) {
        self.tidying.spawn_blocking(move || scratch.remove());
    }
}
