//! What a harness lets an agent do: its [`Policy`], which gives a [`Ruling`] on each tool call.

mod arguments;
mod mcp;
mod rule;

use std::collections::BTreeSet;
use std::path::Path;

use arguments::{COMMAND_ARGUMENTS, PATH_ARGUMENTS, argument, normalize, subject_keys};
use proofmark_evidence::ToolKind;
use proofmark_evidence::payload::ToolCalled;

use crate::file::values::{Action, Approvals, HostRule, Profile, Rule};
use crate::shell;

/// What a policy says of one tool call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ruling {
    /// What happens to the call.
    pub action: Action,
    /// The spec field that decided.
    pub by: &'static str,
}

/// What an agent may do.
#[derive(Debug, Clone)]
pub struct Policy {
    /// Whether it may read and search files.
    pub read: bool,
    /// Whether it may change files.
    pub write: bool,
    /// Whether it may run commands.
    pub shell: bool,
    /// Whether its tools may connect.
    pub network: bool,
    /// All that they may connect to; `None` where the harness has no list.
    pub allowed_hosts: Option<Vec<HostRule>>,
    /// The kinds on the agent's tool list; `None` where there is no list.
    pub listed: Option<BTreeSet<ToolKind>>,
    /// The MCP tools on that list, each as `mcp_SERVER_TOOL`.
    pub mcp_tools: Option<BTreeSet<String>>,
    /// The harness's own MCP servers, whose calls the runner rules on whatever the runtime does.
    pub mcp_servers: Vec<String>,
    /// The words that a command must begin with; empty for any command.
    pub allowed_commands: Vec<String>,
    /// The first that matches a call decides.
    pub rules: Vec<Rule>,
    /// Decides a call that no rule matches.
    pub profile: Profile,
}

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

    /// Whether this kind of tool may be used at all.
    pub fn offers(&self, kind: ToolKind) -> bool {
        self.forbids(kind).is_none()
    }

    /// The same policy under another approval profile.
    pub fn under(&self, profile: Profile) -> Self {
        Self { profile, ..self.clone() }
    }

    /// Whether the model works alone.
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

    /// Rules on a call whose relative paths start from `workspace`.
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
            found.map(|rule| Ruling {
                action: rule.action,
                by: rule.field.unwrap_or("execution_policy.permission_rules"),
            })
        };
        let Some(line) = line.filter(|line| !line.commands.is_empty() || line.opaque) else {
            return first_match(None).unwrap_or(by_profile);
        };
        // A rule against a command also holds inside `env`, `sudo` or `sh -c`. One against every
        // command does not, since it would undo a rule that allows the line as it is written.
        let against = |command: String| {
            let mut rules = self.rules.iter().filter(|rule| rule.names(call));
            let rule = rules.find(|rule| rule.fits(call, Some(&command), workspace))?;
            let is_particular = !rule.fits(call, Some(""), workspace);
            let by = rule.field.unwrap_or("execution_policy.permission_rules");
            (is_particular && rule.action != Action::Allow)
                .then_some(Ruling { action: rule.action, by })
        };
        let inner =
            line.commands.iter().flat_map(|words| shell::wrapped(words)).filter_map(against);
        if let ([words], false) = (&line.commands[..], line.opaque) {
            // One command is tried as it is written, and with its quoting removed.
            let readings = [first_match(None), first_match(Some(&words.join(" ")))];
            let own = readings.into_iter().flatten().max_by_key(|ruling| ruling.action);
            let rulings = inner.chain([own.unwrap_or(by_profile)]);
            return rulings.max_by_key(|ruling| ruling.action).unwrap_or(by_profile);
        }
        // In `git status; rm x`, a rule that allows `git *` speaks for the first command alone.
        let parts = line.commands.iter().map(|words| first_match(Some(&words.join(" "))));
        let whole = first_match(None).filter(|ruling| ruling.action != Action::Allow);
        let unseen = line.opaque.then(|| first_match(Some("")).unwrap_or(by_profile));
        let rulings =
            parts.map(|part| part.unwrap_or(by_profile)).chain(whole).chain(unseen).chain(inner);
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
