//! A run's trials, which wait in a temporary file where they are many.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::ops::{Deref, DerefMut};
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use super::run::StoredTrial;
use crate::format::fingerprint::PartDigest;
use crate::format::vocabulary::Status;

/// The last attempt of each trial, in the order of the plan.
///
/// [`Self::each`] and [`Self::having`] hold one at a time. Any use of it as a list loads them all,
/// which the reports of a run must not do.
#[derive(Debug)]
pub struct Trials {
    loaded: OnceLock<Vec<StoredTrial>>,
    spooled: Option<(File, Vec<Slot>)>,
}

/// What is known of a trial without reading it.
#[derive(Debug, Clone, Copy)]
pub struct Outline {
    pub status: Status,
    pub has_reason: bool,
    pub has_warnings: bool,
    pub has_variant: bool,
    /// A workspace or a skill was copied for it.
    pub has_sources: bool,
    /// An earlier run paid for it.
    pub is_recorded: bool,
}

#[derive(Debug, Clone, Copy)]
struct Slot {
    /// In the plan.
    index: u64,
    offset: u64,
    bytes: usize,
    outline: Outline,
}

/// The trials that a fold has put away, in no order.
pub(super) struct Spool {
    file: File,
    length: u64,
    /// By the digest of a trial's id.
    slots: HashMap<PartDigest, Slot>,
}

impl Outline {
    fn of(StoredTrial { start, end, warnings, .. }: &StoredTrial) -> Self {
        Self {
            status: end.status,
            has_reason: end.reason.is_some(),
            has_warnings: !warnings.is_empty(),
            has_variant: start.variant.is_some(),
            has_sources: start.source.is_some() || !start.skills.is_empty(),
            is_recorded: end.recorded.is_some(),
        }
    }
}

impl Slot {
    fn read(&self, file: &File) -> io::Result<StoredTrial> {
        let mut json = vec![0; self.bytes];
        file.read_exact_at(&mut json, self.offset)?;
        Ok(serde_json::from_slice(&json)?)
    }
}

impl Spool {
    pub fn new(file: File) -> Self {
        Self { file, length: 0, slots: HashMap::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn put(&mut self, trials: impl IntoIterator<Item = StoredTrial>) -> io::Result<()> {
        let mut block = Vec::new();
        for trial in trials {
            let start = block.len();
            serde_json::to_writer(&mut block, &trial)?;
            let (offset, bytes) = (self.length + start as u64, block.len() - start);
            let slot =
                Slot { index: trial.start.index, offset, bytes, outline: Outline::of(&trial) };
            self.slots.insert(PartDigest::of(trial.id.as_bytes()), slot);
        }
        self.file.write_all_at(&block, self.length)?;
        self.length += block.len() as u64;
        Ok(())
    }

    pub fn take(&mut self, id: &str) -> io::Result<Option<StoredTrial>> {
        let slot = self.slots.remove(&PartDigest::of(id.as_bytes()));
        slot.map(|slot| slot.read(&self.file)).transpose()
    }

    pub fn finish(self) -> Trials {
        let mut slots = Vec::from_iter(self.slots.into_values());
        slots.sort_unstable_by_key(|slot| (slot.index, slot.offset));
        Trials { loaded: OnceLock::new(), spooled: Some((self.file, slots)) }
    }
}

impl Trials {
    pub(super) fn in_memory(mut trials: Vec<StoredTrial>) -> Self {
        trials.sort_by_cached_key(|trial| trial.start.index);
        Self { loaded: trials.into(), spooled: None }
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.spooled.as_ref().map_or_else(|| self.deref().len(), |(_, slots)| slots.len())
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Each trial.
    pub fn each(&self) -> impl Iterator<Item = Cow<'_, StoredTrial>> {
        self.having(|_| true)
    }

    /// Each trial whose outline is `wanted`. The others are not read.
    pub fn having(
        &self,
        wanted: impl Fn(Outline) -> bool,
    ) -> impl Iterator<Item = Cow<'_, StoredTrial>> {
        let places = self.outlines().enumerate().filter(move |(_, outline)| wanted(*outline));
        places.map(|(place, _)| match &self.spooled {
            Some((file, slots)) => Cow::Owned(
                slots[place].read(file).expect("a nameless file keeps what it was given"),
            ),
            None => Cow::Borrowed(&self[place]),
        })
    }

    /// The outline of each.
    pub fn outlines(&self) -> impl Iterator<Item = Outline> {
        (0..self.len()).map(|place| match &self.spooled {
            Some((_, slots)) => slots[place].outline,
            None => Outline::of(&self[place]),
        })
    }
}

impl Deref for Trials {
    type Target = Vec<StoredTrial>;

    fn deref(&self) -> &Self::Target {
        self.loaded.get_or_init(|| self.each().map(Cow::into_owned).collect())
    }
}

impl DerefMut for Trials {
    fn deref_mut(&mut self) -> &mut Self::Target {
        let _ = Trials::deref(self);
        self.spooled = None;
        self.loaded.get_mut().expect("they were just loaded")
    }
}

impl<'a> IntoIterator for &'a Trials {
    type Item = &'a StoredTrial;
    type IntoIter = std::slice::Iter<'a, StoredTrial>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}
