//! `--sandbox none`. Everything runs as the caller. Only a tool that Proofmark starts, under a policy
//! that switches writes or the network off, is held to that.

use proofmark_spec::harness::SandboxKind;

use super::interface::{Backend, Guarantees, Request};
use super::landlock::own_files;
use crate::error::Error;
use crate::jail::{self, Network, Rules};
use crate::rights::{Access, Phase};
use crate::supervisor::Confinement;

pub(crate) struct Bare;

impl Backend for Bare {
    fn guarantees(&self) -> Guarantees {
        Guarantees::of(SandboxKind::None)
    }

    fn confine(&self, request: &Request<'_>) -> Result<Confinement, Error> {
        if request.program.phase != Phase::Tool || request.access == Access::FULL {
            return Ok(Confinement::None);
        }
        let mut files = own_files(request)?;
        files.readable.push("/".into());
        let network = match request.access.network {
            true => Network::Open,
            false => Network::Shared { gateway_port: None, proxy: None },
        };
        Ok(Confinement::Rules(Rules { files: Some(files), network }))
    }
}

/// Why a tool cannot be held to a policy on this machine without a sandbox, if it cannot.
pub fn tool_confinement_gap() -> Option<String> {
    jail::gap().map(|gap| format!("only Landlock could confine its shell, and {gap}"))
}
