//! The program that embeds Proofmark.

use std::path::PathBuf;

use proofmark_runtimes::Hooks;

use super::sink::Sink;

/// Where evidence goes, and what your program supplies. Whatever it supplies stays its own: the
/// library never closes it. A spec can narrow what the host allows, and never widen it.
#[must_use]
#[derive(Clone)]
pub struct Host {
    pub(crate) store: PathBuf,
    pub(crate) helper: Option<PathBuf>,
    pub(crate) hooks: Hooks,
    pub(crate) sinks: Vec<Sink>,
    /// The first thing that was registered wrongly.
    pub(crate) fault: Option<String>,
}

impl Host {
    /// Every run's evidence is kept under `store`.
    pub fn new(store: impl Into<PathBuf>) -> Self {
        Self {
            store: store.into(),
            helper: None,
            hooks: Hooks::default(),
            sinks: Vec::new(),
            fault: None,
        }
    }

    /// A `proofmark` binary of this version, or a program that calls [`helper_main`](crate::helper_main).
    pub fn helper(self, program: impl Into<PathBuf>) -> Self {
        let program = program.into();
        Self { helper: Some(std::path::absolute(&program).unwrap_or(program)), ..self }
    }
}
