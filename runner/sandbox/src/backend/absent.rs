//! What stands in where no sandbox can be had, for trials that may never start a process.

use proofmark_spec::harness::SandboxKind;

use super::interface::{Backend, Guarantees, Request};
use crate::error::{Error, Unavailable};
use crate::supervisor::Confinement;

/// Starts nothing, and says why.
pub(crate) struct Absent(pub Unavailable);

impl Backend for Absent {
    fn guarantees(&self) -> Guarantees {
        Guarantees::of(SandboxKind::Auto)
    }

    fn confine(&self, _: &Request<'_>) -> Result<Confinement, Error> {
        Err(Error::NoSandbox(self.0.clone()))
    }
}
