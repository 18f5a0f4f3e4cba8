//! The one interface through which a trial starts processes.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use proofmark_spec::HostEnv;
use proofmark_spec::variables::expand;
use tokio_util::task::TaskTracker;

use crate::backend::{Backend, Guarantees, Request};
use crate::container::{Container, Tenancy};
use crate::doors::{Doors, PROXY_PORT};
use crate::egress::{Egress, Origin};
use crate::error::Error;
use crate::files::{HostPath, SandboxPath, Scratch};
use crate::rights::{Access, FRONT_ARGUMENT, Layout, Mount, Phase, Program};
use crate::supervisor::{
    Confinement, Finished, HELPER_ARGUMENT, Pipes, Process, Spawn, run_to_end,
};
use crate::view::Toolchains;

/// GitHub sweeps up a job's stray processes by `RUNNER_TRACKING_ID`.
const ALWAYS_PASSED: [&str; 2] = ["PATH", "RUNNER_TRACKING_ID"];

/// The caller's variables that are named, and nothing else of the caller's.
pub fn minimal_environment<'a>(
    host: &HostEnv,
    passed: impl IntoIterator<Item = &'a String>,
) -> BTreeMap<String, OsString> {
    let names = ALWAYS_PASSED.into_iter().chain(passed.into_iter().map(String::as_str));
    let mut environment = BTreeMap::from([("LANG".to_owned(), "C.UTF-8".into())]);
    environment
        .extend(names.filter_map(|name| Some((name.to_owned(), host.raw_variable(name)?.into()))));
    environment
}

/// Where one agent's processes run, or one grader's: fresh directories, a minimal environment, and a
/// backend that holds each program to the rights of its phase.
#[derive(Clone)]
pub struct Sandbox {
    pub scratch: Arc<Scratch>,
    /// The environment of every program, beside HOME and TMPDIR.
    pub variables: BTreeMap<String, OsString>,
    /// What the harness gives the agent. The other phases' rights follow from it.
    pub access: Access,
    pub layout: Layout,
    /// A check will ask what was left running, so nothing is hurried on its way out.
    pub awaits_strays: bool,
    /// Rules on connections. With none, nothing outside can be reached.
    pub egress: Option<Arc<dyn Egress>>,
    backend: Arc<dyn Backend>,
    host: HostEnv,
    toolchains: Arc<Toolchains>,
    helper: HostPath,
    doors: Arc<Doors>,
    tenancy: Option<Arc<Tenancy>>,
    /// Processes that were dropped while running, and are being stopped.
    stopping: TaskTracker,
}

impl Sandbox {
    pub(crate) fn new(
        backend: Arc<dyn Backend>,
        scratch: Arc<Scratch>,
        host: HostEnv,
        toolchains: Arc<Toolchains>,
        helper: HostPath,
    ) -> Self {
        Self {
            scratch,
            variables: minimal_environment(&host, []),
            access: Access::FULL,
            layout: Layout::default(),
            awaits_strays: false,
            egress: None,
            backend,
            host,
            toolchains,
            helper,
            doors: Arc::default(),
            tenancy: None,
            stopping: TaskTracker::new(),
        }
    }

    pub fn guarantees(&self) -> Guarantees {
        self.backend.guarantees()
    }

    /// Has its programs run in this container, where the image's PATH and language hold.
    pub fn enter(&mut self, container: Arc<Container>) {
        let usual = minimal_environment(&self.host, []);
        self.variables.retain(|name, value| usual.get(name) != Some(value));
        self.tenancy = Some(Arc::new(Tenancy::new(container)));
    }

    /// The container that it has entered.
    pub fn container(&self) -> Option<&Arc<Container>> {
        self.tenancy.as_ref().map(|tenancy| &tenancy.container)
    }

    /// Shows a program that already runs what the runner has since put in its home or its
    /// temporary folder.
    pub async fn hand_over(&self) -> Result<(), Error> {
        match &self.tenancy {
            Some(tenancy) => tenancy.push_own(self).await,
            None => Ok(()),
        }
    }

    /// A directory in which a named pipe joins the runner to a program.
    pub fn pipes(&self) -> HostPath {
        self.container().map_or_else(|| self.scratch.temporary(), |container| container.pipes())
    }

    /// Sets a task's variables. A value that is `${NAME}` is taken from those that are already set,
    /// so that a task cannot help itself to a key.
    pub fn add_task_variables(&mut self, written: &BTreeMap<String, String>) -> Result<(), Error> {
        let mut added = Vec::new();
        for (name, value) in written {
            let mut value = value.clone();
            if value.starts_with("${") && value.ends_with('}') {
                let passed =
                    |name: &str| Some(self.variables.get(name)?.to_string_lossy().into_owned());
                let filled = expand(&value, passed);
                if let Some(name) = filled.unset.first() {
                    return Err(Error::UnsetVariable { name: name.to_string() });
                }
                value = filled.text;
            }
            added.push((name.clone(), value.into()));
        }
        self.variables.extend(added);
        Ok(())
    }

    /// Where a program finds one of the paths that it is shown.
    pub fn inside(&self, path: &HostPath) -> SandboxPath {
        self.container()
            .map_or_else(|| SandboxPath::new(&**path), |container| container.inside(path))
    }

    /// The part of a program's path that lies in the workspace.
    pub fn in_workspace<'a>(&self, path: &'a SandboxPath) -> Option<&'a Path> {
        path.relative_to(&self.inside(&self.scratch.workspace()))
    }

    /// Whether a path that a command names means a file of this machine, and not one of an image.
    pub fn is_callers(&self, path: &Path) -> bool {
        self.tenancy.is_none() || self.layout.project.iter().any(|root| path.starts_with(root))
    }

    /// Of the paths that a user's command names, those that it can be shown. One that holds the
    /// caller's home or the trials' directories needs a mount.
    pub fn showable(&self, named: Vec<PathBuf>) -> Vec<HostPath> {
        let home = self.host.home().and_then(|home| home.canonicalize().ok());
        let is_narrow = |real: PathBuf| {
            !self.scratch.root().starts_with(&real)
                && !home.as_ref().is_some_and(|home| home.starts_with(&real))
        };
        let named = named
            .into_iter()
            .filter(|path| self.is_callers(path) && path.canonicalize().is_ok_and(is_narrow));
        named.map(HostPath::new).collect()
    }

    /// The variables that name the caller's own proxy.
    pub(crate) fn callers_proxy(&self) -> impl Iterator<Item = (String, OsString)> {
        let named =
            self.host.variables().filter(|(name, _)| name.to_lowercase().ends_with("_proxy"));
        named.map(|(name, value)| (name.to_owned(), value.into()))
    }

    /// The code that these scripts import, which a program that names them is shown too.
    pub fn imported_by(&self, scripts: &[HostPath]) -> Vec<PathBuf> {
        crate::view::imported_by(scripts, &self.host)
    }

    /// Runs a program with no input, until it ends or `limit` has passed.
    pub async fn run(&self, program: &Program, limit: Duration) -> Result<Finished, Error> {
        let finished = run_to_end(self.prepare(program).await?, limit).await?;
        if let Some(tenancy) = &self.tenancy {
            Box::pin(tenancy.conclude(self, program)).await?;
        }
        Ok(finished)
    }

    /// Starts a program to talk to.
    pub async fn spawn(&self, program: &Program) -> Result<(Process, Pipes), Error> {
        self.prepare(program).await?.interactive().await
    }

    /// Starts a program on a pseudo-terminal that was made for it. What the returned stream has
    /// comes from the sandbox itself.
    pub async fn spawn_on(
        &self,
        program: &Program,
        terminal: std::os::fd::OwnedFd,
    ) -> Result<(Process, tokio::process::ChildStderr), Error> {
        let (process, _, stderr) = self.prepare(program).await?.start(Some(terminal)).await?;
        Ok((process, stderr))
    }

    /// Returns once every process that was dropped is gone.
    pub async fn wait_for_stopped(&self) {
        self.stopping.close();
        self.stopping.wait().await;
    }

    async fn prepare(&self, program: &Program) -> Result<Spawn<'_>, Error> {
        self.scratch.make()?;
        let mut spawn = Spawn {
            helper: &self.helper,
            confinement: Confinement::None,
            argv: program.argv.clone(),
            variables: BTreeMap::new(),
            directory: program.workspace.clone().unwrap_or_else(|| self.scratch.workspace()),
            lingers: self.awaits_strays,
            stopping: &self.stopping,
            occupancy: self.scratch.occupy(),
        };
        match &self.tenancy {
            Some(tenancy) => {
                let (inside, argv) = Box::pin(tenancy.prepare(self, program)).await?;
                (spawn.confinement, spawn.argv) = (Confinement::Container(inside), argv);
            }
            None => {
                (spawn.confinement, spawn.variables) = self.confine(program, &spawn.directory)?
            }
        }
        let added = spawn.argv.len() - program.argv.len();
        for (index, text) in &program.texts {
            spawn.argv[added + index].clone_from(text);
        }
        if let Some(port) = program.serves {
            let here = || vec![self.helper.to_string_lossy().into_owned()];
            let helper = self.container().map_or_else(here, |container| container.helper());
            spawn.argv = [
                helper,
                vec![HELPER_ARGUMENT.into(), FRONT_ARGUMENT.into(), port.to_string()],
                spawn.argv,
            ]
            .concat();
        }
        Ok(spawn)
    }

    fn confine(
        &self,
        program: &Program,
        workspace: &HostPath,
    ) -> Result<(Confinement, BTreeMap<String, OsString>), Error> {
        let access = program.phase.access(self.access);
        let origin = Origin { phase: program.phase, network: access.network };
        let is_proxied = self.guarantees().confines_agents && program.phase != Phase::Setup;
        let egress = self.egress.clone().filter(|_| is_proxied);
        let proxy =
            egress.map(|egress| self.doors.proxy(&self.scratch, egress, origin)).transpose()?;
        let mut variables = self.environment_of(program, workspace)?;
        if proxy.is_some() {
            variables.extend(proxy_variables(PROXY_PORT, access.network, &[]));
            Toolchains::add_java_proxy(&mut variables);
        }
        let mut layout = Cow::Borrowed(&self.layout);
        if program.serves.is_some() {
            layout.to_mut().mounts.push(Mount { source: self.helper.clone(), writable: false });
        }
        let confinement = self.backend.confine(&Request {
            program,
            access,
            workspace,
            scratch: &self.scratch,
            layout: &layout,
            helper: &self.helper,
            host: &self.host,
            toolchains: &self.toolchains,
            proxy: proxy.as_ref(),
            doors: &self.doors,
        })?;
        Ok((confinement, variables))
    }

    fn environment_of(
        &self,
        program: &Program,
        workspace: &Path,
    ) -> Result<BTreeMap<String, OsString>, Error> {
        let folders = [("HOME", self.scratch.home()), ("TMPDIR", self.scratch.temporary())];
        let mut all =
            BTreeMap::from(folders.map(|(name, path)| (name.into(), self.inside(&path).into())));
        all.extend(self.toolchains.prepare(&self.scratch, program.phase)?);
        all.extend(self.toolchains.pins_for(workspace));
        all.extend(self.variables.clone());
        // The gateway is reached directly, whatever proxy the suite passes on.
        if self.variables.keys().any(|name| name.to_lowercase().ends_with("_proxy")) {
            for name in ["NO_PROXY", "no_proxy"] {
                let mut hosts = OsString::from("127.0.0.1,localhost,");
                hosts.extend(self.variables.get(name).cloned());
                all.insert(name.into(), hosts);
            }
        }
        all.extend(program.variables.clone());
        Ok(all)
    }
}

/// Points a program at our proxy, in place of any that the suite passes on. Its own servers and the
/// gateway are reached directly, by these names too.
pub(crate) fn proxy_variables(
    port: u16,
    network: bool,
    hosts: &[String],
) -> impl Iterator<Item = (String, OsString)> + use<> {
    let url = format!("http://127.0.0.1:{port}");
    let direct = [&["localhost,127.0.0.1,::1,0.0.0.0".to_owned()], hosts].concat().join(",");
    let settings = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].map(|name| (name, url.clone()));
    let settings = settings.into_iter().chain([("NO_PROXY", direct)]);
    settings
        .flat_map(|(name, value)| [(name.to_lowercase(), value.clone()), (name.into(), value)])
        .chain(network.then(|| ("NODE_USE_ENV_PROXY".into(), "1".into())))
        // Its look for a newer npm would be a refusal in every trial.
        .chain([("npm_config_update_notifier".into(), "false".into())])
        .map(|(name, value)| (name, value.into()))
}
