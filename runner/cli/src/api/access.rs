//! The host's say: approvals, credentials and authorization.

use std::sync::Arc;

use futures_util::FutureExt;
use proofmark_evidence::payload::{QuestionAsked, ToolCalled};
use proofmark_spec::Model;
use proofmark_spec::harness::{McpAddress, McpServer};
use serde_json::Value;

use super::host::Host;

/// A call that has not been made yet.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ToolCall {
    /// The runtime's own name for the tool; `mcp__SERVER__TOOL` for one of a harness's servers.
    pub name: String,
    /// `read`, `write`, `edit`, `search`, `shell`, `web`, `mcp`, `subagent` or `other`.
    pub kind: String,
    /// As the model wrote them.
    pub arguments: Value,
}

/// What an agent asks its user.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Question {
    /// As the model wrote it.
    pub text: String,
    /// The answers that it suggests.
    pub options: Vec<String>,
}

/// A model request that has not been sent yet.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ModelUse {
    /// As `provider/name`, by the name in the request itself.
    pub model: String,
}

/// A provider that needs a key.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ProviderUse {
    /// Such as `openai`.
    pub name: String,
    /// Where the key would go. A suite can declare any address under any name, so check it.
    pub base_url: String,
}

/// An MCP server that has not been started or reached yet.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ServerUse {
    /// Its name in the harness.
    pub name: String,
    /// For stdio: the program and its arguments.
    pub command: Vec<String>,
    /// For HTTP.
    pub url: Option<String>,
}

impl Host {
    /// Answers whenever the policy says to ask. A spec's `approvals: deny` still denies, and its
    /// `approvals: allow` no longer allows.
    pub fn approvals<F>(mut self, approve: impl Fn(ToolCall) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = bool> + Send + 'static,
    {
        self.hooks.approve =
            Some(Arc::new(move |call| approve(ToolCall::of(call)).map(Some).boxed()));
        self
    }

    /// Answers each question that an agent asks and that its case has no answer for. `None` declines.
    pub fn questions<F>(mut self, answer: impl Fn(Question) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<String>> + Send + 'static,
    {
        self.hooks.answer = Some(Arc::new(move |QuestionAsked { text, options, .. }| {
            answer(Question { text, options }).boxed()
        }));
        self
    }

    /// Gives each provider's key, in place of the environment. A key is redacted from the evidence.
    pub fn credentials(
        mut self,
        key_of: impl Fn(&ProviderUse) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.keys = Some(Arc::new(move |name, base_url| {
            key_of(&ProviderUse { name: name.into(), base_url: base_url.into() })
        }));
        self
    }

    /// Asked before each model request, a judge's too. A refusal makes the trial `unsupported`.
    pub fn authorize_models<F>(
        mut self,
        authorize: impl Fn(ModelUse) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), String>> + Send + 'static,
    {
        self.hooks.authorize_model = Some(Arc::new(move |model: Model| {
            authorize(ModelUse { model: model.to_string() }).boxed()
        }));
        self
    }

    /// Asked before each of a harness's MCP servers is started or reached. A refusal makes the trial
    /// `error`.
    pub fn authorize_servers<F>(
        mut self,
        authorize: impl Fn(ServerUse) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), String>> + Send + 'static,
    {
        self.hooks.authorize_server =
            Some(Arc::new(move |server| authorize(ServerUse::of(server)).boxed()));
        self
    }

    /// Asked before each tool call that the policy allows; the agent is told of a refusal. A runtime
    /// that cannot pause before each call is then `unsupported`.
    pub fn authorize_tools<F>(
        mut self,
        authorize: impl Fn(ToolCall) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), String>> + Send + 'static,
    {
        self.hooks.authorize_tool =
            Some(Arc::new(move |call| authorize(ToolCall::of(call)).boxed()));
        self
    }
}

impl ToolCall {
    fn of(ToolCalled { name, kind, arguments, .. }: ToolCalled) -> Self {
        Self { name, kind: kind.to_string(), arguments }
    }
}

impl ServerUse {
    fn of(McpServer { name, address, .. }: McpServer) -> Self {
        match address {
            McpAddress::Stdio { argv, .. } => Self { name, command: argv, url: None },
            McpAddress::Http { url, .. } => Self { name, command: Vec::new(), url: Some(url) },
        }
    }
}
