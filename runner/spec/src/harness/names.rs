//! Refuses a tool or a category whose name is a slip, since the restriction would be dropped.
//!
//! A name that is far from all of ours is let through: it may be a runtime's own tool, or one of
//! the format's categories that have no definition.

use super::Invalid;
use super::policy::{ENFORCED_CATEGORIES, pattern_rules};
use crate::file::harness::{Agent, ExecutionPolicy, HarnessFile};
use crate::file::tool_names;
use crate::file::values::Action;
use crate::offered::Offered;
use crate::problem::nearest_hint;

pub(super) fn check(file: &HarnessFile, offered: &Offered) -> Result<(), Invalid> {
    if let Some(policy) = &file.execution_policy {
        check_categories(policy)?;
        check_rules(policy, offered)?;
    }
    file.agents
        .iter()
        .flatten()
        .enumerate()
        .try_for_each(|(index, agent)| check_tools(agent, index))
}

fn check_categories(policy: &ExecutionPolicy) -> Result<(), Invalid> {
    for (index, name) in policy.blocked_categories.iter().flat_map(|list| &list.0).enumerate() {
        let typed = name.to_lowercase();
        let is_near = |known: &&str| {
            strsim::osa_distance(&typed, known) <= 2
                || (typed.len() > 2 && known.starts_with(&typed))
                || typed.strip_suffix("ing") == Some(known)
        };
        let is_tool = tool_names::kind_of(name).is_some();
        let hint = match ENFORCED_CATEGORIES.into_iter().find(is_near) {
            _ if ENFORCED_CATEGORIES.contains(&typed.as_str()) => continue,
            Some(known) => format!("did you mean `{known}`?"),
            None if is_tool => format!("expected one of: {}", ENFORCED_CATEGORIES.join(", ")),
            None => continue,
        };
        let key = format!("execution_policy.blocked_categories.{index}");
        return Err(Invalid::at(
            key,
            format!("`{name}` is no category, and would block nothing; {hint}"),
        ));
    }
    Ok(())
}

fn check_rules(policy: &ExecutionPolicy, offered: &Offered) -> Result<(), Invalid> {
    let listed = policy.permission_rules.iter().flatten().cloned().enumerate();
    let mut rules: Vec<_> = listed
        .map(|(index, rule)| (format!("execution_policy.permission_rules.{index}.tool"), rule))
        .collect();
    if let Some(config) = &policy.config {
        for action in [Action::Deny, Action::Allow] {
            let key = format!("execution_policy.config.{action}_patterns");
            let more = pattern_rules(config, action).map_err(|cause| Invalid::at(&key, cause))?;
            rules.extend(more.into_iter().map(|rule| (key.clone(), rule)));
        }
    }
    for (key, rule) in rules {
        let Some(name) = rule.tool.as_ref().map(|glob| glob.as_str()) else { continue };
        if let Some(known) = tool_names::misspelling_of(name)
            && offered.require("tool", name).is_err()
        {
            let message = format!(
                "`{name}` is no tool, so the rule would match nothing; did you mean `{known}`? If a runtime has a tool of that name, write `{name}*`"
            );
            return Err(Invalid::at(key, message));
        }
    }
    Ok(())
}

fn check_tools(agent: &Agent, index: usize) -> Result<(), Invalid> {
    let Some(tools) = &agent.tools else { return Ok(()) };
    let is_unknown = |name: &String| name != "full" && tool_names::kind_of(name).is_none();
    for (position, name) in tools.0.iter().enumerate().filter(|(_, name)| is_unknown(name)) {
        let message = match tool_names::misspelling_of(name) {
            Some(known) => format!("`{name}` is no tool; did you mean `{known}`?"),
            None if tools.0.iter().all(is_unknown) => format!(
                "no tool on this list has a counterpart here, so the agent would have none (`tools: []` asks for that); for `{name}`, {}",
                nearest_hint(name, tool_names::all())
            ),
            None => continue,
        };
        return Err(Invalid::at(format!("agents.{index}.tools.{position}"), message));
    }
    Ok(())
}
