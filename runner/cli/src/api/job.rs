//! What to run.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use proofmark_evidence::{ApprovalAnswer, Label, OnMiss, RunManifest, Shard};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::error::{Error, public};
use super::gate::GateRequest;
use super::request::{MAX_RETRIES, Request};

/// A suite or one prompt, with the choices that the command line has flags for. Unlike the command,
/// it takes no defaults from `proofmark.yaml` or `PROOFMARK_RUNTIME`.
///
/// An earlier run is named by its id, a unique prefix of that, `latest`, `latest~N`,
/// `label:KEY=VALUE`, its directory, or an `s3://` address.
#[must_use]
pub struct Job {
    pub(crate) request: Request,
    /// The name of the run to finish.
    pub(super) resume: Option<String>,
    /// For a session that a keeper is to host.
    pub(crate) patience: Option<Patience>,
}

/// How long a keeper waits for a host.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[must_use]
pub struct Patience {
    pub(crate) answer: Duration,
    pub(crate) idle: Duration,
}

impl Default for Patience {
    fn default() -> Self {
        Self { answer: Duration::from_secs(600), idle: Duration::from_secs(1800) }
    }
}

impl Patience {
    /// An approval is denied, and a question declined, after this long. Ten minutes by default.
    pub fn answer(self, limit: Duration) -> Self {
        Self { answer: limit, ..self }
    }

    /// The session is closed once it has had no host and no turn for this long. Half an hour by default.
    pub fn idle(self, limit: Duration) -> Self {
        Self { idle: limit, ..self }
    }
}

/// The prompt in the manifest of a session, whose real ones come later.
pub(crate) const SESSION_PROMPT: &str = "(session)";

impl Job {
    /// A suite's file.
    pub fn suite(path: impl Into<PathBuf>) -> Self {
        Self::blank().with(|manifest| manifest.suites.push(path.into()))
    }

    /// One prompt, on the preset `permissive` unless a [harness](Self::harness) is named.
    pub fn prompt(text: impl Into<String>) -> Self {
        Self::blank().with(|manifest| manifest.prompt = Some(text.into()))
    }

    /// For [`Host::session`](crate::Host::session), where the prompts come later.
    pub fn session() -> Self {
        Self::prompt(SESSION_PROMPT)
    }

    /// For a session: has a keeper process host it, so that it outlives your program.
    /// [`Host::attach`](crate::Host::attach) takes it up again.
    pub fn detachable(self, patience: Patience) -> Self {
        Self { patience: Some(patience), ..self }
    }

    /// Finishes a run that was cancelled or killed, with the options that it stored.
    ///
    /// If it named files by relative paths, this program must be in the directory where it began.
    pub fn resume(run: impl AsRef<OsStr>) -> Self {
        Self { resume: Some(name_of(run)), ..Self::blank() }
    }

    /// Adds a harness, as a file or a preset.
    pub fn harness(self, name: impl Into<String>) -> Self {
        self.with(|manifest| manifest.selection.harnesses.push(name.into()))
    }

    /// Adds a runtime.
    pub fn runtime(self, name: impl Into<String>) -> Self {
        self.with(|manifest| manifest.selection.runtimes.push(name.into()))
    }

    /// Adds a model, as `scripted` or `provider/name`.
    pub fn model(self, name: impl Into<String>) -> Self {
        self.with(|manifest| manifest.selection.models.push(name.into()))
    }

    /// `local` or `bubblewrap`.
    pub fn sandbox(self, name: impl Into<String>) -> Self {
        self.with(|manifest| manifest.selection.sandbox = Some(name.into()))
    }

    /// How many times each trial runs.
    pub fn repeats(self, count: u32) -> Self {
        self.with(|manifest| manifest.selection.repeats = Some(count.max(1)))
    }

    /// Adds a glob over the ids of cases and trials.
    pub fn filter(self, glob: impl Into<String>) -> Self {
        self.with(|manifest| manifest.selection.filters.push(glob.into()))
    }

    /// Adds a tag. Only cases with one of the tags run.
    pub fn tag(self, tag: impl Into<String>) -> Self {
        self.with(|manifest| manifest.selection.tags.push(tag.into()))
    }

    /// Runs only share `index` of `count`, counted from 1. `proofmark merge` joins the shares.
    pub fn shard(self, index: usize, count: usize) -> Self {
        self.with(|manifest| manifest.selection.shard = Some(Shard { index, count }))
    }

    /// Tries a trial this many more times while it ends as `error`; at most 100.
    pub fn retries(mut self, count: u32) -> Self {
        self.request.retries = Some(count);
        self.with(|manifest| manifest.selection.retries = count)
    }

    /// Runs only the trials that failed, timed out, broke or never started in that run.
    pub fn rerun_failed(mut self, run: impl AsRef<OsStr>) -> Self {
        self.request.rerun_failed = Some(name_of(run));
        self
    }

    /// Serves that run's model replies in place of the model's, so that no key is needed.
    pub fn replay(mut self, run: impl AsRef<OsStr>) -> Self {
        self.request.replay = Some(name_of(run));
        self
    }

    /// In a replay: runs a trial on its real model where the recording cannot answer it.
    pub fn live_on_miss(self) -> Self {
        self.with(|manifest| manifest.on_miss = Some(OnMiss::Live))
    }

    /// Carries over each judged trial of that run whose inputs have not changed.
    pub fn reuse(mut self, run: impl AsRef<OsStr>) -> Self {
        self.request.reuse = Some(name_of(run));
        self
    }

    /// Adds a label, by which the run can be named as `label:KEY=VALUE`.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.request.execution.labels.insert(key.into(), value.into());
        self
    }

    /// Fails if any setup costs more than the baseline's by more than this share, such as 0.2.
    pub fn max_cost_increase(mut self, share: f64) -> Self {
        self.request.gate.max_cost_increase = Some(share);
        self
    }

    /// Fails only for what is worse than in this run, `summary.json` or `s3://` address. Here
    /// `latest` passes over runs that are unsealed or did not pass their gate.
    pub fn baseline(mut self, run: impl AsRef<OsStr>) -> Self {
        self.request.gate.baseline = Some(name_of(run));
        self
    }

    /// Lets cases of the baseline be missing.
    pub fn allow_removed(mut self) -> Self {
        self.request.gate.allow_removed = true;
        self
    }

    /// The greatest chance that noise alone fails sampled cases against the baseline; 0.05 by default.
    pub fn level(mut self, chance: f64) -> Self {
        self.request.gate.level = Some(chance);
        self
    }

    /// The most trials a case that added rounds bring a sampled setup to, when it has dropped and
    /// the gate cannot yet tell that from noise. It is 3 by default, and 1 adds none.
    pub fn max_rounds(mut self, trials: u32) -> Self {
        self.request.gate.max_rounds = Some(trials);
        self
    }

    /// Fails where there are too few sampled cases or trials to compare with the baseline.
    pub fn fail_inconclusive(mut self) -> Self {
        self.request.gate.fail_inconclusive = true;
        self
    }

    /// Fails if any harness, runtime and model passes less than this share, from 0 to 1.
    pub fn min_pass_rate(mut self, rate: f64) -> Self {
        self.request.gate.min_pass_rate = Some(rate);
        self
    }

    /// Allows this share of `error` trials, from 0 to 1.
    pub fn max_error_rate(mut self, rate: f64) -> Self {
        self.request.gate.max_error_rate = Some(rate);
        self
    }

    /// Does not let `unsupported` trials fail the run.
    pub fn allow_unsupported(self) -> Self {
        self.with(|manifest| manifest.allow_unsupported = true)
    }

    /// Signs the seal with the Ed25519 private key in this PEM file.
    pub fn sign_key(mut self, path: impl Into<PathBuf>) -> Self {
        self.request.execution.sign_key = Some(path.into());
        self
    }

    /// For a prompt or a session: a directory to copy as the workspace.
    pub fn workspace(self, directory: impl Into<PathBuf>) -> Self {
        self.with(|manifest| manifest.workspace = Some(directory.into()))
    }

    /// For a prompt: the scripted model's steps, as a suite writes them.
    pub fn script(self, steps: Value) -> Self {
        self.with(|manifest| manifest.script = steps)
    }

    /// For a prompt or a session: the answer when the policy says to ask.
    pub fn approvals(self, allow: bool) -> Self {
        self.with(|manifest| {
            manifest.approvals =
                Some(if allow { ApprovalAnswer::Allow } else { ApprovalAnswer::Deny })
        })
    }

    /// For a prompt, or for each turn of a session. Five minutes by default.
    pub fn timeout(self, limit: Duration) -> Self {
        const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
        self.with(|manifest| {
            manifest.timeout = Some(humantime::format_duration(limit.min(YEAR)).to_string())
        })
    }

    /// How many trials run at once. By default, the number of cores.
    pub fn jobs(mut self, count: usize) -> Self {
        self.request.execution.jobs = Some(count);
        self
    }

    /// Also writes JUnit, Parquet and the other reports there.
    pub fn reports(mut self, directory: impl Into<PathBuf>) -> Self {
        self.request.execution.reports = Some(directory.into());
        self
    }

    /// Cancelling it stops model calls, tools, approvals and processes. The library never cancels it.
    pub fn cancel_on(mut self, token: &CancellationToken) -> Self {
        self.request.execution.cancel = token.child_token();
        self
    }

    /// Refuses choices that do not go together, as the command's parser does for its flags.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let Request { manifest, rerun_failed, replay, reuse, retries, gate, execution, .. } =
            &self.request;
        if let Some(out) = &execution.reports {
            gate.check_reports(out).map_err(public)?;
        }
        let unchosen =
            RunManifest { allow_unsupported: manifest.allow_unsupported, ..RunManifest::default() };
        let chooses_anew = *manifest != unchosen
            || *gate != GateRequest::default()
            || rerun_failed.is_some()
            || retries.is_some()
            || replay.is_some()
            || reuse.is_some()
            || !execution.labels.is_empty();
        let mut labels = execution.labels.iter().map(|(key, value)| Label::new(key, value));
        let only_for_prompts = manifest.workspace.is_some()
            || !manifest.script.is_null()
            || manifest.approvals.is_some()
            || manifest.timeout.is_some();
        let cause = if self.resume.is_some() && chooses_anew {
            "a resumed run keeps its own options; it takes only `jobs`, `reports`, `sign_key`, `allow_unsupported` and `cancel_on`".into()
        } else if self.patience.is_some() {
            "only a session is `detachable`; for a suite, use `proofmark run --detach`".into()
        } else if manifest.prompt.is_none() && only_for_prompts {
            "a suite sets its own workspace, script, approvals and timeout".into()
        } else if reuse.is_some()
            && (replay.is_some() || rerun_failed.is_some() || manifest.prompt.is_some())
        {
            "`reuse` goes with a suite, and not with `replay` or `rerun_failed`".into()
        } else if manifest.on_miss.is_some() && replay.is_none() {
            "`live_on_miss` needs `replay`".into()
        } else if manifest.prompt.is_some() && manifest.selection.repeats > Some(1) {
            "a prompt gives one answer, so it takes no `repeats`; use a suite".into()
        } else if let Some(cause) = labels.find_map(Result::err) {
            cause
        } else if manifest.selection.retries > MAX_RETRIES {
            format!("a trial has at most {MAX_RETRIES} retries")
        } else {
            return Ok(());
        };
        Err(Error::Invalid(cause))
    }

    fn blank() -> Self {
        Self { request: Request::default(), resume: None, patience: None }
    }

    fn with(mut self, change: impl FnOnce(&mut RunManifest)) -> Self {
        change(&mut self.request.manifest);
        self
    }
}

fn name_of(run: impl AsRef<OsStr>) -> String {
    run.as_ref().to_string_lossy().into_owned()
}
