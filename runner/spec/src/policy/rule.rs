//! Which tool calls a [`Rule`] matches.

use std::path::Path;

use proofmark_evidence::ToolKind;
use proofmark_evidence::payload::ToolCalled;

use super::arguments::{COMMAND_ARGUMENTS, PATH_ARGUMENTS, argument, normalize, subject_keys};
use crate::file::tool_names::{self, mcp_key};
use crate::file::values::{Action, Rule};
use crate::json_ext::plain;

impl Rule {
    /// Writing and editing reach the same files, so a rule that guards some against one does against both.
    pub(super) fn names_kind(&self, kind: ToolKind) -> bool {
        let changing = [ToolKind::Write, ToolKind::Edit];
        let guards_files = self.action != Action::Allow
            && self.pattern.as_ref().is_some_and(|pattern| pattern.as_str() != "*");
        match guards_files && changing.contains(&kind) {
            true => changing.into_iter().any(|kind| self.lists(kind)),
            false => self.lists(kind),
        }
    }

    /// Whether its `tool` is none of our names, and so can only be a runtime's own.
    pub fn is_foreign(&self) -> bool {
        !self.is_for_mcp() && !ToolKind::ALL.iter().any(|kind| self.lists(*kind))
    }

    fn lists(&self, kind: ToolKind) -> bool {
        let mut names = tool_names::of_kind(kind).chain([kind.as_str()]);
        self.tool.as_ref().is_none_or(|glob| {
            names.any(|name| glob.matches(name) || glob.as_str().eq_ignore_ascii_case(name))
        })
    }

    /// A name that is none of ours may be a runtime's own name for any tool.
    pub(super) fn may_name(&self, kind: ToolKind) -> bool {
        self.names_kind(kind) || self.is_foreign() || (kind == ToolKind::Mcp && self.is_for_mcp())
    }

    pub(super) fn names(&self, call: &ToolCalled) -> bool {
        let own_names = [call.name.clone(), call.name.to_lowercase(), call.name.replace("__", "_")];
        self.names_kind(call.kind)
            || self.names_mcp_tool(call)
            || self
                .tool
                .as_ref()
                .is_some_and(|glob| own_names.iter().any(|name| glob.matches(name)))
    }

    /// `command` stands in for the call's own, where one part of a chain is being ruled on.
    pub(super) fn fits(&self, call: &ToolCalled, command: Option<&str>, workspace: &Path) -> bool {
        let pattern = self.pattern.as_ref().filter(|pattern| pattern.as_str() != "*");
        let named = self.argument.as_deref().filter(|name| !matches!(*name, "" | "*"));
        if pattern.is_none() && named.is_none() {
            return true;
        }
        let wanted = |key: &str| match named {
            None => {
                // The model chooses a file's content and a command's description freely, so they
                // can bring a call under a strict rule but never under a lenient one.
                let keys = subject_keys(call.kind);
                let is_subject = argument(&call.arguments, keys)
                    .map_or(call.kind != ToolKind::Shell, |_| keys.contains(&key));
                self.action != Action::Allow || is_subject
            }
            Some(name) => {
                name == key
                    || [&PATH_ARGUMENTS[..], &COMMAND_ARGUMENTS]
                        .iter()
                        .any(|same| same.contains(&name) && same.contains(&key))
            }
        };
        let Some(arguments) = call.arguments.as_object() else {
            // Arguments that the runtime hides are taken to be the ones that a strict rule is about.
            let hidden = call.arguments.is_null() && self.action != Action::Allow;
            return hidden || pattern.is_some_and(|glob| glob.matches(&plain(&call.arguments)));
        };
        arguments.iter().filter(|(key, _)| wanted(key)).any(|(key, value)| {
            let Some(pattern) = pattern else { return true };
            let text = plain(value);
            if PATH_ARGUMENTS.contains(&key.as_str()) {
                let full = normalize(&workspace.join(&text));
                let relative = full.strip_prefix(workspace).unwrap_or(&full);
                let strict_forms = [full.to_string_lossy(), text.as_str().into()];
                pattern.matches(&relative.to_string_lossy())
                    || (self.action != Action::Allow
                        && strict_forms.iter().any(|form| pattern.matches(form)))
            } else if COMMAND_ARGUMENTS.contains(&key.as_str()) {
                pattern.matches(command.unwrap_or(text.trim()))
            } else if let Some(flag) = value.as_bool() {
                // The format's own implementation compares with Python's spelling.
                pattern.matches(&text) || pattern.matches(if flag { "True" } else { "False" })
            } else {
                pattern.matches(&text)
            }
        })
    }

    fn is_for_mcp(&self) -> bool {
        self.tool.as_ref().is_some_and(|glob| glob.as_str().starts_with("mcp_"))
    }

    fn names_mcp_tool(&self, call: &ToolCalled) -> bool {
        let parts = call.name.strip_prefix("mcp__").and_then(|rest| rest.split_once("__"));
        let (Some(glob), Some((server, tool))) = (&self.tool, parts) else { return false };
        let mut names = vec![format!("mcp_{server}_{tool}"), mcp_key(&call.name)];
        // A strict rule also holds under the shorter names that servers and runtimes show.
        if self.action != Action::Allow && self.is_foreign() {
            names.extend([
                tool.to_owned(),
                format!("{server}_{tool}"),
                format!("{server}__{tool}"),
            ]);
        }
        names.iter().any(|name| glob.matches(name))
    }
}
