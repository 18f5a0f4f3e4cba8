//! Folds a log into one record a trial.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io;
use std::path::Path;

use serde_json::Value;

use super::run::{Run, Spent, StoredTrial};
use super::trials::{Spool, Trials};
use super::verify::Scan;
use super::warnings;
use crate::error::Error;
use crate::format::blob::Blobs;
use crate::format::event::Event;
use crate::format::kinds::{Kind, Payload};
use crate::format::payload::{RunStarted, SpecFile, TrialFinished, TrialStarted};
use crate::format::vocabulary::Status;

/// A fold with a spool puts the finished trials away each time that this many more have finished.
const MOST_HELD: usize = 2048;

/// Builds a [`Run`] event by event, for a reader that does other work in the same pass.
pub struct Fold {
    blobs: Blobs,
    opening: Option<RunStarted>,
    controls: BTreeSet<(String, String)>,
    spent: Spent,
    warnings: Vec<String>,
    started: (String, i64),
    trials: Vec<StoredTrial>,
    /// In `trials`, by id.
    places: HashMap<String, usize>,
    spool: Option<Spool>,
    /// How many trials have finished since the last were put away.
    newly_finished: usize,
}

impl Fold {
    /// A fold of the run that has these blobs.
    pub fn new(blobs: Blobs) -> Self {
        Self {
            blobs,
            opening: None,
            controls: BTreeSet::new(),
            spent: Spent::default(),
            warnings: Vec::new(),
            started: Default::default(),
            trials: Vec::new(),
            places: HashMap::new(),
            spool: None,
            newly_finished: 0,
        }
    }

    /// Keeps the trials of a large run in this empty file, and not in memory.
    pub fn spooling_to(self, file: File) -> Self {
        Self { spool: Some(Spool::new(file)), ..self }
    }

    /// The run's id, once its first event has been added.
    pub fn run_id(&self) -> &str {
        self.opening.as_ref().map_or("", |opening| &opening.run)
    }

    /// How many trials the run planned, once its first event has been added.
    pub fn planned(&self) -> u64 {
        self.opening.as_ref().map_or(0, |opening| opening.trials)
    }

    /// The latest attempt so far of the trial that the last event was of.
    pub fn trial(&self, id: &str) -> Option<&StoredTrial> {
        self.places.get(id).map(|place| &self.trials[*place])
    }

    /// Takes the next event. One that cannot be read is an error, and never a default.
    pub fn add(&mut self, event: &Event<'_>) -> Result<(), Error> {
        let kind = event.known_kind();
        let Some(id) = event.trial() else {
            if event.seq == 0
                && let Some(Payload::RunStarted(mut opening)) = event.payload(&self.blobs)?
            {
                self.controls = opening.specs.iter().flat_map(controls_in).collect();
                opening.specs.iter_mut().for_each(|spec| spec.resolved = Value::Null);
                let most = if self.spool.is_some() { MOST_HELD as u64 } else { 1_000_000 };
                self.trials.reserve_exact(opening.trials.min(most) as usize);
                self.opening = Some(opening);
                self.started = (event.ts.to_owned(), event.unix_micros().unwrap_or_default());
            } else if kind == Some(Kind::RunResumed)
                && let Some(Payload::RunResumed(resumed)) = event.payload(&self.blobs)?
                && let Some(first) = self.opening.as_mut().and_then(|it| it.provenance.as_mut())
            {
                **first =
                    std::mem::take(&mut **first).joined(&resumed.provenance.unwrap_or_default());
            } else if kind == Some(Kind::Warning)
                && let Some(Payload::Warning(warning)) = event.payload(&self.blobs)?
            {
                warnings::add(&mut self.warnings, &warning);
            }
            return Ok(());
        };
        self.have_at_hand(id, kind).map_err(unspooled)?;
        let matters = match kind {
            Some(Kind::TrialStarted | Kind::TrialFinished | Kind::Warning) => true,
            Some(Kind::PolicyViolated) => true,
            // Nearly every check is required, and then need not be parsed.
            Some(Kind::CheckFinished) => !event.data.contains(r#""required":true"#),
            _ => false,
        };
        if !matters {
            return Ok(());
        }
        match (
            event.payload(&self.blobs)?,
            self.places.get(id).map(|place| &mut self.trials[*place]),
        ) {
            (Some(Payload::TrialStarted(start)), earlier) => {
                let mut end = unfinished(&start);
                if let Some(earlier) = &earlier {
                    end.earlier_usage.extend(earlier.usages());
                }
                let record = StoredTrial {
                    id: id.into(),
                    start,
                    requested_runtime: None,
                    end,
                    started_micros: event.unix_micros(),
                    finished_micros: None,
                    violated: false,
                    warnings: Vec::new(),
                };
                match earlier {
                    Some(earlier) => *earlier = record,
                    None => {
                        self.places.insert(id.to_owned(), self.trials.len());
                        self.trials.push(record);
                    }
                }
            }
            (Some(Payload::TrialFinished(mut end)), Some(record)) => {
                self.spent.add(&end);
                self.newly_finished += 1;
                end.earlier_usage.append(&mut record.end.earlier_usage);
                record.requested_runtime = end
                    .runtime
                    .clone()
                    .map(|ran| std::mem::replace(&mut record.start.runtime, ran));
                (record.end, record.finished_micros) = (end, event.unix_micros())
            }
            (Some(Payload::PolicyViolated(_)), Some(record)) => record.violated = true,
            (Some(Payload::Warning(warning)), Some(record)) => {
                warnings::add(&mut record.warnings, &warning)
            }
            (Some(Payload::CheckFinished(check)), Some(record)) => {
                warnings::add_check(&mut record.warnings, &check)
            }
            _ => {}
        }
        Ok(())
    }

    /// Puts finished trials away as another begins, and fetches this one if it had been.
    fn have_at_hand(&mut self, id: &str, kind: Option<Kind>) -> io::Result<()> {
        let Some(spool) = &mut self.spool else { return Ok(()) };
        if kind == Some(Kind::TrialStarted) && self.newly_finished >= MOST_HELD {
            spool.put(self.trials.extract_if(.., |trial| trial.finished_micros.is_some()))?;
            self.places = self.trials.iter().map(|trial| trial.id.clone()).zip(0..).collect();
            self.newly_finished = 0;
        }
        if !spool.is_empty()
            && !self.places.contains_key(id)
            && let Some(trial) = spool.take(id)?
        {
            self.places.insert(id.to_owned(), self.trials.len());
            self.trials.push(trial);
        }
        Ok(())
    }

    /// The run, once its whole log has been added and has verified.
    pub fn finish(self, scan: Scan) -> Result<Run, Error> {
        let Some(opening) = self.opening else {
            return Err(Error::damaged(Path::new(&scan.run), "the log has no run.started"));
        };
        let trials = match self.spool.filter(|spool| !spool.is_empty()) {
            Some(mut spool) => {
                spool.put(self.trials).map(|()| spool.finish()).map_err(unspooled)?
            }
            None => Trials::in_memory(self.trials),
        };
        let (started, started_micros) = self.started;
        let RunStarted {
            command,
            runner_version,
            trials: planned,
            options,
            left_out,
            specs,
            provenance,
            ..
        } = opening;
        Ok(Run {
            id: scan.run.clone(),
            command,
            runner_version,
            manifest: *options,
            left_out,
            controls: self.controls,
            specs,
            provenance: provenance.map(|it| *it),
            started,
            started_micros,
            planned,
            trials,
            totals: scan.totals,
            spent: self.spent,
            warnings: self.warnings,
            scan,
        })
    }
}

fn controls_in(spec: &SpecFile) -> impl Iterator<Item = (String, String)> {
    let cases = spec.resolved["cases"].as_array().into_iter().flatten();
    cases.filter_map(|case| {
        Some((spec.resolved["name"].as_str()?.to_owned(), case["control"].as_str()?.to_owned()))
    })
}

fn unfinished(start: &TrialStarted) -> TrialFinished {
    let reason = Some("the run ended before this trial did".into());
    TrialFinished { reason, ..TrialFinished::blank(start, Status::Cancelled) }
}

fn unspooled(error: io::Error) -> Error {
    Error::io(Path::new("the temporary file of trials"))(error)
}
