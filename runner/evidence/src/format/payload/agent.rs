//! What a runtime and its agent did.

use serde_json::Value;

use super::is_zero;
use crate::format::blob::BlobRef;
use crate::format::vocabulary::{ToolKind, Usage};
use crate::words;

payloads! {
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
        #[serde(default, skip_serializing_if = "is_zero")]
        pub follow_up: u32,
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
