//! What a program may do, by the phase of the trial that it belongs to.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;

use crate::files::{HostPath, SandboxPath};

/// What a process may change and reach.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Access {
    /// It may write in the workspace.
    pub write: bool,
    pub network: bool,
}

impl Access {
    pub const FULL: Self = Self { write: true, network: true };
}

/// The part of a trial that a program belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// The user's own command, before the agent. It has the machine's own network.
    Setup,
    /// The runtime. It reaches the gateway on this port, whatever its network.
    Agent { gateway_port: u16 },
    /// A shell command or an MCP server that Proofmark starts for the agent.
    Tool,
    /// A check, which may run the agent's code.
    Check,
    /// A task's own tests, whose network the task decides.
    Verifier { network: bool },
}

impl Phase {
    /// What a program of this phase may do, where the harness gives the agent `agent`.
    pub(crate) fn access(self, agent: Access) -> Access {
        match self {
            Self::Setup => Access::FULL,
            Self::Agent { .. } | Self::Tool => agent,
            Self::Check => Access { write: true, network: agent.network },
            Self::Verifier { network } => Access { write: true, network },
        }
    }
}

/// A directory or file that a sandbox shows.
#[derive(Debug, Clone)]
pub struct Mount {
    pub source: HostPath,
    /// Where it appears, if not at its own path.
    pub target: Option<SandboxPath>,
    pub writable: bool,
}

/// What every program in a sandbox sees, beside the system and the trial's own directories.
#[derive(Debug, Clone, Default)]
pub struct Layout {
    pub mounts: Vec<Mount>,
    /// Covered up wherever a mount would show them. They are sorted.
    pub concealed: Arc<[HostPath]>,
    /// A second path of the workspace, in which programs start.
    pub workdir: Option<SandboxPath>,
}

/// A command to start in a sandbox.
#[derive(Debug, Clone)]
pub struct Program {
    pub argv: Vec<String>,
    pub phase: Phase,
    /// Set on top of the sandbox's own.
    pub variables: BTreeMap<String, OsString>,
    /// Paths that it must be able to read. Its executable and the files that its arguments name
    /// need not be listed.
    pub reads: Vec<HostPath>,
    /// Programs on PATH that it will start, such as its interpreter.
    pub starts: Vec<String>,
    /// Where it works, if not in the sandbox's own workspace.
    pub workspace: Option<HostPath>,
}

impl Program {
    pub fn new(argv: Vec<String>, phase: Phase) -> Self {
        Self {
            argv,
            phase,
            variables: BTreeMap::new(),
            reads: Vec::new(),
            starts: Vec::new(),
            workspace: None,
        }
    }
}
