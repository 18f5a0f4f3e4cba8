//! Builds the sandboxes of a trial from its suite, its harness and its task.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use proofmark_evidence::TrialLog;
use proofmark_gateway::{Dialer, NetworkRules, Proxy, Traffic};
use proofmark_grade::Fault;
use proofmark_sandbox::{
    Access, Backend, Egress, HostPath, Machine, Mount, Sandbox, SandboxPath, Scratch,
    minimal_environment,
};
use proofmark_spec::Suite;
use proofmark_spec::suite::HarborTask;

/// What all the sandboxes of a run have in common.
pub(crate) struct Sandboxes {
    pub machine: Arc<Machine>,
    concealed: Arc<[HostPath]>,
    dialer: Arc<Dialer>,
}

impl Sandboxes {
    /// No sandbox shows what is `private`.
    pub fn new(machine: Arc<Machine>, private: &BTreeSet<PathBuf>) -> Self {
        let dialer = Arc::new(Dialer::new(&machine.env));
        Self { machine, concealed: private.iter().map(HostPath::new).collect(), dialer }
    }

    /// A sandbox's way to the network. Its events go to `log`, and count in the attempt's `traffic`.
    pub fn proxy(
        &self,
        rules: NetworkRules,
        traffic: &Arc<Traffic>,
        log: &TrialLog,
    ) -> Arc<dyn Egress> {
        let (dialer, traffic) = (self.dialer.clone(), traffic.clone());
        Arc::new(Proxy { rules: Arc::new(rules), dialer, traffic, log: log.clone() })
    }

    /// A sandbox with the suite's variables and mounts.
    pub fn open(
        &self,
        backend: Arc<dyn Backend>,
        scratch: Arc<Scratch>,
        suite: &Suite,
        access: Access,
    ) -> Sandbox {
        let mut sandbox = self.machine.sandbox(backend, scratch);
        sandbox.access = access;
        sandbox.variables =
            minimal_environment(&self.machine.env, suite.pass_env.iter().chain(&suite.secrets));
        sandbox
            .variables
            .extend(suite.env.iter().map(|(name, value)| (name.clone(), value.into())));
        sandbox.layout.concealed = self.concealed.clone();
        sandbox.layout.mounts.extend(suite.mounts.iter().map(|mount| Mount {
            source: HostPath::new(&mount.path),
            target: None,
            writable: mount.writable,
        }));
        sandbox
    }
}

/// Gives a sandbox a Harbor task's paths, variables and network.
pub(crate) fn add_task_paths(
    sandbox: &mut Sandbox,
    task: &HarborTask,
    shows_solution: bool,
) -> Result<(), Fault> {
    let (solution, logs) = (task.directory.join("solution"), sandbox.scratch.root().join("logs"));
    sandbox.scratch.make()?;
    for folder in ["agent", "artifacts", "verifier"] {
        fs_err::create_dir_all(logs.join(folder))
            .map_err(|error| Fault::machinery(error.to_string()))?;
    }
    let mut mount = |source, target: &str, writable| {
        sandbox.layout.mounts.push(Mount {
            source,
            target: Some(SandboxPath::new(target)),
            writable,
        })
    };
    mount(logs, "/logs", true);
    if shows_solution && solution.is_dir() {
        mount(HostPath::new(solution), "/solution", false);
    }
    sandbox.layout.workdir = Some(SandboxPath::new(&task.workdir));
    sandbox.access.network &= task.agent_network;
    Ok(sandbox.add_task_variables(&task.env)?)
}
