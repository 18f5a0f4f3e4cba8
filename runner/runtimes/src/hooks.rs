//! What a program that embeds Proofmark supplies. The command line supplies none of it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use proofmark_evidence::payload::ToolCalled;
use proofmark_gateway::Tool;
use proofmark_spec::harness::McpServer;
use proofmark_spec::{Model, Offered};
use serde_json::Value;

use crate::{Catalog, Runtime};

pub type Callback<I, O> = Arc<dyn Fn(I) -> BoxFuture<'static, O> + Send + Sync>;
/// A refusal gives its reason.
pub type Authorizer<I> = Option<Callback<I, Result<(), String>>>;
/// Gives whether it holds, and what it saw.
pub type Check = Callback<Work, Result<(bool, String), String>>;
/// From a provider's name and its base URL, to its key.
pub type Keys = Arc<dyn Fn(&str, &str) -> Option<String> + Send + Sync>;

/// What a tool, a check or a step is given.
pub struct Work {
    pub workspace: PathBuf,
    /// A step's prompt, or the answer that a check judges.
    pub text: String,
    pub arguments: Value,
}

#[derive(Clone)]
pub struct HostTool {
    pub described: Tool,
    pub call: Callback<Work, Result<String, String>>,
}

#[derive(Clone, Default)]
pub struct Hooks {
    pub runtimes: BTreeMap<String, Arc<dyn Runtime>>,
    pub tools: BTreeMap<String, HostTool>,
    pub checks: BTreeMap<String, Check>,
    pub steps: BTreeMap<String, Callback<Work, Result<String, String>>>,
    pub approve: Option<Callback<ToolCalled, bool>>,
    pub keys: Option<Keys>,
    pub authorize_model: Authorizer<Model>,
    pub authorize_server: Authorizer<McpServer>,
    pub authorize_tool: Authorizer<ToolCalled>,
}

impl Hooks {
    pub fn offered(&self) -> Offered {
        let mut offered = Catalog::names();
        offered.runtimes.extend(self.runtimes.keys().map(|name| (name.clone(), name.clone())));
        offered.registered.extend(self.tools.keys().map(|name| ("tool", name.clone())));
        offered.registered.extend(self.checks.keys().map(|name| ("check", name.clone())));
        offered.registered.extend(self.steps.keys().map(|name| ("step", name.clone())));
        offered
    }
}
