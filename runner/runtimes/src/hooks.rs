//! What a program that embeds Proofmark supplies. The command line supplies none of it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use proofmark_evidence::payload::{QuestionAsked, ToolCalled};
use proofmark_evidence::{Payload, TrialLog};
use proofmark_gateway::{Tool, WaitClock};
use proofmark_spec::harness::McpServer;
use proofmark_spec::{Model, Offered};
use serde_json::Value;

use crate::catalog::Catalog;
use crate::session::Session;

/// An async function of the host's.
pub type Callback<I, O> = Arc<dyn Fn(I) -> BoxFuture<'static, O> + Send + Sync>;
/// A refusal gives its reason.
pub type Authorizer<I> = Option<Callback<I, Result<(), String>>>;
/// Gives whether it holds, and what it saw.
pub type Check = Callback<Work, Result<(bool, String), String>>;
/// Opens one session of a runtime of the host's.
pub type HostRuntime = Callback<HostSetup, Result<Box<dyn Session>, String>>;
/// From a provider's name and its base URL, to its key.
pub type Keys = Arc<dyn Fn(&str, &str) -> Option<String> + Send + Sync>;

/// What a tool, a check or a step is given.
pub struct Work {
    pub workspace: PathBuf,
    /// A step's prompt, or the answer that a check judges.
    pub text: String,
    pub arguments: Value,
}

/// What a runtime of the host's is given to open a session with.
pub struct HostSetup {
    pub workspace: PathBuf,
    pub system_prompt: Option<String>,
    pub model: String,
    /// The gateway's address, and its key for this trial.
    pub base_url: String,
    pub api_key: String,
    pub log: TrialLog,
    /// Records a frame's events, the first with the frame itself. It does nothing after the trial.
    pub record: Callback<(Vec<Payload>, String), ()>,
}

/// A tool that the host registered.
#[derive(Clone)]
pub struct HostTool {
    pub described: Tool,
    pub call: Callback<Work, Result<String, String>>,
}

/// All that the host has registered.
#[derive(Clone, Default)]
pub struct Hooks {
    pub runtimes: BTreeMap<String, HostRuntime>,
    pub tools: BTreeMap<String, HostTool>,
    pub checks: BTreeMap<String, Check>,
    pub steps: BTreeMap<String, Callback<Work, Result<String, String>>>,
    /// Gives `None` if no answer came in time.
    pub approve: Option<Callback<ToolCalled, Option<bool>>>,
    /// Gives `None` to decline.
    pub answer: Option<Callback<QuestionAsked, Option<String>>>,
    /// The waits for an answer that have a deadline of their own, and so are not the agent's time.
    pub waits: WaitClock,
    pub keys: Option<Keys>,
    pub authorize_model: Authorizer<Model>,
    pub authorize_server: Authorizer<McpServer>,
    pub authorize_tool: Authorizer<ToolCalled>,
}

impl Hooks {
    /// The names that a spec may use: the catalog's and the host's.
    pub fn offered(&self) -> Offered {
        let mut offered = Catalog::names();
        offered.runtimes.extend(self.runtimes.keys().map(|name| (name.clone(), name.clone())));
        offered.registered.extend(self.tools.keys().map(|name| ("tool", name.clone())));
        offered.registered.extend(self.checks.keys().map(|name| ("check", name.clone())));
        offered.registered.extend(self.steps.keys().map(|name| ("step", name.clone())));
        offered
    }
}
