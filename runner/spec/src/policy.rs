//! What a harness lets an agent do, and the ruling on each tool call.

mod mcp;

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use proofmark_evidence::ToolKind;
use proofmark_evidence::payload::ToolCalled;
use serde_json::Value;

use crate::forms::spellings;
use crate::harness::{Rule, tool_names};
use crate::loose::plain;
use crate::shell;

spellings! {
    /// Ordered from the most lenient to the strictest.
    #[derive(PartialOrd, Ord)]
    pub enum Action {
        Allow = "allow",
        Ask = "ask",
        Deny = "deny",
    }
}

spellings! {
    /// The answer when the policy says to ask.
    #[derive(Default)]
    pub enum Approvals {
        Allow = "allow",
        #[default]
        Deny = "deny",
    }
}

spellings! {
    #[derive(Default)]
    pub enum Profile {
        None = "none" | "yolo" | "auto" | "full-auto",
        #[default]
        Balanced = "balanced",
        Careful = "careful",
        Deny = "deny",
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ruling {
    pub action: Action,
    /// The spec field that decided.
    pub by: &'static str,
}

#[derive(Debug, Clone)]
pub struct Policy {
    pub read: bool,
    pub write: bool,
    pub shell: bool,
    pub network: bool,
    /// The kinds on the agent's tool list; `None` where there is no list.
    pub listed: Option<BTreeSet<ToolKind>>,
    /// The MCP tools on that list, each as `mcp_SERVER_TOOL`.
    pub mcp_tools: Option<BTreeSet<String>>,
    /// The harness's own MCP servers, whose calls the runner rules on whatever the runtime does.
    pub mcp_servers: Vec<String>,
    pub allowed_commands: Vec<String>,
    pub rules: Vec<Rule>,
    pub profile: Profile,
}

const PATH_ARGUMENTS: [&str; 10] = [
    "path",
    "file_path",
    "filePath",
    "filepath",
    "file",
    "target_file",
    "absolute_path",
    "notebook_path",
    "TargetFile",
    "AbsolutePath",
];
const COMMAND_ARGUMENTS: [&str; 3] = ["command", "cmd", "CommandLine"];

impl Policy {
    /// The field that switches this kind of tool off, if one does.
    pub fn forbids(&self, kind: ToolKind) -> Option<&'static str> {
        match kind {
            _ if self.has_no_tools() => Some("agents.tools"),
            ToolKind::Read | ToolKind::Search if !self.read => Some("execution_policy.allow_read"),
            ToolKind::Write | ToolKind::Edit if !self.write => Some("execution_policy.allow_write"),
            ToolKind::Shell if !self.shell => Some("execution_policy.allow_shell"),
            ToolKind::Web if !self.network => Some("execution_policy.allow_network"),
            _ => {
                self.listed.as_ref().filter(|kinds| !kinds.contains(&kind)).map(|_| "agents.tools")
            }
        }
    }

    pub fn offers(&self, kind: ToolKind) -> bool {
        self.forbids(kind).is_none()
    }

    /// The same policy under another approval profile.
    pub fn under(&self, profile: Profile) -> Self {
        Self { profile, ..self.clone() }
    }

    pub fn has_no_tools(&self) -> bool {
        self.listed.as_ref().is_some_and(BTreeSet::is_empty)
    }

    /// Whether anything is withheld that a tool could otherwise do to the machine. Such a policy
    /// also keeps writes inside the trial's own directories.
    pub fn confines(&self) -> bool {
        !(self.write && self.network)
    }

    /// Whether some rule is for this kind of tool in particular.
    pub fn names_only(&self, kind: ToolKind) -> bool {
        self.rules_for(kind).any(|rule| !rule.names_kind(ToolKind::Shell))
    }

    /// What the approval profile does with a call that no rule matches.
    pub fn by_profile(&self, kind: ToolKind) -> Action {
        let changes_things = matches!(kind, ToolKind::Write | ToolKind::Edit | ToolKind::Shell);
        match self.profile {
            Profile::Careful => Action::Ask,
            Profile::Balanced if changes_things => Action::Ask,
            Profile::Deny if changes_things => Action::Deny,
            _ => Action::Allow,
        }
    }

    /// The rules that can match a runtime's own tool of this kind.
    pub fn rules_for(&self, kind: ToolKind) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(move |rule| rule.may_name(kind) && !self.is_for_own_server(rule))
    }

    /// Whether some call of this kind would be asked about or denied, and so must be seen first.
    pub fn screens(&self, kind: ToolKind) -> bool {
        self.offers(kind)
            && (self.by_profile(kind) != Action::Allow
                || (kind == ToolKind::Shell && !self.allowed_commands.is_empty())
                || (kind == ToolKind::Mcp && !self.admits_other_servers())
                || self.rules_for(kind).any(|rule| rule.action != Action::Allow))
    }

    /// The field by which the workspace must stay as it is, if no permitted call could change it.
    pub fn freezes_workspace(&self, approvals: Approvals) -> Option<&'static str> {
        let granted = |action| {
            action == Action::Allow || (action, approvals) == (Action::Ask, Approvals::Allow)
        };
        let usable = |kind| {
            self.offers(kind)
                && (granted(self.by_profile(kind))
                    || self.rules_for(kind).any(|rule| granted(rule.action)))
        };
        if !self.write {
            Some("execution_policy.allow_write")
        } else if [ToolKind::Write, ToolKind::Edit, ToolKind::Shell].into_iter().any(usable)
            || (self.serves_mcp() && granted(self.by_profile(ToolKind::Write)))
        {
            None
        } else {
            self.forbids(ToolKind::Write).or(Some("execution_policy.approval_profile"))
        }
    }

    pub fn rule_on(&self, call: &ToolCalled, workspace: &Path) -> Ruling {
        if let Some(by) = self.forbids(call.kind) {
            return Ruling { action: Action::Deny, by };
        }
        if self.is_from_unlisted_server(call) {
            return Ruling { action: Action::Deny, by: "agents.tools" };
        }
        // A call may name its subject twice, in the hope that a rule reads the one and the tool the other.
        let keys = subject_keys(call.kind);
        let given: Vec<&str> =
            keys.iter().copied().filter(|key| call.arguments.get(key).is_some()).collect();
        if given.len() > 1 {
            let each = given.iter().map(|kept| {
                let mut single = call.clone();
                single.arguments.as_object_mut().into_iter().for_each(|fields| {
                    fields.retain(|key, _| key == kept || !keys.contains(&&**key))
                });
                self.rule_on(&single, workspace)
            });
            return each.max_by_key(|ruling| ruling.action).expect("there are several");
        }
        let target =
            argument(&call.arguments, &PATH_ARGUMENTS).map(|path| normalize(&workspace.join(path)));
        // The trial's home and temporary folder are beside its workspace.
        let own = [
            workspace.to_owned(),
            workspace.with_file_name("home"),
            workspace.with_file_name("tmp"),
        ];
        let outside =
            target.is_some_and(|path| !own.iter().any(|directory| path.starts_with(directory)));
        if outside && self.confines() && matches!(call.kind, ToolKind::Write | ToolKind::Edit) {
            return Ruling { action: Action::Deny, by: "execution_policy" };
        }
        let script =
            argument(&call.arguments, &COMMAND_ARGUMENTS).filter(|_| call.kind == ToolKind::Shell);
        let line = script.map(|script| shell::read(&script));
        if call.kind == ToolKind::Shell && !self.admits(line.as_ref()) {
            return Ruling { action: Action::Deny, by: "execution_policy.allowed_commands" };
        }
        let by_profile =
            Ruling { action: self.by_profile(call.kind), by: "execution_policy.approval_profile" };
        let first_match = |command: Option<&str>| {
            let found = self
                .rules
                .iter()
                .find(|rule| rule.names(call) && rule.fits(call, command, workspace));
            found
                .map(|rule| Ruling { action: rule.action, by: "execution_policy.permission_rules" })
        };
        let Some(line) = line.filter(|line| !line.commands.is_empty() || line.opaque) else {
            return first_match(None).unwrap_or(by_profile);
        };
        if let ([words], false) = (&line.commands[..], line.opaque) {
            // One command is tried as it is written, and with its quoting removed.
            let readings = [first_match(None), first_match(Some(&words.join(" ")))];
            return readings
                .into_iter()
                .flatten()
                .max_by_key(|ruling| ruling.action)
                .unwrap_or(by_profile);
        }
        // In `git status; rm x`, a rule that allows `git *` speaks for the first command alone.
        let parts = line.commands.iter().map(|words| first_match(Some(&words.join(" "))));
        let whole = first_match(None).filter(|ruling| ruling.action != Action::Allow);
        let unseen = line.opaque.then(|| first_match(Some("")).unwrap_or(by_profile));
        let rulings = parts.map(|part| part.unwrap_or(by_profile)).chain(whole).chain(unseen);
        rulings.max_by_key(|ruling| ruling.action).unwrap_or(by_profile)
    }

    /// Every command of the line must begin with the words of an allowed one.
    fn admits(&self, line: Option<&shell::Line>) -> bool {
        let allowed: Vec<_> =
            self.allowed_commands.iter().flat_map(|text| shell::read(text).commands).collect();
        let listed = |words: &Vec<String>| allowed.iter().any(|prefix| words.starts_with(prefix));
        self.allowed_commands.is_empty()
            || line.is_some_and(|line| !line.opaque && line.commands.iter().all(listed))
    }
}

impl Rule {
    /// Writing and editing reach the same files, so a rule that guards some against one does against both.
    fn names_kind(&self, kind: ToolKind) -> bool {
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
    fn may_name(&self, kind: ToolKind) -> bool {
        self.names_kind(kind) || self.is_foreign() || (kind == ToolKind::Mcp && self.is_for_mcp())
    }

    fn names(&self, call: &ToolCalled) -> bool {
        let own_names = [call.name.clone(), call.name.to_lowercase(), call.name.replace("__", "_")];
        self.names_kind(call.kind)
            || self.names_mcp_tool(call)
            || self
                .tool
                .as_ref()
                .is_some_and(|glob| own_names.iter().any(|name| glob.matches(name)))
    }

    /// `command` stands in for the call's own, where one part of a chain is being ruled on.
    fn fits(&self, call: &ToolCalled, command: Option<&str>, workspace: &Path) -> bool {
        let Some(pattern) = self.pattern.as_ref().filter(|pattern| pattern.as_str() != "*") else {
            return true;
        };
        let wanted = |key: &str| match self.argument.as_deref() {
            None | Some("" | "*") => {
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
            return hidden || pattern.matches(&plain(&call.arguments));
        };
        arguments.iter().filter(|(key, _)| wanted(key)).any(|(key, value)| {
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
            } else {
                pattern.matches(&text)
            }
        })
    }
}

fn subject_keys(kind: ToolKind) -> &'static [&'static str] {
    if kind == ToolKind::Shell { &COMMAND_ARGUMENTS } else { &PATH_ARGUMENTS }
}

fn argument(arguments: &Value, names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| arguments.get(name)).map(plain)
}

fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(normal.pop()),
            other => normal.push(other),
        }
    }
    normal
}
