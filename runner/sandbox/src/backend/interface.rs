//! What every backend is asked, and what it promises.

use proofmark_spec::HostEnv;
use proofmark_spec::harness::SandboxKind;

use crate::error::Error;
use crate::files::{HostPath, SandboxPath, Scratch};
use crate::rights::{Access, Layout, Program};
use crate::supervisor::{Confinement, GatewayRelay};
use crate::view::Toolchains;

/// The fix for whatever needs a sandbox that [confines agents](Guarantees::confines_agents).
pub const USE_FULL_SANDBOX: &str = "pass --sandbox bubblewrap";

/// One way to confine programs.
pub trait Backend: Send + Sync {
    /// What a trial may rest on.
    fn guarantees(&self) -> Guarantees;

    /// Says how to start a program so that it has no more than the request allows.
    fn confine(&self, request: &Request<'_>) -> Result<Confinement, Error>;

    /// Where a program finds a path that it is shown.
    fn inside(&self, path: &HostPath) -> SandboxPath {
        SandboxPath::new(&**path)
    }
}

/// What a backend promises.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Guarantees {
    /// As `--sandbox` and the evidence call it.
    pub name: &'static str,
    /// It holds every phase to its rights. Otherwise it holds only the tools that Proofmark starts.
    pub confines_agents: bool,
    /// It can show a directory at another path, as a Harbor task needs.
    pub moves_paths: bool,
}

impl Guarantees {
    /// What a kind of sandbox promises, whether or not it works on this machine.
    pub fn of(kind: SandboxKind) -> Self {
        match kind {
            SandboxKind::Local => {
                Self { name: "local", confines_agents: false, moves_paths: false }
            }
            SandboxKind::Bubblewrap => {
                Self { name: "bubblewrap", confines_agents: true, moves_paths: true }
            }
        }
    }
}

/// One program, with all that decides what it may see and do.
pub struct Request<'a> {
    pub program: &'a Program,
    pub access: Access,
    pub workspace: &'a HostPath,
    pub scratch: &'a Scratch,
    pub layout: &'a Layout,
    pub helper: &'a HostPath,
    pub host: &'a HostEnv,
    pub(crate) toolchains: &'a Toolchains,
    /// Serves the gateway on a socket, for a sandbox that has no network.
    pub relay: &'a GatewayRelay,
}
