//! The `data` of each event kind. Fields may be added, with a default; none is ever removed.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::blob::BlobRef;
use super::manifest::RunManifest;
use super::vocabulary::{Status, ToolKind, Totals, Usage};
use crate::words;

macro_rules! payloads {
    ($($item:item)+) => {
        $(#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)] $item)+
    };
}

payloads! {
    /// The first event: what was asked for, of which specs, and where.
    pub struct RunStarted {
        pub format: u32,
        pub run: String,
        /// The command that made the run, such as `run`.
        pub command: String,
        pub runner_version: String,
        pub host: Host,
        /// How many trials the run planned.
        pub trials: u64,
        /// What the run was asked to do.
        pub options: Box<RunManifest>,
        pub specs: Vec<SpecFile>,
        /// By suite, the ids of the cases that exist and that the selection has no trial of.
        #[serde(default)]
        pub left_out: std::collections::BTreeMap<String, Vec<String>>,
    }

    /// The machine that a run was on.
    pub struct Host {
        pub os: String,
        pub arch: String,
        pub kernel: Option<String>,
    }

    /// A file that went into the plan.
    pub struct SpecFile {
        pub path: String,
        /// Of the file's bytes.
        pub sha256: String,
        /// What the file came to, after inheritance and templates; null for a file that another includes.
        pub resolved: Value,
    }

    /// An interrupted run goes on.
    pub struct RunResumed {
        pub runner_version: String,
        pub host: Host,
        /// The bytes of a torn last line, which were set aside.
        pub torn_bytes: u64,
    }

    /// The last event of a sealed run.
    pub struct RunFinished {
        pub totals: Totals,
    }

    /// An attempt at a trial begins.
    pub struct TrialStarted {
        /// The trial's place in the plan, from 0.
        pub index: u64,
        /// From 1.
        pub attempt: u32,
        pub suite: String,
        pub case: String,
        pub harness: String,
        pub runtime: String,
        pub backend: String,
        pub runtime_version: Option<String>,
        pub model: String,
        /// From 1.
        pub repeat: u32,
        /// Which of the harness's fallbacks this attempt takes; 0 for none.
#[serde(default, skip_serializing_if = "is_zero")] pub fallback: u32,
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
        /// Manifests of the starting workspace, each laid over the one before.
        pub workspace: Vec<BlobRef>,
    }

    /// One entry of a workspace manifest.
    pub struct FileEntry {
        pub path: String,
        #[serde(flatten)]
        pub state: FileState,
    }

    /// What is at a path of a workspace.
    pub struct FileState {
        #[serde(rename = "type")]
        pub file_type: FileType,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub executable: bool,
        /// A file's bytes; absent for a file too large to keep.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub content: Option<BlobRef>,
        /// Where a link points.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub target: Option<String>,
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
#[serde(default, skip_serializing_if = "Option::is_none")] pub runtime: Option<String>,
/// As installed, or else as the runtime introduced itself.
        pub runtime_version: Option<String>,
        pub usage: Usage,
        /// Whose count `usage` is: the gateway's, or the runtime's where the wire was not seen.
        pub usage_source: Option<super::vocabulary::Source>,
        pub model_requests: u64,
        pub tool_calls: u64,
        pub duration_ms: u64,
        /// The time that the agent's turns took, without start-up, set-up and checks.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub agent_ms: Option<u64>,
        /// What `judge` checks spent, which is no part of `usage`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub judge_usage: Option<Usage>,
    }

    /// The agent's runtime was started.
    pub struct RuntimeStarted {
        /// Empty for a runtime that runs inside the runner.
        pub command: Vec<String>,
        /// What holds the runtime's tools to the policy.
        pub enforcement: Vec<String>,
    }

    /// Output of a runtime that tells nothing of the agent's work.
    pub struct RuntimeLog {
        pub stream: Stream,
        pub text: String,
    }

    /// A frame that was not understood. The event's `raw` has it.
    pub struct RuntimeUnknown {
        /// The frame's method or type, where it has one.
        pub name: Option<String>,
    }

    /// The runtime's process ended.
    pub struct RuntimeExited {
        pub code: Option<i32>,
        /// Whether the runner had to signal it.
        pub stopped: bool,
    }

    /// The agent was given a prompt.
    pub struct TurnStarted {
        /// From 1.
        pub turn: u32,
        /// Above 0 where the runner itself prompts again within a turn, as for a correction.
#[serde(default, skip_serializing_if = "is_zero")] pub follow_up: u32,
pub prompt: String,
        pub images: Vec<BlobRef>,
    }

    /// The agent ended its turn.
    pub struct TurnFinished {
        pub turn: u32,
        /// As the runtime told it.
        pub outcome: TurnOutcome,
        pub reason: Option<String>,
        /// The whole answer.
        pub output: String,
        /// The runtime's own count for this turn.
        pub usage: Usage,
    }

    /// A piece of streamed text.
    pub struct Delta {
        /// The tool call or subagent that the text belongs to.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub id: Option<String>,
        pub text: String,
    }

    /// A whole message from the agent.
    pub struct Message {
        pub text: String,
    }

    /// The agent's own list of what it means to do.
    pub struct Plan {
        pub entries: Vec<PlanEntry>,
    }

    /// One item of an agent's plan.
    pub struct PlanEntry {
        pub content: String,
        pub status: String,
    }

    /// The agent called a tool, or asked whether it may.
    pub struct ToolCalled {
        pub id: String,
        /// The runtime's own name for the tool.
        pub name: String,
        pub kind: ToolKind,
        pub arguments: Value,
    }

    /// A tool call's result.
    pub struct ToolFinished {
        pub id: String,
        pub ok: bool,
        pub exit_code: Option<i64>,
        pub output: String,
    }

    /// The ruling on a tool call that was asked about.
    pub struct ApprovalDecided {
        pub id: String,
        pub allowed: bool,
        /// The spec field that decided.
        pub by: String,
    }

    /// The agent asked the user something.
    pub struct QuestionAsked {
        pub id: String,
        pub text: String,
        pub options: Vec<String>,
    }

    /// The user's answer to a question.
    pub struct QuestionAnswered {
        pub id: String,
        /// Null when the question was declined.
        pub answer: Option<String>,
    }

    /// A subagent, or a workflow's step, began.
    pub struct SubagentStarted {
        pub id: String,
        pub name: String,
    }

    /// A subagent, or a workflow's step, ended.
    pub struct SubagentFinished {
        pub id: String,
        pub ok: bool,
    }

    /// An operation on the session other than a prompt: steer, interrupt, resume and the like.
    pub struct SessionControlled {
        pub operation: String,
        pub detail: Value,
    }

    /// A request to a model, as the gateway saw it.
    pub struct ModelRequested {
        /// From 1, within the attempt.
        pub request: u64,
        pub wire: String,
        pub path: String,
        pub model: String,
        pub purpose: Purpose,
        pub stream: bool,
        pub tools: Vec<String>,
        /// The request's body, less its tool definitions, system prompt and messages.
        pub settings: Value,
        pub tool_definitions: Value,
        pub system: Value,
        /// The conversation begins with `shared_messages` messages of this earlier request.
        pub extends: Option<u64>,
        pub shared_messages: u64,
        /// The rest of the conversation.
        pub messages: Value,
    }

    /// A model's whole response, as the gateway saw it.
    pub struct ModelResponded {
        pub request: u64,
        pub outcome: ResponseOutcome,
        pub http_status: Option<u16>,
        pub error: Option<String>,
        pub model: Option<String>,
        pub finish: Option<Finish>,
        pub text: String,
        pub tool_calls: Vec<ModelToolCall>,
        pub usage: Usage,
        /// The response as it crossed the wire; null where its pieces would spell a secret.
        pub body: Option<String>,
        pub duration_ms: u64,
    }

    /// A tool call in a model's response.
    pub struct ModelToolCall {
        pub id: String,
        pub name: String,
        /// JSON text as the model wrote it, or a freeform tool's input.
        pub arguments: String,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub freeform: bool,
    }

    /// One path that differs from the starting workspace.
    pub struct WorkspaceChanged {
        pub path: String,
        pub change: Change,
        /// What is there now; null for a deleted or skipped path.
        pub after: Option<FileState>,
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
    }

    /// Something doubtful that changes no status.
    pub struct Warning {
        pub code: String,
        pub message: String,
    }
}

words! {
    /// Where a runtime's plain output came from.
    pub enum Stream {
        Stdout = "stdout",
        Stderr = "stderr",
        /// A known frame that says nothing about the agent's work.
        Protocol = "protocol",
    }
}

words! {
    /// How a turn ended.
    pub enum TurnOutcome {
        Completed = "completed",
        Interrupted = "interrupted",
        /// It reached a limit on tokens or steps.
        Exhausted = "exhausted",
        Failed = "failed",
    }
}

words! {
    /// What a model request was for.
    pub enum Purpose {
        Main = "main",
        /// A title, a token count or another request beside the task.
        Side = "side",
        /// Made by a `judge` check.
        Judge = "judge",
    }
}

words! {
    /// Whether a model's response arrived whole.
    pub enum ResponseOutcome {
        Complete = "complete",
        /// An HTTP error, no connection, or an error inside the stream.
        Failed = "failed",
        /// The body ended before the reply did.
        Cut = "cut",
        /// The runtime hung up first.
        Abandoned = "abandoned",
    }
}

words! {
    /// Why a model stopped writing.
    pub enum Finish {
        Stop = "stop",
        ToolCalls = "tool_calls",
        Length = "length",
        Filtered = "filtered",
    }
}

words! {
    /// What kind of thing is at a path.
    pub enum FileType {
        File = "file",
        Directory = "directory",
        Link = "link",
        /// A socket, pipe or device.
        Special = "special",
    }
}

words! {
    /// How a path differs from the starting workspace.
    pub enum Change {
        Added = "added",
        Modified = "modified",
        Deleted = "deleted",
        /// Changed, but left out of the diff.
        Skipped = "skipped",
    }
}

impl std::fmt::Display for PolicyViolated {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", self.message, self.field)
    }
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl TrialFinished {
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
            model_requests: 0,
            tool_calls: 0,
            duration_ms: 0,
            agent_ms: None,
            judge_usage: None,
        }
    }
}
