//! Reads a run from first line to last, checking it on the way. Every reader goes through here.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;
use serde::Deserialize;

use super::lines::{self, Line, Parsed};
use crate::error::Error;
use crate::format::FORMAT;
use crate::format::blob::{BlobRef, Digest};
use crate::format::chain::Tip;
use crate::format::event::Event;
use crate::format::kinds::Kind;
use crate::format::vocabulary::{Status, Totals};
use crate::store::runs::RunDir;
use crate::store::seal::Seal;

/// What a whole read of a run established.
#[derive(Debug, Clone)]
pub struct Scan {
    /// The id in the first event; the directory's name for an empty log.
    pub run: String,
    pub events: u64,
    pub head: Digest,
    /// Recomputed from the events.
    pub totals: Totals,
    /// Checked against all of the above; `None` for a run that did not finish.
    pub seal: Option<Seal>,
    /// The bytes after the last whole line of an unsealed run.
    pub torn_bytes: u64,
    /// The blobs of a sealed run that no line or manifest names. They are not checked.
    pub unnamed_blobs: Vec<Digest>,
}

/// Hands each event to `visit`. What it gathered is sound only if this returns `Ok`.
pub fn scan<E: From<Error>>(
    run: &RunDir,
    visit: impl FnMut(&Event<'_>) -> Result<(), E>,
) -> Result<Scan, E> {
    let run = &run.clone().in_use();
    // The seal is read first: a run that finishes during the read then counts as unsealed.
    let seal = Seal::read(run)?;
    let (chain, torn_bytes) = read_lines(run, visit, || false)?;
    Ok(chain.close(seal, torn_bytes)?)
}

/// As [`scan`], but it waits for more lines for as long as the run `is_live`.
pub fn follow<E: From<Error>>(
    run: &RunDir,
    is_live: impl Fn() -> bool,
    visit: impl FnMut(&Event<'_>) -> Result<(), E>,
) -> Result<Scan, E> {
    let run = &run.clone().in_use();
    let mut was_live = true;
    // One more read follows the writer's going, for the lines that it wrote last.
    let wait = || {
        let is_live = is_live();
        std::thread::sleep(std::time::Duration::from_millis(if is_live { 10 } else { 0 }));
        std::mem::replace(&mut was_live, is_live)
    };
    let (chain, torn_bytes) = read_lines(run, visit, wait)?;
    Ok(chain.close(Seal::read(run)?, torn_bytes)?)
}

/// Reads until the file ends and `wait_for_more` says no. Also returns the length of a torn tail.
fn read_lines<E: From<Error>>(
    run: &RunDir,
    mut visit: impl FnMut(&Event<'_>) -> Result<(), E>,
    wait_for_more: impl FnMut() -> bool,
) -> Result<(Chain<'_>, u64), E> {
    let mut chain = Chain::new(run);
    let torn_bytes =
        lines::read(&run.events_path(), |parsed| visit(chain.link(parsed)?), wait_for_more)?;
    Ok((chain, torn_bytes))
}

struct Chain<'a> {
    run: &'a RunDir,
    id: String,
    tip: Tip,
    /// Each blob, and the first line that names it.
    blobs: HashMap<BlobRef, u64>,
    manifests: HashMap<BlobRef, u64>,
    /// The status of each trial's last attempt, by the digest of its id.
    statuses: HashMap<Digest, Status>,
    /// Set while the last line is `run.finished`.
    stated_totals: Option<Totals>,
}

impl<'a> Chain<'a> {
    fn new(run: &'a RunDir) -> Self {
        Self {
            run,
            id: run.id().to_owned(),
            tip: Tip::default(),
            blobs: HashMap::new(),
            manifests: HashMap::new(),
            statuses: HashMap::new(),
            stated_totals: None,
        }
    }

    fn bad_line(&self, problem: impl ToString) -> Error {
        self.at_line(self.tip.events + 1, problem)
    }

    fn at_line(&self, line: u64, problem: impl ToString) -> Error {
        Error::BadLine { path: self.run.events_path(), line, problem: problem.to_string() }
    }

    fn link<'p, 'l>(&mut self, parsed: &'p Parsed<'l>) -> Result<&'p Event<'l>, Error> {
        let Line { event, digest, blobs } =
            parsed.as_ref().map_err(|problem| self.bad_line(problem))?;
        let Tip { events, head } = self.tip;
        if events == 0 {
            self.open(event)?;
        }
        if event.seq != events {
            return Err(self.bad_line(format!("seq is {}, where {events} is due", event.seq)));
        }
        if event.prev.as_bytes() != head.hex() {
            let problem =
                format!("prev is not the SHA-256 of line {events}: one of the two was changed");
            return Err(self.bad_line(problem));
        }
        self.note(event, blobs).map_err(|problem| self.bad_line(problem))?;
        self.tip = Tip { events: events + 1, head: *digest };
        Ok(event)
    }

    fn open(&mut self, first: &Event<'_>) -> Result<(), Error> {
        #[derive(Deserialize)]
        struct Opening {
            format: u64,
            run: String,
        }
        if first.known_kind() != Some(Kind::RunStarted) {
            return Err(self.bad_line("the first event is not run.started"));
        }
        let Opening { format, run } = first.peek().map_err(|problem| self.bad_line(problem))?;
        if format > FORMAT.into() {
            return Err(Error::NewerFormat { path: self.run.events_path(), found: format });
        }
        self.id = run;
        Ok(())
    }

    fn note(&mut self, event: &Event<'_>, blobs: &[BlobRef]) -> Result<(), String> {
        #[derive(Deserialize)]
        struct Started {
            workspace: Vec<BlobRef>,
        }
        #[derive(Deserialize)]
        struct Finished {
            status: Status,
        }
        let number = event.seq + 1;
        for reference in blobs {
            self.blobs.entry(*reference).or_insert(number);
        }
        self.stated_totals = None;
        let trial = || event.trial().map(|id| Digest::of(id.as_bytes())).ok_or("no trial is named");
        match event.known_kind() {
            Some(Kind::TrialStarted) => {
                // An attempt that never finishes was cut short.
                self.statuses.insert(trial()?, Status::Cancelled);
                for manifest in event.peek::<Started>()?.workspace {
                    self.manifests.entry(manifest).or_insert(number);
                }
            }
            Some(Kind::TrialFinished) => {
                self.statuses.insert(trial()?, event.peek::<Finished>()?.status);
            }
            Some(Kind::RunFinished) => {
                self.stated_totals =
                    Some(event.peek::<crate::format::payload::RunFinished>()?.totals);
            }
            _ => {}
        }
        Ok(())
    }

    fn close(mut self, seal: Option<Seal>, torn_bytes: u64) -> Result<Scan, Error> {
        self.check_blobs()?;
        let Tip { events, head } = self.tip;
        let totals: Totals = self.statuses.values().copied().collect();
        if let Some(seal) = &seal {
            let mismatch = |what: String| Err(Error::damaged(&self.run.seal_path(), what));
            if torn_bytes > 0 {
                return Err(self.bad_line("the line is cut short, though the run is sealed"));
            } else if seal.events != events {
                let problem =
                    format!("the seal counts {} events, and the log has {events}", seal.events);
                return Err(self.at_line(seal.events.min(events) + 1, problem));
            } else if seal.head != head {
                return Err(self.at_line(events, "the last line's SHA-256 is not the seal's head"));
            } else if seal.run != self.id {
                return mismatch(format!("it seals run {}, not run {}", seal.run, self.id));
            } else if seal.totals != totals {
                return mismatch(format!("it says {}; the events add up to {totals}", seal.totals));
            } else if self.stated_totals != Some(totals) {
                return Err(
                    self.at_line(events, format!("this is not a run.finished with {totals}"))
                );
            }
        }
        let mut unnamed_blobs = if seal.is_some() { self.run.blobs().names() } else { Vec::new() };
        let named: HashSet<Digest> = self.blobs.keys().map(|reference| reference.blob).collect();
        unnamed_blobs.retain(|name| !named.contains(name));
        Ok(Scan { run: self.id, events, head, totals, seal, torn_bytes, unnamed_blobs })
    }

    fn check_blobs(&mut self) -> Result<(), Error> {
        let store = self.run.blobs();
        for (&manifest, &line) in &self.manifests {
            for reference in store.listed_in(manifest).map_err(|error| self.at_line(line, error))? {
                self.blobs.entry(reference).or_insert(line);
            }
        }
        let failures = self.blobs.par_iter().filter_map(|(&reference, &line)| {
            store.check(reference).err().map(|error| (line, error))
        });
        match failures.min_by_key(|(line, _)| *line) {
            Some((line, error)) => Err(self.at_line(line, error)),
            None => Ok(()),
        }
    }
}
