//! What an agent is told before its first prompt.

use std::time::Duration;

use serde_json::{Map, Value};

/// The parts of a case and its harness that a runtime must have when it starts.
pub struct Briefing {
    /// The harness's own, with the instruction files and skills that the runtime would not load.
    pub system_prompt: Option<String>,
    /// Every model name that the case will use.
    pub models: Vec<String>,
    /// The case's variables, for a manifest.
    pub vars: Map<String, Value>,
    /// Whether the agent is given a way to ask questions, where that is up to us.
    pub takes_questions: bool,
    /// What is left of the trial's timeout. An MCP call is given up just before it ends.
    pub time_left: Duration,
}
