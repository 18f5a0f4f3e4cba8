//! Resolves a harness, runtime and model against this machine.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use proofmark_gateway::{Providers, Upstream};
use proofmark_sandbox::{Backend, Machine, USE_FULL_SANDBOX};
use proofmark_spec::harness::SandboxKind;
use proofmark_spec::{Cell, HostEnv, Model, RuntimeConfig, Suite, Wire};

use crate::catalog::{Locator, ProtocolName};
use crate::{
    Binding, Catalog, Finding, Hooks, Install, Missing, ModelAccess, Row, deepseek, mcp, pydanticai,
};

/// Binds cells, sharing what it learns about the machine among them.
pub struct Binder {
    /// The replies will come from a recording, so no key is needed.
    pub replaying: bool,
    pub probing: bool,
    pub hooks: Arc<Hooks>,
    /// The keys that the host gave.
    supplied: Mutex<Vec<String>>,
    machine: Arc<Machine>,
    locator: Locator,
    providers: Providers,
}

impl Binder {
    pub fn new(machine: &Arc<Machine>) -> Self {
        Self {
            replaying: false,
            probing: false,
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
    pub async fn locate(&self, row: &Row) -> Result<Install, Missing> {
        self.locator.locate(row, Vec::new(), None).await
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
        let of_host =
            self.hooks.runtimes.contains_key(backend).then(|| Arc::new(Row::of_host(backend)));
        let known = of_host.or_else(|| Catalog::row(backend));
        let described = known.clone().map(|row| describe(row, cell)).transpose();
        let misconfigured = described.as_ref().err().cloned();
        let unknown = || Arc::new(Row { name: backend.to_owned(), ..Row::default() });
        let (row, deepseek) = described
            .ok()
            .flatten()
            .unwrap_or_else(|| (known.clone().unwrap_or_else(unknown), Default::default()));

        let mut command = cell.runtime.config.argv();
        command.extend(deepseek.runtime_bin.clone().filter(|_| command.is_empty()));
        let install = match known {
            Some(_) => self.locator.locate(&row, command, version).await,
            None => Err(Missing {
                reason: format!("Proofmark has no runtime `{backend}`"),
                fix: "choose another with --runtime".into(),
            }),
        };
        let model = deepseek.model(&cell.model);
        let spoken = spoken_wires(&row, &cell.runtime.config);
        let access = match cell.runtime.config.login {
            true if self.replaying => Err(Finding::refused(
                "credentials",
                "with a login the model wire is not seen, so it cannot be replayed",
                "use a key",
            )),
            true => login(&row, &model, &self.machine.env),
            false => {
                self.upstream(&row, &spoken, &model, suite, &deepseek).map(ModelAccess::Gateway)
            }
        };
        let offered = match &access {
            Ok(ModelAccess::Gateway(Upstream::Provider(endpoint))) => endpoint.wires(),
            _ => spoken.clone(),
        };
        let wire = spoken.into_iter().find(|wire| offered.contains(wire)).unwrap_or(Wire::Chat);
        let is_budgeted = suite.budget.trial.is_set() || suite.budget.run.is_set();
        let access = match access {
            Ok(ModelAccess::Login { .. }) if is_budgeted => Err(Finding::refused(
                "budget",
                "with a login, requests do not pass the gateway that keeps it",
                "use a key",
            )),
            access => access,
        };
        let sandbox = self.sandbox(&cell.sandbox).await;
        let extras = match row.name == pydanticai::NAME {
            true => pydanticai::Extras::of(cell),
            false => Ok(Default::default()),
        };
        Binding {
            cell: cell.clone(),
            mcp: mcp::Settings::of(&cell.harness, &row, &self.machine.env),
            row,
            install,
            model,
            access,
            wire,
            sandbox,
            host: self.machine.env.clone(),
            probing: self.probing,
            hooks: self.hooks.clone(),
            team: Vec::new(),
            deepseek,
            misconfigured: misconfigured.or(extras.clone().err()),
            pydanticai: extras.unwrap_or_default(),
        }
    }

    /// How the runner itself reaches a model, as for a `judge` check.
    pub fn direct(&self, model: &Model, suite: &Suite) -> Result<(Upstream, Wire), Finding> {
        let row = Catalog::row("builtin").expect("it is built in");
        let upstream = self.upstream(&row, &row.wires, model, suite, &Default::default())?;
        let wire = match &upstream {
            Upstream::Provider(endpoint) => endpoint.wires()[0],
            _ => Wire::Chat,
        };
        Ok((upstream, wire))
    }

    fn upstream(
        &self,
        row: &Row,
        spoken: &[Wire],
        model: &Model,
        suite: &Suite,
        deepseek: &deepseek::Settings,
    ) -> Result<Upstream, Finding> {
        let refuse = |detail: String, fix: &str| Finding::refused("model", detail, fix);
        if row.wires.is_empty() && row.login.is_some() {
            return Err(refuse(
                format!("{} cannot be pointed at the gateway", row.name),
                "set `config.login: true` on its entry",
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
        if deepseek.base_url.is_some() || deepseek.api_key.is_some() {
            endpoint = Arc::new(
                endpoint.redirected(deepseek.base_url.as_deref(), deepseek.api_key.as_deref()),
            );
        }
        if let Some(keys) = &self.hooks.keys {
            endpoint = Arc::new(endpoint.keyed_by(|address| keys(provider, address)));
            self.supplied.lock().extend(endpoint.key().map(str::to_owned));
            if endpoint.lacks_key() && !self.replaying {
                return Err(Finding::refused(
                    "credentials",
                    format!("the host has no key for {model}"),
                    "choose another model",
                ));
            }
        }
        let list =
            |wires: &[Wire]| wires.iter().map(|wire| wire.as_str()).collect::<Vec<_>>().join(", ");
        if !spoken.iter().any(|wire| endpoint.wires().contains(wire)) {
            let detail = format!(
                "{} speaks the wire format {}, and `{provider}` speaks {}",
                row.name,
                list(spoken),
                list(&endpoint.wires())
            );
            return Err(refuse(
                detail,
                "choose another model, or leave the pair out with `exclude`",
            ));
        }
        if let Some(variable) =
            endpoint.key_variable().filter(|_| endpoint.lacks_key() && !self.replaying)
        {
            let fix = format!("set {variable}, or use --model scripted");
            return Err(Finding::refused(
                "credentials",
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
            return Err(Finding::refused(FIELD, detail, USE_FULL_SANDBOX));
        };
        let backend = self.machine.backend(kind).await;
        backend.map_err(|missing| Finding::refused(FIELD, missing.cause, &missing.fix))
    }
}

/// The row as the cell's harness and runtime entry shape it.
fn describe(row: Arc<Row>, cell: &Cell) -> Result<(Arc<Row>, deepseek::Settings), Finding> {
    let deepseek = match row.protocol {
        ProtocolName::Deepseek => deepseek::Settings::of(&cell.harness)
            .map_err(|error| Finding::refused(deepseek::FIELD, error, "correct it"))?,
        _ => deepseek::Settings::default(),
    };
    let name =
        if deepseek.profile.as_deref() == Some("acp") { "deepseek-harness-acp" } else { &row.name };
    if name == row.name && cell.runtime.config.row.is_none() {
        return Ok((row, deepseek));
    }
    let customized = Catalog::customized(name, cell.runtime.config.row.clone().unwrap_or_default());
    Ok((
        Arc::new(customized.map_err(|error| Finding::refused("config.row", error, "correct it"))?),
        deepseek,
    ))
}

fn spoken_wires(row: &Row, config: &RuntimeConfig) -> Vec<Wire> {
    match &config.wire.0[..] {
        [] => row.wires.clone(),
        chosen => chosen.iter().copied().filter(|wire| row.wires.contains(wire)).collect(),
    }
}

fn login(row: &Row, model: &Model, host: &HostEnv) -> Result<ModelAccess, Finding> {
    let refuse = |detail: String, fix: &str| Finding::refused("credentials", detail, fix);
    let kept = row.login.as_ref().ok_or_else(|| {
        refuse(format!("{} has no login of its own", row.name), "remove `config.login`")
    })?;
    if matches!(model, Model::Scripted(_)) {
        return Err(refuse(
            "with `config.login` the model is real, and cannot be scripted".into(),
            "name one as provider/name",
        ));
    }
    let home = host.home().unwrap_or(Path::new(""));
    let files: Vec<PathBuf> =
        kept.files.iter().map(PathBuf::from).filter(|file| home.join(file).is_file()).collect();
    let variables: Vec<String> =
        kept.variables.iter().filter(|name| host.raw_variable(name).is_some()).cloned().collect();
    if files.is_empty() && variables.is_empty() {
        let places: Vec<String> = kept
            .files
            .iter()
            .map(|file| format!("~/{file}"))
            .chain(kept.variables.clone())
            .collect();
        return Err(refuse(
            format!("no login was found in {}", places.join(" or ")),
            &format!("log in to {} first", row.title),
        ));
    }
    Ok(ModelAccess::Login { files, variables })
}
