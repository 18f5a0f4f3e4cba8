//! One harness, runtime and model, resolved against this machine.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use proofmark_gateway::{Dialect, Endpoint, Upstream};
use proofmark_sandbox::{Backend, Guarantees, HostPath, Phase, Program, Sandbox, editable_roots};
use proofmark_spec::harness::{McpServer, SandboxKind};
use proofmark_spec::{Cell, Control, HostEnv, HostRule, Model, Wire};

use super::dialect::ScriptDialect;
use super::servers::ServerSettings;
use super::{login, service};
use crate::catalog::ProtocolName;
use crate::catalog::{Capability, Descriptor, Install, Missing, Setting};
use crate::finding::Finding;
use crate::hooks::Hooks;
use crate::vendor::{self, Overrides};

/// How long a runtime may take over its handshake, within the trial's own timeout.
const HANDSHAKE: Duration = Duration::from_secs(120);
const EXIT_GRACE: Duration = Duration::from_secs(1);

/// The fix for what cannot be seen of a service that already runs.
pub(crate) const START_IT: &str = "have Proofmark start the service, with `config.command`";

/// How a runtime reaches its model.
#[derive(Clone)]
pub enum ModelAccess {
    Gateway(Upstream),
    /// The caller's own login: these files of their home, and these variables.
    Login {
        files: Vec<PathBuf>,
        variables: Vec<String>,
    },
    /// It is a service that already runs, and calls whatever model it does.
    Elsewhere,
}

/// All that is known of a cell before a trial of it starts. What cannot be had is kept as its refusal.
pub struct Binding {
    pub cell: Cell,
    /// The runtime's descriptor, with the entry's `config.row` laid over it.
    pub descriptor: Arc<Descriptor>,
    pub install: Result<Install, Missing>,
    /// The cell's, unless the harness's own route overrides it.
    pub model: Model,
    pub access: Result<ModelAccess, Finding>,
    pub wire: Wire,
    /// What confines its processes.
    pub sandbox: Result<Arc<dyn Backend>, Finding>,
    pub host: HostEnv,
    /// It is being measured, so a control that is known to fail is tried and not refused.
    pub probing: bool,
    pub hooks: Arc<Hooks>,
    /// For a workflow, one for each of its members. They run, and this binding does not.
    pub team: Vec<Arc<Binding>>,
    /// What the harness's section for the runtime's vendor changes.
    pub(crate) overrides: Overrides,
    pub(crate) mcp: ServerSettings,
    /// The suite's `allowed_hosts`.
    pub(crate) suite_hosts: Option<Vec<HostRule>>,
    /// Configuration that could not be understood.
    pub(crate) misconfigured: Option<Finding>,
}

impl Binding {
    /// The bindings that run: this one, or those of a workflow's agents, each with its id.
    pub fn agents(&self) -> Vec<(&str, &Self)> {
        let Some(workflow) = &self.cell.harness.workflow else { return vec![("", self)] };
        let members =
            workflow.members.iter().zip(&self.team).filter(|(member, _)| member.step.is_none());
        members.map(|(member, binding)| (&*member.id, &**binding)).collect()
    }

    /// The fallbacks that the runtime itself goes through, within one turn.
    pub fn native_fallbacks(&self) -> &[String] {
        &self.overrides.fallbacks
    }

    /// How the gateway is to read this runtime's requests, and to write its tool calls.
    /// `prompts` are the case's own, which are never taken for a request for a title.
    /// The workspace is given as the runner and as the runtime find it.
    pub fn dialect(
        &self,
        (workspace, inside): (PathBuf, PathBuf),
        prompts: Vec<String>,
    ) -> Box<dyn Dialect> {
        Box::new(ScriptDialect {
            descriptor: self.descriptor.clone(),
            policy: self.cell.harness.policy.clone(),
            workspace,
            inside,
            prompts,
            shell: Default::default(),
        })
    }

    /// The MCP servers of its harness, and those of a task of which it may use some tool.
    pub fn servers_with(&self, tasks: Vec<McpServer>) -> Vec<McpServer> {
        let is_used = |server: &McpServer| {
            self.cell.harness.policy.lists_mcp_server(&server.name)
                && self.mcp.servers.iter().all(|own| own.name != server.name)
        };
        self.mcp.servers.iter().cloned().chain(tasks.into_iter().filter(is_used)).collect()
    }

    /// Its program and the files that this reads, before any trial's own arguments. `None` where it
    /// is no program.
    pub fn program(&self, sandbox: &Sandbox) -> Option<Program> {
        let (install, config) = (self.install.as_ref().ok()?, &self.cell.runtime.config);
        install.argv.first().filter(|_| !self.is_in_process())?;
        // Such as a settings file, or a program that the agent starts.
        let named = config.env.values().map(PathBuf::from);
        let mut reads =
            sandbox.showable(named.filter(|path| path.is_absolute() && path.is_file()).collect());
        reads.extend(install.root.iter().chain(&config.manifest).map(HostPath::new));
        let starts = self.descriptor.node.map(|_| "node".to_owned()).into_iter().collect();
        Some(Program {
            reads,
            starts,
            import_roots: self.import_roots(),
            ..Program::new([&install.argv[..], &config.args].concat(), Phase::Tool)
        })
    }

    /// Where a user's own Python agent imports its code from, beside its script's directory.
    pub fn import_roots(&self) -> Vec<PathBuf> {
        let program = self.install.as_ref().ok().and_then(|install| install.argv.first());
        let Some(program) = program.filter(|_| self.descriptor.opaque) else { return Vec::new() };
        let own = self.cell.runtime.config.import_root.clone();
        own.into_iter().chain(editable_roots(program.as_ref())).collect()
    }

    /// Its tools are ours, so each call is ruled on by [`Permissions`](crate::Permissions).
    pub fn lends_tools(&self) -> bool {
        self.descriptor.borrows_tools()
    }

    /// It is part of Proofmark, and starts no program.
    pub fn is_in_process(&self) -> bool {
        self.descriptor.is_in_process()
    }

    /// Whether the harness's system prompt can reach the model.
    pub fn takes_system_prompt(&self) -> bool {
        self.applies(Setting::SystemPrompt)
    }

    /// A user's own manifest decides its prompts and settings itself.
    pub(crate) fn applies(&self, setting: Setting) -> bool {
        self.descriptor.controls.applies.contains(&setting)
            && self.cell.runtime.config.manifest.is_none()
    }

    /// It goes to its vendor with the caller's login, around the gateway.
    pub fn uses_login(&self) -> bool {
        self.cell.runtime.config.login.is_on()
            && !self.descriptor.login.as_ref().is_some_and(|login| login.chatgpt)
    }

    /// The files of the caller's home that its own gets a copy of.
    pub fn login_files(&self) -> &[PathBuf] {
        match &self.access {
            Ok(ModelAccess::Login { files, .. }) => files,
            _ => &[],
        }
    }

    /// It is a service that already runs, so nothing is seen of it but its answers.
    pub fn is_elsewhere(&self) -> bool {
        self.descriptor.protocol == ProtocolName::Http && self.cell.runtime.config.command.is_none()
    }

    /// The provider that its requests go to.
    pub fn endpoint(&self) -> Option<&Endpoint> {
        match &self.access {
            Ok(ModelAccess::Gateway(upstream)) => upstream.endpoint(),
            _ => None,
        }
    }

    /// What its sandbox promises, or would if it worked here.
    pub fn guarantees(&self) -> Guarantees {
        match &self.sandbox {
            Ok(backend) => backend.guarantees(),
            Err(_) => {
                Guarantees::of(SandboxKind::parse(&self.cell.sandbox).unwrap_or(SandboxKind::Auto))
            }
        }
    }

    /// The whole runtime is confined, and not only the tools that Proofmark starts. No sandbox holds
    /// a runtime that is the embedding program's own code, or a service that already runs.
    pub fn is_sandboxed(&self) -> bool {
        self.guarantees().confines_agents
            && self.descriptor.protocol != ProtocolName::Host
            && !self.is_elsewhere()
    }

    /// What holds in its trials, in the evidence's words.
    pub fn guarantees_listed(&self) -> Vec<String> {
        let words = self.guarantees().listed().into_iter();
        let whole = self.agents().iter().all(|(_, agent)| agent.is_sandboxed());
        let words = whole.then_some("runtime").into_iter().chain(words);
        words.filter(|_| self.sandbox.is_ok()).map(str::to_owned).collect()
    }

    /// The name that the runtime is told.
    pub fn model_name(&self) -> &str {
        self.model.name().or(self.descriptor.scripted_model.as_deref()).unwrap_or("scripted")
    }

    /// Whether its sessions can do this.
    pub fn offers(&self, capability: Capability) -> bool {
        (self.descriptor.capabilities.contains(&capability)
            && !self.overrides.lacks.contains(&capability))
            || (capability == Capability::Permissions && self.claims(Control::Approvals))
    }

    /// Whether the runtime's entry says that the agent keeps this part of a policy.
    pub(crate) fn claims(&self, control: Control) -> bool {
        self.cell.runtime.config.enforces.contains(&control)
    }

    /// A limit on the handshake, within the trial's own timeout.
    pub fn handshake_timeout(&self) -> Duration {
        self.overrides.handshake_timeout.unwrap_or(HANDSHAKE)
    }

    /// A limit on one turn, within the trial's own timeout.
    pub fn turn_timeout(&self) -> Option<Duration> {
        self.overrides.turn_timeout
    }

    pub(crate) fn exit_grace(&self) -> Duration {
        self.overrides.exit_grace.unwrap_or(EXIT_GRACE).min(Duration::from_secs(30))
    }

    /// Credentials that only this binding knows of, to be kept out of the evidence.
    pub fn secrets(&self) -> Vec<String> {
        let in_harness = vendor::ALL.iter().filter_map(|vendor| vendor.secret(&self.cell.harness));
        let mut secrets: Vec<String> = in_harness.collect();
        secrets.extend(self.mcp.secrets.iter().cloned());
        secrets.extend(service::secrets(&self.cell.runtime.config, &self.host));
        if let Ok(ModelAccess::Login { files, variables }) = &self.access {
            secrets.extend(
                variables.iter().filter_map(|name| self.host.variable(name).map(str::to_owned)),
            );
            let home = self.host.home().unwrap_or(std::path::Path::new(""));
            let texts = files.iter().filter_map(|file| std::fs::read(home.join(file)).ok());
            secrets.extend(texts.flat_map(|text| login::tokens_in(&text)));
        }
        secrets
    }
}
