//! The events that frame and judge an attempt.

use std::collections::BTreeMap;

use super::{ImageUsed, is_zero};
use crate::format::blob::{BlobRef, Digest};
use crate::format::fingerprint::Fingerprint;
use crate::format::vocabulary::{Source, Status, Usage};

/// Named numbers that checks gave. Higher is better.
pub type Scores = BTreeMap<String, f64>;

payloads! {
    /// An attempt at a trial begins.
    pub struct TrialStarted {
        /// The trial's place in the plan, from 0.
        pub index: u64,
        /// From 1.
        pub attempt: u32,
        pub suite: String,
        pub case: String,
        /// For a dataset's row that has no `id`: a digest of its content, which survives reordering.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub row_key: Option<Digest>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub variant: Option<String>,
        pub harness: String,
        pub runtime: String,
        pub backend: String,
        pub runtime_version: Option<String>,
        pub model: String,
        /// From 1.
        pub repeat: u32,
        /// Which of the harness's fallbacks this attempt takes; 0 for none.
        #[serde(default, skip_serializing_if = "is_zero")]
        pub fallback: u32,
        /// The sandbox that its processes ran in.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub sandbox: Option<String>,
        /// What that sandbox held: `runtime`, `files`, `network`, `signals`, `namespaces` and `limits`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub guarantees: Vec<String>,
        /// The image of its container, if it had one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub image: Option<Box<ImageUsed>>,
        /// Where the case is written.
        pub file: String,
        pub line: u64,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub tags: Vec<String>,
        /// For a probe: the case that is its control, and the harness field that it measures.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub control: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub measures: Option<String>,
        /// The case's `protected`. Under these, the diff lists even what `ignore` covers.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub protected: Vec<String>,
        /// Manifests of the starting workspace, each laid over the one before.
        pub workspace: Vec<BlobRef>,
        /// What that workspace was copied from, if anything.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub source: Option<Box<SourceTaken>>,
        /// What its skills were copied from.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub skills: Vec<SourceTaken>,
        /// How that workspace was set up, if it was.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub setup: Option<Box<SetupRun>>,
        /// Digests of the attempt's inputs; absent where it was cancelled before they were read.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub fingerprint: Option<Box<Fingerprint>>,
        /// For an attempt that was carried over: the run in which its agent did the work.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub reused_from: Option<String>,
        /// For an attempt that was replayed: the run in which a model gave its replies.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub replayed_from: Option<String>,
    }

    /// A workspace's source, as the run took it. Shards that differ in one are not merged.
    pub struct SourceTaken {
        /// The directory, or the repository and revision. A path is from the run's first suite.
        pub name: String,
        /// A revision's commit, or a digest of a directory's files.
        pub version: String,
    }

    /// The one run of `setup` whose result an attempt was given.
    pub struct SetupRun {
        /// The name of the directory that it ran in. The manifests hold this name wherever the
        /// attempt's own files had that of the attempt's directory.
        pub directory: String,
        /// A digest of its command, of the files that this names, and of the workspace before it.
        pub inputs: Digest,
        /// It left files in the home. Checks had them, and the evidence does not.
        pub has_home: bool,
    }

    /// An attempt's status, and what it took.
    pub struct TrialFinished {
        pub status: Status,
        pub reason: Option<String>,
        pub attempt: u32,
        /// The agent finished its turns and the diff was taken, so other checks could judge it too.
        #[serde(default)]
        pub reached_checks: bool,
        /// The first 4 KiB of the answer.
        pub output: String,
        /// The model that ran, which may differ from the one that was asked for.
        pub model: String,
        /// What ran in place of the runtime that was asked for: a fallback, or a workflow's own.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub runtime: Option<String>,
        /// As installed, or else as the runtime introduced itself.
        pub runtime_version: Option<String>,
        pub usage: Usage,
        /// Whose count `usage` is: the gateway's, or the runtime's where the wire was not seen.
        pub usage_source: Option<Source>,
        /// What each earlier attempt used, where this log does not hold those attempts.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub earlier_usage: Vec<Usage>,
        /// The runtime's wire format and the provider's, as `anthropic to chat`, if they differed.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub translated: Option<String>,
        pub model_requests: u64,
        pub tool_calls: u64,
        pub duration_ms: u64,
        /// The time that the agent's turns took, without start-up, set-up and checks.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub agent_ms: Option<u64>,
        /// What `judge` checks spent, which is no part of `usage`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub judge_usage: Option<Usage>,
        /// What a simulated user spent, which is no part of `usage` either.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub user_usage: Option<Box<Usage>>,
        /// Those of its checks. A name that several gave has their mean.
        #[serde(default, skip_serializing_if = "Scores::is_empty")]
        pub scores: Scores,
        /// Under a variant: a digest of the first request to the model, less its dates, ids and paths.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub opening: Option<Digest>,
        /// What cut the attempt short before the case's checks, so that a regrade can weigh it again.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub faults: Vec<StoredFault>,
        /// With `faults`: how many turns had ended well, and had their checks judged.
        #[serde(default, skip_serializing_if = "is_zero")]
        pub graded_turns: u32,
        /// What an earlier run spent on it, in a run whose other trials spend for themselves.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub recorded: Option<Box<RecordedUse>>,
    }

    /// The fields of a result that were moved aside, so that no total counts them as spent.
    pub struct RecordedUse {
        pub usage: Usage,
        pub model_requests: u64,
        pub judge_usage: Option<Usage>,
        pub user_usage: Option<Box<Usage>>,
    }

    /// Something that cut an attempt short.
    pub struct StoredFault {
        /// The status that it gives, unless a graver fact decides.
        pub status: Status,
        pub reason: String,
    }

    /// The agent did what a spec forbids.
    pub struct PolicyViolated {
        /// The spec field that forbade it.
        pub field: String,
        pub message: String,
    }

    /// One check's result.
    pub struct CheckFinished {
        /// From 0, within the attempt.
        pub index: u32,
        /// The turn that it judged; null for a check of the whole case.
        pub turn: Option<u32>,
        /// The check's key, such as `file_exists`.
        pub check: String,
        pub status: Status,
        /// False for a check whose failure does not fail the trial.
        pub required: bool,
        pub expected: String,
        pub actual: String,
        pub duration_ms: u64,
        #[serde(default, skip_serializing_if = "Scores::is_empty")]
        pub scores: Scores,
        /// What each judge in it found.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub criteria: Vec<CriterionJudged>,
    }

    /// What a judge found of one criterion, or of a rubric that has none.
    pub struct CriterionJudged {
        pub name: String,
        pub required: bool,
        /// By most of the votes.
        pub holds: bool,
        /// From a vote that won.
        pub evidence: String,
        pub votes_for: u32,
        pub votes: u32,
    }

    /// A skill was put where the agent finds it.
    pub struct SkillInstalled {
        pub name: String,
        /// Its `SKILL.md`, from the agent's home or its workspace.
        pub path: String,
        pub description: String,
        /// The start of its instructions, by which its use is seen on the wire.
        pub opening: String,
    }
}

impl std::fmt::Display for PolicyViolated {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", self.message, self.field)
    }
}

impl TrialStarted {
    /// The earlier run whose sample of the model this attempt repeats, if it is no fresh one.
    pub fn sampled_in(&self) -> Option<&str> {
        self.replayed_from.as_deref().or(self.reused_from.as_deref())
    }
}

impl TrialFinished {
    /// Moves all that it used to [`Self::recorded`], since an earlier run paid for that.
    pub fn mark_as_recorded(&mut self) {
        self.earlier_usage.clear();
        if self.recorded.is_none() {
            self.recorded = Some(Box::new(RecordedUse {
                usage: std::mem::replace(&mut self.usage, Usage::NOTHING),
                model_requests: std::mem::take(&mut self.model_requests),
                judge_usage: self.judge_usage.take(),
                user_usage: self.user_usage.take(),
            }));
        }
    }

    /// The result with what its agent used, whichever run paid for that.
    pub fn as_recorded(&self) -> Self {
        let mut whole = self.clone();
        if let Some(recorded) = whole.recorded.take() {
            (whole.usage, whole.model_requests) = (recorded.usage, recorded.model_requests);
            whole.judge_usage = whole.judge_usage.or(recorded.judge_usage);
            whole.user_usage = recorded.user_usage;
        }
        whole
    }

    /// What its agent used, whichever run paid for that.
    pub fn agent_usage(&self) -> Usage {
        self.recorded.as_ref().map_or(self.usage, |recorded| recorded.usage)
    }

    /// The result of an attempt in which nothing has happened.
    pub fn blank(start: &TrialStarted, status: Status) -> Self {
        Self {
            status,
            reason: None,
            attempt: start.attempt,
            reached_checks: false,
            output: String::new(),
            model: start.model.clone(),
            runtime: None,
            runtime_version: start.runtime_version.clone(),
            usage: Usage::default(),
            usage_source: None,
            earlier_usage: Vec::new(),
            translated: None,
            model_requests: 0,
            tool_calls: 0,
            duration_ms: 0,
            agent_ms: None,
            judge_usage: None,
            user_usage: None,
            scores: Scores::new(),
            opening: None,
            faults: Vec::new(),
            graded_turns: 0,
            recorded: None,
        }
    }
}
