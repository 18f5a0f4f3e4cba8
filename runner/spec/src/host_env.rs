//! The caller's environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What Proofmark takes from the caller's machine: variables, the home, and programs on PATH.
///
/// It is captured once and handed down, so a run sees one environment from start to end. Clippy
/// refuses any other read of the environment; see `clippy.toml`.
#[derive(Clone)]
pub struct HostEnv(Arc<Captured>);

struct Captured {
    variables: BTreeMap<OsString, OsString>,
    home: Option<PathBuf>,
    temporary: PathBuf,
    directory: PathBuf,
}

impl HostEnv {
    /// Reads this process's environment.
    #[allow(clippy::disallowed_methods, reason = "this is the one place")]
    pub fn capture() -> Self {
        Self(Arc::new(Captured {
            variables: std::env::vars_os().collect(),
            home: std::env::home_dir(),
            temporary: std::env::temp_dir(),
            directory: std::env::current_dir().unwrap_or_default(),
        }))
    }

    /// A variable's text. An empty one counts as unset, since CI gives that for a missing secret.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.raw_variable(name)?.to_str().filter(|value| !value.is_empty())
    }

    /// The name and text of each variable that [`Self::variable`] would give.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        let names = self.0.variables.keys().filter_map(|name| name.to_str());
        names.filter_map(|name| Some((name, self.variable(name)?)))
    }

    /// A variable exactly as it is, to be passed on.
    pub fn raw_variable(&self, name: &str) -> Option<&OsStr> {
        self.0.variables.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// The caller's home directory.
    pub fn home(&self) -> Option<&Path> {
        self.0.home.as_deref()
    }

    /// The directory for temporary files.
    pub fn temporary(&self) -> &Path {
        &self.0.temporary
    }

    /// The working directory at the time of capture.
    pub fn directory(&self) -> &Path {
        &self.0.directory
    }

    /// Finds an executable as a shell would: by its path, or on PATH.
    pub fn find_program(&self, name: impl AsRef<OsStr>) -> Option<PathBuf> {
        which::which_in(name, self.raw_variable("PATH"), self.directory()).ok()
    }
}

/// Shows no value, since many are secrets.
impl std::fmt::Debug for HostEnv {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("HostEnv").finish_non_exhaustive()
    }
}
