//! The `local` sandbox. An agent runs as the caller, and Landlock holds the tools that Proofmark
//! starts for it.

use proofmark_spec::harness::SandboxKind;

use super::interface::{Backend, Guarantees, Request};
use crate::error::Error;
use crate::rights::{Access, Phase};
use crate::supervisor::{Confinement, LandlockRules};

pub(crate) struct Local;

impl Backend for Local {
    fn guarantees(&self) -> Guarantees {
        Guarantees::of(SandboxKind::Local)
    }

    fn confine(&self, request: &Request<'_>) -> Result<Confinement, Error> {
        let Request { program, access, workspace, scratch, layout, .. } = *request;
        if program.phase != Phase::Tool || access == Access::FULL {
            return Ok(Confinement::None);
        }
        let mut writable = vec![scratch.home(), scratch.temporary()];
        writable.extend(access.write.then(|| workspace.clone()));
        let mounts = layout.mounts.iter().filter(|mount| mount.writable);
        writable.extend(mounts.map(|mount| mount.source.clone()));
        let writable = writable.into_iter().map(Into::into).collect();
        Ok(Confinement::Landlock(LandlockRules { writable, network: access.network }))
    }
}

/// Why the `local` sandbox cannot confine a tool on this machine, if it cannot.
pub fn tool_confinement_gap(network: bool) -> Option<String> {
    let kernel = if network { "6.2" } else { "6.7" };
    (!LandlockRules::are_supported(network)).then(|| {
        format!(
            "confining its shell needs Landlock, on Linux {kernel} or later, which this machine lacks"
        )
    })
}
