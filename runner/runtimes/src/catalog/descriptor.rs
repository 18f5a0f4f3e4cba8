//! A runtime, described as data. `docs/adding-a-runtime.md` explains each field.

use std::collections::BTreeMap;

use proofmark_evidence::{ToolKind, words};
use proofmark_spec::{Control, Wire};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::own_tools;

words! {
    /// Something that a session may be able to do beyond taking a prompt.
    pub enum Capability {
        Resume = "resume",
        Steer = "steer",
        Fork = "fork",
        Interrupt = "interrupt",
        Compact = "compact",
        Configure = "configure",
        History = "history",
        Permissions = "permissions",
        Images = "images",
        Detach = "detach",
    }
}

words! {
    /// How Proofmark talks to a runtime.
    #[derive(Default)]
    pub enum ProtocolName {
        Builtin = "builtin",
        Claude = "claude-stream-json",
        Codex = "codex-app-server",
        #[default]
        Acp = "acp",
        Deepseek = "deepseek-json-rpc",
        Antigravity = "antigravity-stream-json",
        /// A program that is given a prompt, and prints its answer.
        Command = "command",
        Http = "http",
        /// A runtime that the embedding program registered.
        Host = "host",
    }
}

words! {
    /// A harness setting that a runtime may be able to apply.
    pub enum Setting {
        SystemPrompt = "system_prompt",
        Temperature = "temperature",
        Reasoning = "reasoning",
    }
}

/// How to install, start, restrict and understand one runtime. A spec calls it a `row`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Descriptor {
    pub name: String,
    pub title: String,
    pub aliases: Vec<String>,
    pub protocol: ProtocolName,
    /// It has been built from documents, and its real binary has never run.
    pub unverified: bool,
    /// It stands for any agent, so nothing is known of it but what its entry and handshake say.
    pub generic: bool,
    /// It tells of nothing but its answer, and may name any model. So its calls are read from the
    /// model wire, and its requests go to the trial's model.
    pub opaque: bool,
    /// The key under a harness's `runtime.config` that holds settings for it; see `vendor/`.
    pub(crate) vendor: Option<String>,
    /// It can run a manifest of the user's, from `config.manifest`.
    pub(crate) takes_manifest: bool,
    pub package: Option<Package>,
    /// How to get it, where there is no package.
    pub(crate) install_hint: Option<String>,
    /// Its executable's name.
    pub(crate) program: Option<String>,
    /// The oldest major version of Node that it runs on.
    pub node: Option<u64>,
    /// Each as `os-arch`; empty for any.
    pub(crate) platforms: Vec<String>,
    /// The embedded script that runs a framework.
    pub(crate) bridge: Option<String>,
    /// Most preferred first.
    pub wires: Vec<Wire>,
    /// The name that it is told under the plain `scripted` model.
    pub(crate) scripted_model: Option<String>,
    pub capabilities: Vec<Capability>,
    pub(crate) controls: Controls,
    /// Its own names for the tools of each kind.
    pub(crate) tools: BTreeMap<ToolKind, Vec<String>>,
    /// For each script step, the calls that could make it, best first.
    pub(crate) calls: BTreeMap<String, Vec<Value>>,
    /// The same for what only some runtimes can do, which a script calls as `@NAME`. The templates
    /// are filled from the step's arguments, and have the names of the tools on offer as `offered`.
    pub(crate) actions: BTreeMap<String, Vec<Value>>,
    /// What comes before the id of an open shell in a tool's result. `actions` have it as `shell`.
    pub(crate) shell_id_after: Option<String>,
    /// It refuses to change a file that it has not read.
    pub(crate) reads_before_changing: bool,
    /// It gives each message whole, and never streams.
    pub(crate) whole_messages: bool,
    pub(crate) side_requests: Vec<SideRequest>,
    /// How the lines begin, in its prompts and tool results, that a replay should not compare.
    pub volatile_lines: Vec<String>,
    /// The instruction files that it loads by itself.
    pub instruction_files: Vec<String>,
    /// The folder of its home from which it loads skills.
    pub skills: Option<String>,
    /// The folders of a workspace from which it loads them too.
    pub workspace_skills: Vec<String>,
    /// What it leaves in a workspace, which the diff skips.
    pub litter: Vec<String>,
    pub login: Option<Login>,
    pub(crate) launch: LaunchTemplate,
    pub(crate) acp: AcpQuirks,
    pub(crate) mcp: McpHabits,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Package {
    pub npm: Option<String>,
    pub pypi: Option<String>,
    /// The pinned release.
    pub version: String,
    /// Further pinned requirements, for the pinned release.
    pub(crate) with: Vec<String>,
    /// A glob for an executable inside the install, to prefer to the package's usual one.
    pub(crate) executable: Option<String>,
    /// A `command` and `env` to run once, to finish the install.
    pub(crate) prepare: Value,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Controls {
    /// The kinds of tool that it can be started without.
    pub removes: Vec<ToolKind>,
    /// The kinds that it can be made to ask about, every time, before it acts.
    pub asks: Vec<ToolKind>,
    /// What its own sandbox can keep from its shell: `allow_write`, `allow_network` or both.
    pub shell_sandbox: Vec<Control>,
    /// What it claims to keep from its shell, and does not. `run` refuses these; a probe tries them.
    pub disproved: Vec<Control>,
    /// The programs that its sandbox needs.
    pub sandbox_needs: Vec<String>,
    /// Workspace settings that would loosen its sandbox: for each file, words that give them away.
    pub loosened_by: BTreeMap<String, Vec<String>>,
    /// Its only way to read a file is its shell.
    pub reads_by_shell: bool,
    pub applies: Vec<Setting>,
}

/// A request is beside the task if it fits every field that is set.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SideRequest {
    pub no_tools: bool,
    pub text: Option<String>,
    pub forced_tool: Option<String>,
    pub without_header: Option<String>,
    /// A header's name, and text in its value.
    pub header: Option<(String, String)>,
}

/// Where a person's own login is kept.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Login {
    /// It is the runner's own ChatGPT login, which the gateway adds.
    pub chatgpt: bool,
    /// The variable that names a descriptor, from which it reads the first of `variables` instead.
    pub by_pipe: Option<String>,
    /// How to get a login, where that is not by signing in to the program.
    pub advice: Option<String>,
    /// Relative to the home directory.
    pub files: Vec<String>,
    pub variables: Vec<String>,
    /// Its vendor's hosts, which it reaches even where the policy allows no network.
    pub hosts: Vec<proofmark_spec::HostRule>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LaunchTemplate {
    pub args: Vec<Value>,
    pub env: Map<String, Value>,
    /// By path in the fresh home. A mapping is written in the format that its extension names.
    pub files: Map<String, Value>,
    /// Embedded scripts to put in `.proofmark` in the fresh home.
    pub scripts: Vec<String>,
    /// The file that takes a runtime entry's `settings`.
    pub settings_file: Option<String>,
    pub session: Value,
    pub after_open: Vec<Value>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AcpQuirks {
    /// It opens a tool call with only some of its arguments. A call with none is always waited for.
    pub late_arguments: bool,
    /// It keeps from its model a prompt's blocks that are meant for the user. A prompt that it took
    /// for a slash command is then sent again behind such a block.
    pub hides_user_blocks: bool,
    /// It is asked to show its subagents as child sessions, which a turn then waits for.
    pub child_sessions: bool,
    /// It always says when a child is idle, though not always that it is running.
    pub reports_idle_children: bool,
    pub subagent_notices: Option<SubagentNotices>,
    /// How a subagent call's result begins when the subagent goes on in the background, on a runtime
    /// that ends its turn without waiting for it.
    pub unawaited_subagent: Option<String>,
    /// The counts at the end of a turn cover the whole session, as the specification has it.
    pub cumulative_usage: bool,
    /// The method to `authenticate` by. Otherwise it is one that takes a key, or the only one.
    pub auth_method: Option<String>,
    /// It leaves out a call's arguments, which are then taken from the model wire.
    pub hides_arguments: bool,
    /// Message text that begins like this is the runtime's own, not the model's.
    pub notices: Vec<String>,
    /// A call that ends under this title failed, whatever its status.
    pub failure_titles: Vec<String>,
    /// A permission request with this argument asks to leave the runtime's sandbox.
    pub escape_arguments: Vec<String>,
    /// Goes before a model's name when the model is switched.
    pub model_prefix: String,
    /// It switches models by `session/set_model`, though it lists a model option.
    pub set_model_request: bool,
    pub compact_command: Option<String>,
    /// A request of its own that takes a `sessionId` and a `prompt` while a turn runs.
    pub steer_request: Option<String>,
}

/// How an agent that has no child sessions tells of subagents, which a turn then waits for.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SubagentNotices {
    /// The notification, whose parameters are like those of `session/update`.
    pub method: String,
    /// The two kinds of update.
    pub started: String,
    pub finished: String,
    /// The update's field that holds the subagent's id.
    pub id: String,
    /// Its field that says that the agent will take a further turn, to read the subagent's report.
    pub wakes: String,
    /// The kind of update that ends such a turn.
    pub turn_ended: String,
}

/// How an outside agent takes the harness's MCP servers. A descriptor without `names` takes none.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct McpHabits {
    /// Templates over `server` and `tool`, for the names that it gives a tool.
    pub names: Vec<Value>,
    /// It takes them in ACP's `mcpServers`. Otherwise its `launch` passes them on.
    pub in_session: bool,
    /// Its session opens before it has the tools, so the prompt waits until it has asked for them.
    pub connects_in_background: bool,
    pub through: Option<Carrier>,
}

/// One tool that calls all the others.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Carrier {
    pub tool: String,
    /// Its arguments that hold the other tool's name, and that tool's arguments.
    pub name: String,
    pub arguments: String,
}

impl Descriptor {
    /// Whether it is any program or service, which need not ask the model that it is given.
    pub fn may_bring_its_model(&self) -> bool {
        matches!(self.protocol, ProtocolName::Command | ProtocolName::Http)
    }

    /// The folder of its home in which skills are installed.
    pub fn skills_folder(&self) -> &str {
        self.skills.as_deref().unwrap_or(".agents/skills")
    }

    pub(crate) fn of_host(name: &str) -> Self {
        Self {
            name: name.into(),
            protocol: ProtocolName::Host,
            wires: vec![Wire::Chat, Wire::Anthropic, Wire::Responses, Wire::Gemini],
            capabilities: vec![Capability::Interrupt],
            controls: Controls { applies: vec![Setting::SystemPrompt], ..Controls::default() },
            ..Self::default()
        }
    }

    /// It is part of Proofmark, and starts no program.
    pub fn is_in_process(&self) -> bool {
        self.protocol == ProtocolName::Builtin
    }

    /// It is the user's own, so its entry's `config.enforces` is all that is known of its controls.
    pub(crate) fn is_self_declared(&self) -> bool {
        self.generic || self.protocol == ProtocolName::Host
    }

    /// The kind of the tool that it knows by this name.
    pub fn kind_of(&self, tool: &str) -> Option<ToolKind> {
        if self.borrows_tools()
            && let kind = own_tools::kind_of(tool)
            && kind != ToolKind::Other
        {
            return Some(kind);
        }
        let listed = self.tools.iter().find(|(_, names)| names.iter().any(|name| name == tool));
        listed.map(|(kind, _)| *kind).or(tool.starts_with("mcp_").then_some(ToolKind::Mcp))
    }

    /// Its tools are ours, run in Rust.
    pub(crate) fn borrows_tools(&self) -> bool {
        self.is_in_process() || self.bridge.is_some()
    }
}
