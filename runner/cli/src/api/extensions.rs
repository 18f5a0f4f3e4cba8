//! Tools, checks and workflow steps of the host's own.

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::{FutureExt, TryFutureExt};
use proofmark_gateway::Tool;
use proofmark_runtimes::hooks::{self, Callback, HostTool};
use proofmark_spec::json::Schema;
use serde_json::Value;

use super::error::BoxError;
use super::host::Host;

const OWN_TOOLS: [&str; 6] = ["read", "write", "edit", "search", "shell", "ask_user"];

/// What a tool, a check or a step is given. Its future is dropped if the trial is cancelled or runs
/// out of time.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Work {
    /// The trial's workspace.
    pub workspace: PathBuf,
    /// For a check, the agent's answer; for a step, its prompt; for a tool, nothing.
    pub text: String,
    /// For a tool, the model's arguments; for a check, its `with`; for a step, the agent's `config`.
    pub arguments: Value,
}

/// A check's verdict.
#[derive(Debug, Clone)]
pub struct Finding(bool, String);

impl Finding {
    /// `actual` is what the check saw, for the reports.
    pub fn new(holds: bool, actual: impl Into<String>) -> Self {
        Self(holds, actual.into())
    }
}

impl Host {
    /// Offers a tool on `builtin` and the frameworks. A harness that lists its tools names it as
    /// `host:NAME`. Arguments that do not fit `schema` never reach it; its error goes to the model.
    pub fn tool<F>(
        mut self,
        name: &str,
        description: &str,
        schema: Value,
        call: impl Fn(Work) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String, BoxError>> + Send + 'static,
    {
        let is_plain = (1..=64).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        let taken = (!is_plain || OWN_TOOLS.contains(&name) || name.starts_with("mcp_"))
            .then(|| "no tool can have that name".to_owned());
        self.fault = self.fault.or(taken
            .or(Schema::new(&schema).err())
            .map(|cause| format!("the tool `{name}`: {cause}")));
        let described =
            Tool { name: name.into(), description: description.into(), parameters: schema };
        self.hooks
            .tools
            .insert(name.into(), HostTool { described, call: callback(call, |text| text) });
        self
    }

    /// Answers `custom: NAME` among a case's checks. Its error makes the trial `error`, and not `fail`.
    pub fn check<F>(mut self, name: &str, judge: impl Fn(Work) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Finding, BoxError>> + Send + 'static,
    {
        self.hooks
            .checks
            .insert(name.into(), callback(judge, |Finding(holds, actual)| (holds, actual)));
        self
    }

    /// Takes the place of a workflow's agent that has `config: {step: NAME}`, and gives its answer.
    pub fn step<F>(mut self, name: &str, answer: impl Fn(Work) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, BoxError>> + Send + 'static,
    {
        self.hooks.steps.insert(name.into(), callback(answer, |text| text));
        self
    }
}

fn callback<T: 'static, U: 'static, F>(
    work: impl Fn(Work) -> F + Send + Sync + 'static,
    convert: fn(T) -> U,
) -> Callback<hooks::Work, Result<U, String>>
where
    F: Future<Output = Result<T, BoxError>> + Send + 'static,
{
    Arc::new(move |hooks::Work { workspace, text, arguments }| {
        work(Work { workspace, text, arguments })
            .map_ok(convert)
            .map_err(|error| error.to_string())
            .boxed()
    })
}
