//! A harness: what should happen, whichever runtime performs it.

mod format;
mod inherit;
mod mcp;
pub(crate) mod tool_names;
mod workflow;

use std::collections::BTreeSet;

pub use format::{Agent, CustomStep, Flavor, HarnessFile, Mode, Rule};
pub use inherit::merge;
pub(crate) use inherit::{Resolver, Source};
pub use mcp::{MCP_FIELD, MCP_FILE_FIELD, McpAddress, McpServer, plain_tool_name};
use proofmark_evidence::ToolKind;
use serde_json::{Map, Value};

pub use tool_names::HOST_TOOL;
pub use workflow::{Member, Workflow};

use crate::forms::spellings;
use crate::json::Schema;
use crate::{Model, Policy, RuntimeConfig, RuntimeEntry};

pub const PRESETS: [(&str, &str); 5] = [
    ("permissive", include_str!("../../presets/permissive.yaml")),
    ("coding", include_str!("../../presets/coding.yaml")),
    ("read-only", include_str!("../../presets/read-only.yaml")),
    ("no-tool", include_str!("../../presets/no-tool.yaml")),
    ("deepseek-harness", include_str!("../../presets/deepseek-harness.yaml")),
];

/// The blocked categories that mean something; any other has no definition to enforce.
pub const ENFORCED_CATEGORIES: [&str; 4] = ["tools", "filesystem", "shell", "network"];

spellings! {
    pub enum SandboxKind {
        Local = "local" | "none",
        Bubblewrap = "bubblewrap",
    }
}

impl SandboxKind {
    pub fn parse(name: &str) -> Result<Self, String> {
        Self::try_from(name.to_owned()).map_err(|_| {
            format!(
                "the sandbox `{name}` is not offered; pass --sandbox bubblewrap or --sandbox local"
            )
        })
    }
}

/// A harness with its inheritance resolved.
#[derive(Debug, Clone)]
pub struct Harness {
    pub name: String,
    pub policy: Policy,
    pub file: HarnessFile,
    pub mcp_servers: Vec<McpServer>,
    pub workflow: Option<Workflow>,
    /// The fields that it sets, as written.
    pub fields: Map<String, Value>,
}

impl Harness {
    fn new(fields: Map<String, Value>) -> Result<Self, workflow::Fault> {
        let mut harness = Self::of_one_agent(fields).map_err(|message| (String::new(), message))?;
        harness.workflow = Workflow::of(&harness.file, &harness.fields)?;
        Ok(harness)
    }

    fn of_one_agent(fields: Map<String, Value>) -> Result<Self, String> {
        let file: HarnessFile =
            serde_json::from_value(fields.clone().into()).map_err(|e| e.to_string())?;
        let limit = file
            .model_policy
            .as_ref()
            .and_then(|models| models.config.as_ref()?.get("max_iterations"));
        if limit.is_some_and(|limit| !limit.is_u64() && !limit.is_null()) {
            return Err("model_policy.config.max_iterations is not a whole number".into());
        }
        let first = file.agents.iter().flatten().next().cloned().unwrap_or_default();
        if let Some(schema) = first.output_schema {
            Schema::new(&schema.into()).map_err(|cause| format!("output_schema: {cause}"))?;
        }
        if first.config.is_some_and(|config| {
            config
                .get("output_retries")
                .is_some_and(|count| count.as_u64().is_none_or(|count| count > 20))
        }) {
            return Err("config.output_retries is a whole number of at most 20".into());
        }
        let mcp_servers = mcp::servers(&fields).map_err(|fault| fault.message)?;
        Ok(Self {
            name: file.name.clone().unwrap_or_default(),
            policy: policy_of(&file, &mcp_servers),
            file,
            mcp_servers,
            workflow: None,
            fields,
        })
    }

    /// The value at a dotted path.
    pub fn field(&self, path: &str) -> Option<&Value> {
        let (section, rest) = path.split_once('.').unwrap_or((path, ""));
        let mut keys = rest.split('.').filter(|key| !key.is_empty());
        let found =
            keys.try_fold(self.fields.get(section)?, |value, key| match key.parse::<usize>() {
                Ok(index) => value.get(index),
                Err(_) => value.get(key),
            });
        found.filter(|value| !value.is_null())
    }

    fn text(&self, path: &str) -> Option<&str> {
        self.field(path)?.as_str().filter(|text| !text.trim().is_empty())
    }

    pub fn texts(&self, path: &str) -> Vec<&str> {
        self.field(path)
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .collect()
    }

    /// A field of the agent. In a workflow, each agent's fields are its own alone.
    fn agent_text(&self, key: &str) -> Option<&str> {
        self.text(&format!("agents.0.{key}")).filter(|_| self.workflow.is_none())
    }

    /// The schema of the agent's answer, and how many corrections it may be asked for.
    pub fn typed_output(&self) -> Option<(&Value, u64)> {
        let schema = self
            .field("agents.0.output_schema")
            .filter(|schema| **schema != Value::Object(Map::new()))?;
        Some((
            schema,
            self.field("agents.0.config.output_retries").and_then(Value::as_u64).unwrap_or(2),
        ))
    }

    /// The host's tools that the agent lists; `None` where it may use them all.
    pub fn host_tools(&self) -> Option<Vec<&str>> {
        self.policy.listed.as_ref()?;
        let listed =
            self.texts("agents.0.tools").into_iter().filter(|_| !self.policy.has_no_tools());
        Some(listed.filter_map(|name| name.strip_prefix(HOST_TOOL)).collect())
    }

    pub fn own_model(&self) -> Option<Model> {
        self.agent_text("model").map(|name| self.qualify(name))
    }

    pub fn own_runtime(&self) -> Option<&str> {
        self.agent_text("config.runtime")
    }

    pub fn system_prompt(&self) -> Option<&str> {
        self.text("agents.0.system_prompt")
    }

    pub fn temperature(&self) -> Option<f64> {
        self.field("model_policy.temperature")?.as_f64()
    }

    pub fn reasoning(&self) -> Option<&str> {
        self.text("model_policy.reasoning")
    }

    /// The most model calls that one turn may make. Zero means no limit.
    pub fn max_iterations(&self) -> Option<u64> {
        let limit = self
            .field("agents.0.max_iterations")
            .or(self.field("model_policy.config.max_iterations"));
        limit?.as_u64().filter(|limit| *limit > 0)
    }

    pub fn sandbox(&self) -> &str {
        self.text("execution_policy.sandbox").unwrap_or("local")
    }

    pub fn model(&self) -> Option<Model> {
        self.agent_text("model")
            .or(self.text("model_policy.primary"))
            .map(|name| self.qualify(name))
    }

    pub fn qualify(&self, model: &str) -> Model {
        Model::parse(
            model,
            self.agent_text("config.provider").or(self.text("model_policy.config.provider")),
        )
    }

    /// The runtime that the harness itself asks for.
    pub fn runtime(&self) -> Option<RuntimeEntry> {
        let name = self.own_runtime().or(self.text("runtime.backend"))?;
        let config = self.field("runtime.config").and_then(Value::as_object);
        let config = config.and_then(|config| shared_config(config).ok()).unwrap_or_default();
        Some(RuntimeEntry { config, ..RuntimeEntry::named(name) })
    }

    /// The harness's own checks that are switched on.
    pub fn check_steps(&self) -> impl Iterator<Item = &CustomStep> {
        let checks = self.file.checks.as_ref().filter(|checks| checks.enabled == Some(true));
        let steps = checks.and_then(|checks| checks.custom_steps.as_ref());
        steps.into_iter().flatten().filter(|step| step.enabled != Some(false))
    }
}

fn shared_config(config: &Map<String, Value>) -> Result<RuntimeConfig, String> {
    let shared =
        config.iter().filter(|(key, _)| RuntimeConfig::SHARED_KEYS.contains(&key.as_str()));
    let shared: Map<String, Value> =
        shared.map(|(key, value)| (key.clone(), value.clone())).collect();
    serde_json::from_value(shared.into()).map_err(|error| format!("runtime.config: {error}"))
}

fn policy_of(file: &HarnessFile, servers: &[McpServer]) -> Policy {
    let written = file.execution_policy.clone().unwrap_or_default();
    let categories = written.blocked_categories.unwrap_or_default().0;
    let open =
        |category: &str| !categories.iter().any(|blocked| blocked.eq_ignore_ascii_case(category));
    let has_tools = file.flavor != Some(Flavor::NoTool) && open("tools");
    let names = file.agents.iter().flatten().next().and_then(|agent| agent.tools.as_ref());
    let names = names.filter(|names| !names.0.iter().any(|name| name == "full"));
    let mcp_tools = names.map(|names| {
        let of_servers =
            names.0.iter().filter(|name| tool_names::kind_of(name) == Some(ToolKind::Mcp));
        of_servers.map(|name| tool_names::mcp_key(name)).collect()
    });
    let for_every_runtime = servers.iter().filter(|server| server.field == MCP_FIELD);
    let listed = match names {
        _ if !has_tools => Some(BTreeSet::new()),
        names => {
            names.map(|names| names.0.iter().filter_map(|name| tool_names::kind_of(name)).collect())
        }
    };
    Policy {
        read: has_tools && written.allow_read.unwrap_or(true) && open("filesystem"),
        write: has_tools && written.allow_write.unwrap_or(false) && open("filesystem"),
        shell: has_tools && written.allow_shell.unwrap_or(false) && open("shell"),
        network: has_tools && written.allow_network.unwrap_or(false) && open("network"),
        listed,
        mcp_tools,
        mcp_servers: for_every_runtime.map(|server| server.name.clone()).collect(),
        allowed_commands: written.allowed_commands.unwrap_or_default(),
        rules: written.permission_rules.unwrap_or_default(),
        profile: written.approval_profile.unwrap_or_default(),
    }
}
