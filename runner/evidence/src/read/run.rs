//! A run as its log tells it, with one record a trial.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::fold::Fold;
use super::trials::Trials;
use super::verify::{Scan, scan};
use super::warnings;
use crate::Shard;
use crate::error::Error;
use crate::format::gate_terms::Origin;
use crate::format::kinds::{Kind, Payload};
use crate::format::manifest::{Citation, RunManifest};
use crate::format::payload::{SpecFile, TrialFinished, TrialStarted};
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
    pub trials: Trials,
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
    pub fn revisions(&self) -> BTreeMap<String, String> {
        let mut found = BTreeMap::new();
        for trial in self.trials.having(|outline| outline.has_sources) {
            let sources = trial.start.source.as_deref().into_iter().chain(&trial.start.skills);
            found.extend(sources.map(|source| (source.name.clone(), source.version.clone())));
        }
        found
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
    pub(super) fn add(&mut self, end: &TrialFinished) {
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
#[derive(Debug, Clone, Serialize, Deserialize)]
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
