//! What one command, or one run of the library, works with.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use proofmark_evidence::Store;
use proofmark_sandbox::Machine;
use proofmark_spec::{HostEnv, Loader};

use super::helper::helper_program;
use super::host::Host;
use crate::exit::Stop;

/// A host, and the caller's environment as it was when the work began.
#[derive(Clone)]
pub struct Context {
    pub host: Host,
    pub env: HostEnv,
    /// Whether `proofmark.yaml` and `PROOFMARK_RUNTIME` supply defaults.
    takes_defaults: bool,
}

impl Context {
    /// The context of a command, which takes the project's defaults.
    pub fn of_command(store: PathBuf, env: HostEnv) -> Self {
        Self { host: Host::new(store), env, takes_defaults: true }
    }

    /// The context of one run of the library, which takes none.
    pub fn of_library(host: Host) -> Self {
        Self { host, env: HostEnv::capture(), takes_defaults: false }
    }

    /// Where evidence is kept.
    pub fn store(&self) -> Store {
        Store::new(&self.host.store)
    }

    /// The store's directory, as the caller gave it.
    pub fn store_path(&self) -> &Path {
        &self.host.store
    }

    /// This machine, with the helper that supervises each process.
    pub fn machine(&self) -> Arc<Machine> {
        Machine::new(self.env.clone(), helper_program(&self.env, self.host.helper.clone()))
    }

    /// A path that means the same after a change of directory.
    pub fn absolute(&self, path: &Path) -> PathBuf {
        self.env.directory().join(path).components().collect()
    }

    /// A reader of specs, with the project's defaults where they apply.
    pub fn loader(&self) -> Result<Loader, Stop> {
        let loader = self.bare_loader();
        if self.takes_defaults { Ok(loader.with_defaults()?) } else { Ok(loader) }
    }

    /// A reader of specs that takes no defaults.
    pub fn bare_loader(&self) -> Loader {
        Loader::new(self.host.hooks.offered(), self.env.clone())
    }
}
