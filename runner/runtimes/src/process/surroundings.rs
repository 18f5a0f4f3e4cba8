//! What a trial's processes start with: a minimal environment, fresh directories, and confinement.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use tokio::process::Command;
use tokio_util::task::TaskTracker;

use super::helper::Order;
use super::{Bubblewrap, Finished, HELPER_ARGUMENT, Landlock, Process, View};
use crate::Scratch;

/// GitHub sweeps up a job's stray processes by `RUNNER_TRACKING_ID`.
const ALWAYS_PASSED: [&str; 2] = ["PATH", "RUNNER_TRACKING_ID"];

/// The caller's variables that are named, and nothing else of the caller's.
pub fn minimal_environment<'a>(
    passed: impl IntoIterator<Item = &'a String>,
) -> BTreeMap<String, OsString> {
    let names = ALWAYS_PASSED.into_iter().chain(passed.into_iter().map(String::as_str));
    let mut environment = BTreeMap::from([("LANG".to_owned(), "C.UTF-8".into())]);
    environment.extend(names.filter_map(|name| Some((name.to_owned(), std::env::var_os(name)?))));
    environment
}

/// What holds one process.
pub enum Confinement {
    /// Only the trial's sandbox, if it has one.
    Sandbox(View),
    Landlock(Landlock),
}

#[derive(Clone)]
pub struct Surroundings {
    pub helper: PathBuf,
    pub scratch: Arc<Scratch>,
    pub environment: BTreeMap<String, OsString>,
    pub bubblewrap: Option<Arc<Bubblewrap>>,
    /// The suite's writable mounts, which a confined shell may write too.
    pub writable_mounts: Vec<PathBuf>,
    /// A check will ask what was left running, so nothing is hurried on its way out.
    pub counts_strays: bool,
    /// Processes that were dropped while running, and are being stopped.
    pub stopping: TaskTracker,
}

impl Surroundings {
    /// For a process that belongs to no trial.
    pub fn plain(helper: &Path) -> Self {
        Self {
            helper: helper.to_owned(),
            scratch: Arc::default(),
            environment: minimal_environment([]),
            bubblewrap: None,
            writable_mounts: Vec::new(),
            counts_strays: false,
            stopping: TaskTracker::new(),
        }
    }

    /// Runs a command in `workspace` to its end, or to the time limit.
    pub async fn run(
        &self,
        argv: &[String],
        workspace: &Path,
        confinement: Confinement,
        limit: Duration,
    ) -> Result<Finished, String> {
        let mut command = self.command(argv, workspace, confinement)?;
        command.stdin(Stdio::null());
        Ok(super::run(Process::spawn(command, &self.stopping)?, limit).await)
    }

    /// Starts an agent or a server in the workspace, with `variables` on top of the trial's own.
    pub(crate) fn start(
        &self,
        argv: &[String],
        variables: &BTreeMap<String, String>,
        confinement: Confinement,
    ) -> Result<Process, String> {
        let mut command = self.command(argv, &self.scratch.workspace(), confinement)?;
        command.envs(variables).stdin(Stdio::piped());
        Process::spawn(command, &self.stopping)
    }

    /// Returns once every process that was dropped is gone.
    pub async fn quiet(&self) {
        self.stopping.close();
        self.stopping.wait().await;
    }

    fn command(
        &self,
        argv: &[String],
        workspace: &Path,
        confinement: Confinement,
    ) -> Result<Command, String> {
        self.scratch.make()?;
        let mut order = Order {
            parent: Some(std::process::id()),
            landlock: None,
            relay: None,
            lingers: self.counts_strays,
        };
        let mut wrapper = Vec::new();
        match (confinement, &self.bubblewrap) {
            (Confinement::Landlock(rules), _) => order.landlock = Some(rules),
            (Confinement::Sandbox(view), Some(sandbox)) => {
                wrapper = sandbox.wrapper(self, workspace, &view)?
            }
            (Confinement::Sandbox(_), None) => {}
        }
        let mut command = Command::new(&self.helper);
        command
            .arg(HELPER_ARGUMENT)
            .arg(order.to_argument())
            .args(wrapper)
            .args(argv)
            .current_dir(workspace);
        command
            .env_clear()
            .env("HOME", self.scratch.home())
            .env("TMPDIR", self.scratch.temporary());
        command.envs(&self.environment);
        // The gateway is reached directly, whatever proxy the suite passes on.
        if self.environment.keys().any(|name| name.to_lowercase().ends_with("_proxy")) {
            for name in ["NO_PROXY", "no_proxy"] {
                let mut hosts = OsString::from("127.0.0.1,localhost,");
                hosts.extend(self.environment.get(name).cloned());
                command.env(name, hosts);
            }
        }
        Ok(command)
    }
}
