//! A run's options, as `run.started` stores them.
//!
//! Each way to derive one run from another takes the earlier manifest apart without `..`, so a new
//! option does not compile until every one of them says what becomes of it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::blob::Digest;
use super::gate_terms::GateTerms;
use super::labels::Labels;
use super::selection::Selection;
use crate::words;

/// What a run was asked to do: all that is needed to plan it again and to judge it.
///
/// A key that is absent was not chosen. One that is present and cannot be read is an error.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunManifest {
    /// Which trials.
    #[serde(flatten)]
    pub selection: Selection,
    /// Where it was started, and so what its paths are relative to.
    pub directory: PathBuf,
    /// The suites' files. With none and no prompt, the project's own suite runs.
    pub suites: Vec<PathBuf>,
    /// One prompt, which runs in place of suites.
    pub prompt: Option<String>,
    /// The prompt's starting workspace.
    pub workspace: Option<PathBuf>,
    /// The answer when the prompt's policy says to ask.
    pub approvals: Option<ApprovalAnswer>,
    /// The scripted model's replies to the prompt, as a suite writes them.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub script: Value,
    /// The time for the prompt, or for each turn of a session, such as `1m 30s`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<String>,
    /// Whether the run can be green with `unsupported` trials.
    pub allow_unsupported: bool,
    /// The directory of the run whose model replies are served.
    pub replay: Option<PathBuf>,
    /// What a replay does with a trial that its recording cannot answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_miss: Option<OnMiss>,
    /// The directory or the address of the run whose unchanged trials are carried over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reuse: Option<String>,
    /// The run that this one replays, regrades or reuses.
    pub cites: Option<Citation>,
    /// What the run is held to, in place of "every trial passes".
    pub gate: Option<GateTerms>,
    /// For a probe run: the cells that it is held to, as `probes.json` has them.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub probe_baseline: Value,
    /// For a shard: a digest of the ids of all the trials that it was cut from.
    pub plan: Option<Digest>,
    /// A digest of each hidden directory, task's tests and check's script, by its path from its
    /// suite. A shard has those of every shard. Absent where the release that made the run took none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub graders: Option<BTreeMap<String, Digest>>,
    /// For a merge: its shards, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shards: Vec<Citation>,
    /// The caller's own words on it.
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
}

words! {
    /// What becomes of a trial that a recording cannot answer.
    pub enum OnMiss {
        Error = "error",
        /// It runs again on its real model.
        Live = "live",
    }
}

words! {
    /// What a run answers when the policy says to ask.
    pub enum ApprovalAnswer {
        Allow = "allow",
        Deny = "deny",
    }
}

/// Names another run, and pins its content.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Citation {
    /// The run's id.
    pub run: String,
    /// The SHA-256 of its last line.
    pub head: Digest,
}

impl RunManifest {
    /// Whether every model reply comes from a recording.
    pub fn only_replays(&self) -> bool {
        self.replay.is_some() && self.on_miss != Some(OnMiss::Live)
    }

    /// For a replay or a rerun: takes from the earlier run what this one leaves unsaid. The gate
    /// follows by [`Self::inherit_gate`], once the caller's own has been read.
    pub fn inherit(&mut self, earlier: &Self) {
        let Self {
            selection,
            suites,
            prompt,
            workspace,
            approvals,
            script,
            timeout,
            allow_unsupported,
            gate: _,
            // A probe run is never repeated.
            probe_baseline: _,
            // The new run says for itself where it starts, what it cites and what it read.
            directory: _,
            replay: _,
            on_miss: _,
            reuse: _,
            labels: _,
            cites: _,
            plan: _,
            graders: _,
            shards: _,
        } = earlier;
        self.selection.inherit(selection);
        if self.selection.retries == 0 {
            self.selection.retries = selection.retries;
        }
        self.selection.fail_fast |= selection.fail_fast;
        self.allow_unsupported |= allow_unsupported;
        if self.suites.is_empty() && self.prompt.is_none() {
            (self.suites, self.prompt) = (suites.clone(), prompt.clone());
            (self.workspace, self.approvals) = (workspace.clone(), *approvals);
            (self.script, self.timeout) = (script.clone(), timeout.clone());
        }
    }

    /// Takes from an earlier run's gate the baseline and the limits that this one's leaves unsaid.
    pub fn inherit_gate(&mut self, earlier: &GateTerms) {
        let own = self.gate.get_or_insert_with(|| earlier.clone());
        let settings = own.settings.clone();
        if own.baseline.is_none() {
            // The other settings say how to compare with the baseline, and come with it.
            *own = earlier.clone();
        }
        own.settings.min_pass_rate = settings.min_pass_rate.or(earlier.settings.min_pass_rate);
        own.settings.max_error_rate = settings.max_error_rate.or(earlier.settings.max_error_rate);
        own.settings.allow_unsupported = self.allow_unsupported;
    }

    /// The manifest of a regrade of this run. `own` holds what the regrade's caller chose.
    pub fn regraded(&self, this_run: Citation, mut own: Self) -> Self {
        let Self {
            // These say how the stored trials came about, and when they are green.
            selection,
            allow_unsupported,
            replay,
            on_miss,
            gate,
            // A regrade has a suite of its own, and plans no trial.
            directory: _,
            suites: _,
            prompt: _,
            workspace: _,
            approvals: _,
            script: _,
            timeout: _,
            cites: _,
            reuse: _,
            labels: _,
            probe_baseline: _,
            plan: _,
            graders: _,
            shards: _,
        } = self;
        own.selection.inherit(selection);
        (own.selection.retries, own.selection.fail_fast) = (selection.retries, selection.fail_fast);
        own.allow_unsupported |= allow_unsupported;
        if let Some(gate) = gate {
            own.inherit_gate(gate);
        }
        Self { cites: Some(this_run), replay: replay.clone(), on_miss: *on_miss, ..own }
    }

    /// The first grader that differs between two runs, if both have digests.
    pub fn changed_grader<'a>(&'a self, other: &'a Self) -> Option<&'a str> {
        let (own, other) = (self.graders.as_ref()?, other.graders.as_ref()?);
        let mut paths = own.keys().chain(other.keys());
        paths.find(|path| own.get(*path) != other.get(*path)).map(String::as_str)
    }

    /// The manifest of a merge whose first shard this is. A `new_gate` replaces the shard's.
    pub fn merged(
        self,
        shards: Vec<Citation>,
        also_allow_unsupported: bool,
        new_gate: Option<GateTerms>,
    ) -> Self {
        let Self {
            selection,
            directory,
            suites,
            prompt,
            workspace,
            approvals,
            script,
            timeout,
            allow_unsupported,
            replay,
            on_miss,
            reuse,
            labels,
            cites,
            gate,
            probe_baseline,
            plan,
            graders,
            shards: _,
        } = self;
        Self {
            selection: Selection { shard: None, ..selection },
            allow_unsupported: allow_unsupported || also_allow_unsupported,
            gate: new_gate.or(gate),
            shards,
            directory,
            suites,
            prompt,
            workspace,
            approvals,
            script,
            timeout,
            replay,
            on_miss,
            reuse,
            labels,
            cites,
            probe_baseline,
            plan,
            graders,
        }
    }

    /// The first option that shards of one run must share, and these two do not.
    pub fn difference_between_shards(&self, other: &Self) -> Option<&'static str> {
        let Self {
            selection,
            cites,
            on_miss,
            // The digests of the specs and of the plan, which a merge compares, cover these.
            suites: _,
            prompt: _,
            workspace: _,
            approvals: _,
            script: _,
            timeout: _,
            plan: _,
            // `changed_grader` says which.
            graders: _,
            // These are paths on each shard's own machine.
            directory: _,
            replay: _,
            reuse: _,
            // A merge keeps those that all have.
            labels: _,
            // A merge takes the first shard's, or its own.
            allow_unsupported: _,
            gate: _,
            probe_baseline: _,
            shards: _,
        } = self;
        match selection.difference(&other.selection) {
            None if *cites != other.cites => Some("cites"),
            None if *on_miss != other.on_miss => Some("on_miss"),
            found => found,
        }
    }
}
