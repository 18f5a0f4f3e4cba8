//! Works out a harness's [`Policy`] from its `execution_policy`, its flavor and its tool list.

use std::collections::BTreeSet;

use proofmark_evidence::ToolKind;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::mcp::{MCP_FIELD, McpServer};
use crate::file::harness::{Flavor, HarnessFile};
use crate::file::serde_helpers::List;
use crate::file::tool_names;
use crate::file::values::{Action, Pattern, Rule};
use crate::policy::Policy;

/// The blocked categories that mean something; any other has no definition to enforce.
pub(super) const ENFORCED_CATEGORIES: [&str; 4] = ["tools", "filesystem", "shell", "network"];

pub(super) fn policy_of(file: &HarnessFile, servers: &[McpServer]) -> Result<Policy, String> {
    let written = file.execution_policy.clone().unwrap_or_default();
    let config = written.config.unwrap_or_default();
    let rules = [
        pattern_rules(&config, Action::Deny)?,
        written.permission_rules.unwrap_or_default(),
        pattern_rules(&config, Action::Allow)?,
    ];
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
    Ok(Policy {
        read: has_tools && written.allow_read.unwrap_or(true) && open("filesystem"),
        write: has_tools && written.allow_write.unwrap_or(false) && open("filesystem"),
        shell: has_tools && written.allow_shell.unwrap_or(false) && open("shell"),
        network: has_tools && written.allow_network.unwrap_or(false) && open("network"),
        allowed_hosts: written.allowed_hosts,
        listed,
        mcp_tools,
        mcp_servers: for_every_runtime.map(|server| server.name.clone()).collect(),
        allowed_commands: written.allowed_commands.unwrap_or_default(),
        rules: rules.concat(),
        profile: written.approval_profile.unwrap_or_default(),
    })
}

/// The rules that `deny_patterns` or `allow_patterns` stand for. Each item is `REGEX` or
/// `TOOL:REGEX`, and is searched for in a call's arguments.
pub(super) fn pattern_rules(
    config: &Map<String, Value>,
    action: Action,
) -> Result<Vec<Rule>, String> {
    let (key, field) = match action {
        Action::Allow => ("allow_patterns", "execution_policy.config.allow_patterns"),
        _ => ("deny_patterns", "execution_policy.config.deny_patterns"),
    };
    let Some(written) = config.get(key) else { return Ok(Vec::new()) };
    let items = List::<String>::deserialize(written).map_err(|error| format!("{key}: {error}"))?;
    let rule = |item: &String| {
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let (tool, regex) = match item.split_once(':') {
            Some((tool, regex)) if is_name(tool) && !regex.starts_with("//") => (Some(tool), regex),
            _ => (None, item.as_str()),
        };
        let pattern = Pattern::searching(regex).map_err(|error| format!("{key}: {error}"))?;
        let tool = tool.and_then(|name| Pattern::try_from(name.to_owned()).ok());
        Ok(Rule { tool, pattern: Some(pattern), argument: None, action, field: Some(field) })
    };
    items.0.iter().map(rule).collect()
}
