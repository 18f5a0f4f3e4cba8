//! Folds a log into one record a trial.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use serde_json::Value;

use super::verify::{Scan, scan};
use super::warnings;
use crate::Shard;
use crate::error::Error;
use crate::format::blob::Blobs;
use crate::format::event::Event;
use crate::format::gate_terms::Origin;
use crate::format::kinds::{Kind, Payload};
use crate::format::manifest::{Citation, RunManifest};
use crate::format::payload::{RunStarted, SpecFile, TrialFinished, TrialStarted};
use crate::format::provenance::Provenance;
use crate::format::vocabulary::{Status, Totals, Usage};
use crate::store::runs::RunDir;

/// A run that has been read and verified, with the last attempt of each trial.
#[derive(Debug)]
pub struct Run {
    pub id: String,
    pub command: String,
    pub runner_version: String,
    /// What it was asked to do.
    pub manifest: RunManifest,
    /// By suite, the cases that exist and that the selection has no trial of.
    pub left_out: BTreeMap<String, Vec<String>>,
    /// The suite and id of each case that its specs name as a probe's control.
    pub controls: BTreeSet<(String, String)>,
    /// With their digests only.
    pub specs: Vec<SpecFile>,
    /// Absent where the release that made it took none.
    pub provenance: Option<Provenance>,
    /// RFC 3339.
    pub started: String,
    pub started_micros: i64,
    /// How many trials the run planned; more than `trials` holds if it was killed.
    pub planned: u64,
    /// In the order of the plan.
    pub trials: Vec<StoredTrial>,
    pub totals: Totals,
    pub spent: Spent,
    /// The warnings that are about no one trial, each once.
    pub warnings: Vec<String>,
    pub scan: Scan,
}

impl Run {
    /// Reads a run, verifying it on the way.
    pub fn read(directory: &RunDir) -> Result<Self, Error> {
        let mut fold = Fold::new(directory.blobs());
        let scanned = scan(directory, |event| fold.add(event))?;
        fold.finish(scanned)
    }

    /// Whether `probe` made it.
    pub fn is_probe(&self) -> bool {
        self.command == "probe"
    }

    /// Whether it measured agents on a suite, as a probe or a bisection does not.
    pub fn is_of_suites(&self) -> bool {
        ["run", "merge", "regrade"].contains(&&*self.command)
    }

    /// Whether it finished.
    pub fn is_sealed(&self) -> bool {
        self.scan.seal.is_some()
    }

    /// A path as it was from where the run was started, and so on any machine.
    pub fn relative(&self, path: &str) -> String {
        match Path::new(path).strip_prefix(&self.manifest.directory) {
            Ok(inside) => inside.display().to_string(),
            Err(_) => path.into(),
        }
    }

    /// The earlier run whose sample of the model a trial repeats, if it is no fresh one.
    pub fn sampled_in<'a>(&'a self, trial: &'a StoredTrial) -> Option<&'a str> {
        let repeats_all = self.command == "regrade" || self.manifest.only_replays();
        let cited = self.manifest.cites.as_ref().filter(|_| repeats_all);
        trial.start.sampled_in().or(cited.map(|cited| &*cited.run))
    }

    /// Whether `latest` may mean it, where a run of this shard wants earlier results. Another shard
    /// and a rerun of some trials are only a part.
    pub fn is_whole_for(&self, shard: Option<Shard>) -> bool {
        let own = &self.manifest.selection;
        self.is_of_suites() && own.only.is_none() && own.shard.is_none_or(|own| Some(own) == shard)
    }

    /// The commit of each revision that a workspace or a skill was taken from, or else a digest of
    /// the directory, by its name.
    pub fn revisions(&self) -> BTreeMap<&str, &str> {
        let starts = self.trials.iter().map(|trial| &trial.start);
        let sources =
            starts.flat_map(|start| start.source.as_deref().into_iter().chain(&start.skills));
        sources.map(|source| (&*source.name, &*source.version)).collect()
    }

    /// How another run refers to this one.
    pub fn citation(&self) -> Citation {
        Citation { run: self.id.clone(), head: self.scan.head }
    }

    /// Which run this is and what went into it, as a summary and a baseline state that.
    pub fn origin(&self) -> Origin {
        let specs = self.specs.iter().map(|spec| (self.relative(&spec.path), spec.sha256.clone()));
        let regrade_of = match &self.manifest.cites {
            Some(cited) if self.command == "regrade" => Some(cited.run.clone()),
            _ => None,
        };
        Origin {
            run: self.id.clone(),
            sealed: self.is_sealed(),
            head: Some(self.scan.head),
            runner_version: Some(self.runner_version.clone()),
            sandbox: self.manifest.selection.sandbox.clone(),
            replayed: self.manifest.only_replays(),
            regrade_of,
            specs: specs.collect(),
        }
    }

    /// What a reader must know about a run that did not finish.
    pub fn caveat(&self) -> Option<String> {
        let finished = self.totals.trials() - self.totals.cancelled;
        (!self.is_sealed()).then(|| {
            format!("This run is unfinished and has no seal: {finished} of {} trials ended, and only its chain was checked.", self.planned)
        })
    }
}

/// What is known to have been spent, by every attempt that ended and by its judges.
#[derive(Debug, Default)]
pub struct Spent {
    pub requests: u64,
    pub usage: Usage,
}

impl Spent {
    fn add(&mut self, end: &TrialFinished) {
        let others = end.judge_usage.iter().chain(end.user_usage.as_deref());
        self.requests += end.model_requests + others.clone().count() as u64;
        for part in others.chain([&end.usage]) {
            let add = |sum: &mut Option<u64>, count: Option<u64>| {
                *sum = Some(sum.unwrap_or(0).saturating_add(count.unwrap_or(0)));
            };
            add(&mut self.usage.input_tokens, part.input_tokens);
            add(&mut self.usage.output_tokens, part.output_tokens);
            *self.usage.cost_usd.get_or_insert(0.0) += part.cost_usd.unwrap_or(0.0);
        }
    }
}

/// A trial's last attempt.
#[derive(Debug)]
pub struct StoredTrial {
    pub id: String,
    /// With the runtime that really ran.
    pub start: TrialStarted,
    /// Where another ran in its place.
    pub requested_runtime: Option<String>,
    pub end: TrialFinished,
    pub started_micros: Option<i64>,
    pub finished_micros: Option<i64>,
    /// The attempt has a `policy.violated`.
    pub violated: bool,
    /// Each as `code: message`, once. A check that did not pass and was not required is one too.
    pub warnings: Vec<String>,
}

impl StoredTrial {
    /// The model that ran; `None` if no request to one was seen.
    pub fn model(&self) -> Option<&str> {
        Some(self.end.model.as_str()).filter(|model| !model.is_empty())
    }

    /// What each attempt used that may have used something. One that was refused, or that never
    /// started, did not. One that was killed may have.
    pub fn usages(&self) -> impl Iterator<Item = Usage> {
        let never_began = self.end.status == Status::Error && self.end.agent_ms.is_none();
        let never_ran = (never_began
            || matches!(self.end.status, Status::Unsupported | Status::Cancelled))
            && self.end.model_requests == 0
            && !self.end.usage.is_known()
            && self.finished_micros.is_some();
        self.end.earlier_usage.iter().copied().chain((!never_ran).then_some(self.end.usage))
    }

    /// For one of a trial's [warnings](Self::warnings), the check that it says did not pass.
    pub fn check_warned_of(warning: &str) -> Option<&str> {
        warnings::check_of(warning)
    }
}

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
        }
    }

    /// The run's id, once its first event has been added.
    pub fn run_id(&self) -> &str {
        self.opening.as_ref().map_or("", |opening| &opening.run)
    }

    /// How many trials the run planned, once its first event has been added.
    pub fn planned(&self) -> u64 {
        self.opening.as_ref().map_or(0, |opening| opening.trials)
    }

    /// A trial's latest attempt so far.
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
                self.trials.reserve_exact(opening.trials.min(1_000_000) as usize);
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

    /// The run, once its whole log has been added and has verified.
    pub fn finish(self, scan: Scan) -> Result<Run, Error> {
        let Some(opening) = self.opening else {
            return Err(Error::damaged(Path::new(&scan.run), "the log has no run.started"));
        };
        let mut trials = self.trials;
        trials.sort_by_cached_key(|trial| trial.start.index);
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

/// The whole answer of a trial's last turn.
pub fn last_answer(run: &RunDir, trial: &str) -> Result<String, Error> {
    let mut answer = String::new();
    scan(run, |event| {
        if event.known_kind() == Some(Kind::TurnFinished)
            && event.trial() == Some(trial)
            && let Some(Payload::TurnFinished(turn)) = event.payload(&run.blobs())?
        {
            answer = turn.output;
        }
        Ok::<_, Error>(())
    })?;
    Ok(answer)
}
