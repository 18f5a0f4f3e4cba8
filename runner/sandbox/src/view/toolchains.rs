//! The caller's toolchains.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use proofmark_spec::HostEnv;

use crate::error::Error;
use crate::files::Scratch;
use crate::rights::Phase;

/// What the caller's compilers and interpreters need in order to work under another home.
#[derive(Debug, Default)]
pub(crate) struct Toolchains {
    /// Shown read-only, each at its own path.
    pub readable: Vec<PathBuf>,
    /// Credentials that lie beneath those.
    pub concealed: Vec<PathBuf>,
}

impl Toolchains {
    pub fn find(_host: &HostEnv) -> Self {
        Self::default()
    }

    /// Prepares a trial's home for one program, and returns the variables that it needs.
    pub fn prepare(&self, _: &Scratch, _: Phase) -> Result<BTreeMap<String, OsString>, Error> {
        Ok(BTreeMap::new())
    }
}
