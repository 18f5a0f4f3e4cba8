//! The two sides of a sandbox's wall.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use serde::Serialize;

/// A path as the runner sees it. It is not `Serialize` or `Display`, so it does not slip into a
/// confined program's settings.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostPath(PathBuf);

/// A path as a confined program sees it. It is not a [`Path`], so the runner cannot open it by
/// mistake.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct SandboxPath(PathBuf);

impl HostPath {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn join(&self, rest: impl AsRef<Path>) -> Self {
        Self(self.0.join(rest))
    }
}

impl Deref for HostPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl AsRef<Path> for HostPath {
    fn as_ref(&self) -> &Path {
        &self.0
    }
}

impl From<HostPath> for PathBuf {
    fn from(path: HostPath) -> Self {
        path.0
    }
}

impl SandboxPath {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn join(&self, rest: impl AsRef<Path>) -> Self {
        Self(self.0.join(rest))
    }

    /// The path as an argument or a variable's value.
    pub fn as_os_str(&self) -> &OsStr {
        self.0.as_os_str()
    }

    /// What follows `base`, if the path is at or below it.
    pub fn relative_to(&self, base: &Self) -> Option<&Path> {
        self.0.strip_prefix(&base.0).ok()
    }
}

impl From<SandboxPath> for OsString {
    fn from(path: SandboxPath) -> Self {
        path.0.into()
    }
}

impl fmt::Display for SandboxPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}
