//! The one interface through which a trial starts processes.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use proofmark_spec::HostEnv;
use proofmark_spec::variables::expand;
use tokio_util::task::TaskTracker;

use crate::backend::{Backend, Guarantees, Request};
use crate::doors::{Doors, PROXY_PORT};
use crate::egress::{Egress, Origin};
use crate::error::Error;
use crate::files::{HostPath, SandboxPath, Scratch};
use crate::rights::{Access, Layout, Phase, Program};
use crate::supervisor::{Finished, Pipes, Process, Spawn, run_to_end};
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
            stopping: TaskTracker::new(),
        }
    }

    pub fn guarantees(&self) -> Guarantees {
        self.backend.guarantees()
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
        self.backend.inside(path)
    }

    /// The part of a program's path that lies in the workspace, by either of its names.
    pub fn in_workspace<'a>(&self, path: &'a SandboxPath) -> Option<&'a Path> {
        let own = self.inside(&self.scratch.workspace());
        self.layout.workdir.iter().chain([&own]).find_map(|root| path.relative_to(root))
    }

    /// Of the paths that a user's command names, those that it can be shown. One that holds the
    /// caller's home or the trials' directories needs a mount.
    pub fn showable(&self, named: Vec<PathBuf>) -> Vec<HostPath> {
        let home = self.host.home().and_then(|home| home.canonicalize().ok());
        let is_narrow = |real: PathBuf| {
            !self.scratch.root().starts_with(&real)
                && !home.as_ref().is_some_and(|home| home.starts_with(&real))
        };
        let named = named.into_iter().filter(|path| path.canonicalize().is_ok_and(is_narrow));
        named.map(HostPath::new).collect()
    }

    /// The code that these scripts import, which a program that names them is shown too.
    pub fn imported_by(&self, scripts: &[HostPath]) -> Vec<PathBuf> {
        crate::view::imported_by(scripts, &self.host)
    }

    /// Runs a program with no input, until it ends or `limit` has passed.
    pub async fn run(&self, program: &Program, limit: Duration) -> Result<Finished, Error> {
        run_to_end(self.prepare(program)?, limit).await
    }

    /// Starts a program to talk to.
    pub fn spawn(&self, program: &Program) -> Result<(Process, Pipes), Error> {
        self.prepare(program)?.interactive()
    }

    /// Returns once every process that was dropped is gone.
    pub async fn wait_for_stopped(&self) {
        self.stopping.close();
        self.stopping.wait().await;
    }

    fn prepare<'a>(&'a self, program: &'a Program) -> Result<Spawn<'a>, Error> {
        self.scratch.make()?;
        let workspace = program.workspace.clone().unwrap_or_else(|| self.scratch.workspace());
        let access = program.phase.access(self.access);
        let origin = Origin { phase: program.phase, network: access.network };
        let is_proxied = self.guarantees().confines_agents && program.phase != Phase::Setup;
        let egress = self.egress.clone().filter(|_| is_proxied);
        let proxy =
            egress.map(|egress| self.doors.proxy(&self.scratch, egress, origin)).transpose()?;
        let mut variables = self.environment_of(program, &workspace)?;
        if proxy.is_some() {
            variables.extend(proxy_variables(access.network));
            Toolchains::add_java_proxy(&mut variables);
        }
        let confinement = self.backend.confine(&Request {
            program,
            access,
            workspace: &workspace,
            scratch: &self.scratch,
            layout: &self.layout,
            helper: &self.helper,
            host: &self.host,
            toolchains: &self.toolchains,
            proxy: proxy.as_ref(),
            doors: &self.doors,
        })?;
        Ok(Spawn {
            helper: &self.helper,
            confinement,
            argv: &program.argv,
            variables,
            directory: workspace,
            lingers: self.awaits_strays,
            stopping: &self.stopping,
        })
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
/// gateway are reached directly.
fn proxy_variables(network: bool) -> impl Iterator<Item = (String, OsString)> {
    let url = format!("http://127.0.0.1:{PROXY_PORT}");
    let settings = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].map(|name| (name, url.clone()));
    let settings =
        settings.into_iter().chain([("NO_PROXY", "localhost,127.0.0.1,::1,0.0.0.0".into())]);
    settings
        .flat_map(|(name, value)| [(name.to_lowercase(), value.clone()), (name.into(), value)])
        .chain(network.then(|| ("NODE_USE_ENV_PROXY".into(), "1".into())))
        // Its look for a newer npm would be a refusal in every trial.
        .chain([("npm_config_update_notifier".into(), "false".into())])
        .map(|(name, value)| (name, value.into()))
}
