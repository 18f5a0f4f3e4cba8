//! Resolves a harness, runtime and model against this machine.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use proofmark_gateway::{Providers, Upstream};
use proofmark_sandbox::{Backend, Machine};
use proofmark_spec::harness::SandboxKind;
use proofmark_spec::{Case, Cell, Check, HostEnv, Model, RuntimeConfig, Step, Suite, Wire};
use serde_json::{Map, Value};

use super::binding::{Binding, ModelAccess, START_IT};
use super::login;
use super::servers::ServerSettings;
use crate::catalog::{Catalog, Descriptor, Install, Locator, Missing, Origin, ProtocolName};
use crate::finding::{Finding, Subject};
use crate::hooks::Hooks;
use crate::vendor::{self, Overrides};

/// Binds cells, sharing what it learns about the machine among them.
pub struct Binder {
    /// The replies will come from a recording, so no key is needed.
    pub replaying: bool,
    /// The cells are probes; see [`Binding::probing`].
    pub probing: bool,
    /// For a replay, each model of the recording with each format that it was asked in.
    pub recorded_wires: HashSet<(String, String)>,
    pub hooks: Arc<Hooks>,
    /// The keys that the host gave.
    supplied: Mutex<Vec<String>>,
    machine: Arc<Machine>,
    locator: Locator,
    pub(super) providers: Providers,
}

impl Binder {
    pub fn new(machine: &Arc<Machine>) -> Self {
        Self {
            replaying: false,
            probing: false,
            recorded_wires: HashSet::new(),
            hooks: Arc::default(),
            supplied: Mutex::default(),
            machine: machine.clone(),
            locator: Locator::new(machine),
            providers: Providers::new(machine.env.clone()),
        }
    }

    pub fn host(&self) -> &HostEnv {
        &self.machine.env
    }

    /// Finds a runtime that has no configuration.
    pub async fn locate(&self, descriptor: &Descriptor) -> Result<Install, Missing> {
        self.locator.locate(descriptor, Vec::new(), None).await
    }

    pub fn provider_keys(&self) -> Vec<String> {
        [self.providers.keys(), self.supplied.lock().clone()].concat()
    }

    pub async fn bind(&self, cell: &Cell, suite: &Suite) -> Binding {
        let mut binding = self.bind_agent(cell, suite).await;
        for member in cell.harness.workflow.iter().flat_map(|workflow| &workflow.members) {
            binding
                .team
                .push(Arc::new(self.bind_agent(&cell.of_member(member, suite), suite).await));
        }
        binding
    }

    async fn bind_agent(&self, cell: &Cell, suite: &Suite) -> Binding {
        let (backend, version) = cell.runtime.backend_and_version();
        let of_host = self
            .hooks
            .runtimes
            .contains_key(backend)
            .then(|| Arc::new(Descriptor::of_host(backend)));
        let known = of_host.or_else(|| Catalog::get(backend));
        let described = known.clone().map(|descriptor| describe(descriptor, cell)).transpose();
        let misconfigured = described.as_ref().err().cloned();
        let unknown = || Arc::new(Descriptor { name: backend.to_owned(), ..Descriptor::default() });
        let descriptor = described.ok().flatten().or(known.clone()).unwrap_or_else(unknown);
        let (overrides, misconfigured) =
            match vendor::of(&descriptor).map(|vendor| vendor.overrides(cell)).transpose() {
                Ok(overrides) => (overrides.unwrap_or_default(), misconfigured),
                Err(refusal) => (Overrides::default(), misconfigured.or(Some(refusal))),
            };

        let mut command = cell.runtime.config.argv();
        command.extend(overrides.program.clone().filter(|_| command.is_empty()));
        let config = &cell.runtime.config;
        let is_elsewhere = descriptor.protocol == ProtocolName::Http && command.is_empty();
        let install = match known {
            Some(_) if is_elsewhere && config.url.is_some() => {
                Ok(Install { argv: Vec::new(), version: None, origin: Origin::Config, root: None })
            }
            Some(framework) if config.agent.is_some() => {
                self.locator.locate(&framework, command, version).await
            }
            Some(_) => self.locator.locate(&descriptor, command, version).await,
            None => Err(Missing {
                reason: format!("Proofmark has no runtime `{backend}`"),
                fix: "choose another with --runtime".into(),
            }),
        };
        let model = overrides.model.clone().unwrap_or_else(|| cell.model.clone());
        let spoken = spoken_wires(&descriptor, &cell.runtime.config);
        let access = match config.login.is_on() {
            _ if is_elsewhere && self.replaying => Err(Finding::refused(
                Subject::Runtime,
                "the model wire of a running service is not seen, so it cannot be replayed",
                START_IT,
            )),
            _ if is_elsewhere => Ok(ModelAccess::Elsewhere),
            true => login::access(&descriptor, config.login, &model, self),
            false => self
                .upstream(&descriptor, &spoken, &model, suite, &overrides)
                .map(ModelAccess::Gateway),
        };
        let wire = match &access {
            Ok(ModelAccess::Gateway(upstream)) => self.wire(&spoken, upstream, &model),
            _ => spoken.first().copied().unwrap_or(Wire::Chat),
        };
        let is_budgeted = suite.budget.trial.is_set() || suite.budget.run.is_set();
        let access = match access {
            Ok(ModelAccess::Login { .. }) if is_budgeted => Err(Finding::refused(
                "budget",
                "with a login, requests do not pass the gateway that keeps it",
                "use a key",
            )),
            Ok(ModelAccess::Elsewhere) if is_budgeted => Err(Finding::refused(
                "budget",
                "a running service's requests do not pass the gateway that keeps it",
                START_IT,
            )),
            access => access,
        };
        let sandbox = match SandboxKind::parse(&cell.sandbox) {
            Ok(kind @ SandboxKind::Auto)
                if !starts_processes(&descriptor, cell, suite, is_elsewhere) =>
            {
                Ok(self.machine.backend_if_needed(kind).await)
            }
            _ => self.sandbox(&cell.sandbox).await,
        };
        Binding {
            cell: cell.clone(),
            mcp: ServerSettings::of(&cell.harness, &descriptor, &self.machine.env),
            descriptor,
            install,
            model,
            access,
            wire,
            sandbox,
            host: self.machine.env.clone(),
            probing: self.probing,
            hooks: self.hooks.clone(),
            team: Vec::new(),
            overrides,
            suite_hosts: suite.allowed_hosts.clone(),
            misconfigured,
        }
    }

    /// How the runner itself reaches a model, as for a `judge` check.
    pub fn direct(&self, model: &Model, suite: &Suite) -> Result<(Upstream, Wire), Finding> {
        let descriptor = Catalog::get("builtin").expect("it is built in");
        let upstream =
            self.upstream(&descriptor, &descriptor.wires, model, suite, &Default::default())?;
        let offered = match &upstream {
            Upstream::Provider(endpoint) => endpoint.wires(model.name().unwrap_or_default()),
            _ => vec![Wire::Chat],
        };
        let wire = self.wire(&offered, &upstream, model);
        Ok((upstream, wire))
    }

    /// The format that a runtime is told to speak: one that needs no translation, if it has one.
    fn wire(&self, spoken: &[Wire], upstream: &Upstream, model: &Model) -> Wire {
        let mut ranked = spoken.to_vec();
        if let (Upstream::Provider(endpoint), Some(name)) = (upstream, model.name()) {
            let offered = endpoint.wires(name);
            ranked.sort_by_key(|wire| {
                let was_recorded =
                    self.recorded_wires.contains(&(name.to_owned(), wire.to_string()));
                (!was_recorded, endpoint.insists_on(name) != Some(*wire), !offered.contains(wire))
            });
        }
        ranked.first().copied().unwrap_or(Wire::Chat)
    }

    fn upstream(
        &self,
        descriptor: &Descriptor,
        spoken: &[Wire],
        model: &Model,
        suite: &Suite,
        overrides: &Overrides,
    ) -> Result<Upstream, Finding> {
        let refuse = |detail: String, fix: &str| Finding::refused(Subject::Model, detail, fix);
        if descriptor.wires.is_empty() && descriptor.login.is_some() {
            return Err(refuse(
                format!("{} cannot be pointed at the gateway", descriptor.name),
                "set `config.login: exposed_to_agent` on its entry",
            ));
        }
        model
            .check(&suite.providers)
            .map_err(|problem| refuse(problem, "choose a model with --model"))?;
        let Model::Hosted { provider, .. } = model else { return Ok(Upstream::Scripted) };
        let mut endpoint = self
            .providers
            .get(provider, suite.providers.get(provider))
            .expect("the model was checked");
        if overrides.base_url.is_some() || overrides.api_key.is_some() {
            endpoint = Arc::new(
                endpoint.redirected(overrides.base_url.as_deref(), overrides.api_key.as_deref()),
            );
        }
        if let Some(keys) = &self.hooks.keys {
            endpoint = Arc::new(endpoint.keyed_by(|address| keys(provider, address)));
            self.supplied.lock().extend(endpoint.key().map(str::to_owned));
            if endpoint.lacks_key() && !self.replaying {
                return Err(Finding::refused(
                    Subject::Credentials,
                    format!("the host has no key for {model}"),
                    "choose another model",
                ));
            }
        }
        if spoken.is_empty() {
            let detail = format!("{} speaks none of the formats in `config.wire`", descriptor.name);
            return Err(refuse(detail, "correct it"));
        }
        if let Some(variable) = endpoint.lacks_address().filter(|_| !self.replaying) {
            let fix =
                format!("set {variable}, or give `{provider}` a `base_url` under `providers`");
            return Err(refuse(format!("the address of `{provider}` is not known"), &fix));
        }
        if let Some(variable) =
            endpoint.key_source().filter(|_| endpoint.lacks_key() && !self.replaying)
        {
            let fix = format!("set {variable}, or use --model scripted");
            return Err(Finding::refused(
                Subject::Credentials,
                format!("{model} needs a key, and {variable} is not set"),
                &fix,
            ));
        }
        Ok(Upstream::Provider(endpoint))
    }

    /// The backend of the sandbox of that name, if it works here.
    pub async fn sandbox(&self, name: &str) -> Result<Arc<dyn Backend>, Finding> {
        const FIELD: &str = "execution_policy.sandbox";
        let Ok(kind) = SandboxKind::parse(name) else {
            let detail = format!("the sandbox `{name}` is not offered");
            return Err(Finding::refused(FIELD, detail, "pass --sandbox auto"));
        };
        let backend = self.machine.backend(kind).await;
        backend.map_err(|missing| Finding::refused(FIELD, missing.cause, &missing.fix))
    }
}

/// Whether a trial is sure to start a process. A model's call to the shell cannot be foreseen.
fn starts_processes(
    descriptor: &Descriptor,
    cell: &Cell,
    suite: &Suite,
    is_elsewhere: bool,
) -> bool {
    let runs_commands = |case: &Case| {
        let mut steps = case.turns.iter().flat_map(|turn| &turn.script);
        case.setup.is_some()
            || case.leaf_checks().any(|check| matches!(check, Check::Command { .. }))
            || (cell.harness.policy.shell
                && matches!(cell.model, Model::Scripted(_))
                && steps.any(|step| matches!(step, Step::Shell { .. })))
    };
    let is_program = !descriptor.is_in_process() && descriptor.protocol != ProtocolName::Host;
    (is_program && !is_elsewhere) || suite.cases.shapes().any(runs_commands)
}

/// The descriptor as the cell's harness and runtime entry shape it.
fn describe(descriptor: Arc<Descriptor>, cell: &Cell) -> Result<Arc<Descriptor>, Finding> {
    if cell.runtime.config.agent.is_some() {
        let mut fields = cell.runtime.config.row.clone().unwrap_or_default();
        fields.extend([
            ("name".into(), descriptor.name.as_str().into()),
            ("title".into(), descriptor.title.as_str().into()),
        ]);
        return customized("own-agent", fields);
    }
    let variant = vendor::of(&descriptor).and_then(|vendor| vendor.variant(&cell.harness));
    let own_fields = cell.runtime.config.row.clone();
    if variant.is_none() && own_fields.is_none() {
        return Ok(descriptor);
    }
    customized(variant.unwrap_or(&descriptor.name), own_fields.unwrap_or_default())
}

fn customized(name: &str, fields: Map<String, Value>) -> Result<Arc<Descriptor>, Finding> {
    Catalog::customized(name, fields)
        .map(Arc::new)
        .map_err(|error| Finding::refused("config.row", error, "correct it"))
}

fn spoken_wires(descriptor: &Descriptor, config: &RuntimeConfig) -> Vec<Wire> {
    match &config.wire.0[..] {
        [] => descriptor.wires.clone(),
        chosen => chosen.iter().copied().filter(|wire| descriptor.wires.contains(wire)).collect(),
    }
}
