//! Starts a process that serves the trial's tools.

use std::collections::BTreeMap;
use std::process::Stdio;

use super::{Confinement, Process, Surroundings};

impl Surroundings {
    /// It starts in the workspace, with `variables` on top of the trial's own.
    pub(crate) fn start_server(
        &self,
        argv: &[String],
        variables: &BTreeMap<String, String>,
        confinement: Confinement,
    ) -> Result<Process, String> {
        let mut command = self.command(argv, &self.scratch.workspace(), confinement)?;
        command.envs(variables).stdin(Stdio::piped());
        Process::spawn(command, &self.stopping)
    }
}
