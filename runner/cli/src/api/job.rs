//! What to run.

use std::path::PathBuf;
use std::time::Duration;

use proofmark_spec::{Approvals, Span};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::invocation::Invocation;

/// A suite or one prompt, with the choices that the command line has flags for. Unlike the command,
/// it takes no defaults from `proofmark.yaml` or `PROOFMARK_RUNTIME`.
#[must_use]
pub struct Job {
    pub(crate) invocation: Invocation,
    pub(crate) filters: Vec<String>,
    pub(crate) jobs: Option<usize>,
    pub(crate) reports: Option<PathBuf>,
    pub(crate) cancel: CancellationToken,
}

impl Job {
    /// A suite's file.
    pub fn suite(path: impl Into<PathBuf>) -> Self {
        Self::blank().with(|invocation| invocation.suites.push(path.into()))
    }

    /// One prompt, on the preset `permissive` unless a [harness](Self::harness) is named.
    pub fn prompt(text: impl Into<String>) -> Self {
        Self::blank().with(|invocation| invocation.prompt = Some(text.into()))
    }

    /// For [`Host::session`](crate::Host::session), where the prompts come later.
    pub fn session() -> Self {
        Self::prompt("(session)")
    }

    /// Adds a harness, as a file or a preset.
    pub fn harness(self, name: impl Into<String>) -> Self {
        self.with(|invocation| invocation.selection.harnesses.push(name.into()))
    }

    /// Adds a runtime.
    pub fn runtime(self, name: impl Into<String>) -> Self {
        self.with(|invocation| invocation.selection.runtimes.push(name.into()))
    }

    /// Adds a model, as `scripted` or `provider/name`.
    pub fn model(self, name: impl Into<String>) -> Self {
        self.with(|invocation| invocation.selection.models.push(name.into()))
    }

    /// `local` or `bubblewrap`.
    pub fn sandbox(self, name: impl Into<String>) -> Self {
        self.with(|invocation| invocation.selection.sandbox = Some(name.into()))
    }

    /// How many times each trial runs.
    pub fn repeats(self, count: u32) -> Self {
        self.with(|invocation| invocation.selection.repeats = Some(count.max(1)))
    }

    /// Adds a glob over the ids of cases and trials.
    pub fn filter(mut self, glob: impl Into<String>) -> Self {
        self.filters.push(glob.into());
        self
    }

    /// For a prompt or a session: a directory to copy as the workspace.
    pub fn workspace(self, directory: impl Into<PathBuf>) -> Self {
        self.with(|invocation| invocation.workspace = Some(directory.into()))
    }

    /// For a prompt: the scripted model's steps, as a suite writes them.
    pub fn script(self, steps: Value) -> Self {
        self.with(|invocation| invocation.script = steps)
    }

    /// For a prompt or a session: the answer when the policy says to ask.
    pub fn approvals(self, allow: bool) -> Self {
        self.with(|invocation| {
            invocation.approvals = Some(if allow { Approvals::Allow } else { Approvals::Deny })
        })
    }

    /// For a prompt, or for each turn of a session. Five minutes by default.
    pub fn timeout(self, limit: Duration) -> Self {
        const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
        self.with(|invocation| invocation.timeout = Some(Span(limit.min(YEAR))))
    }

    /// How many trials run at once. By default, the number of cores.
    pub fn jobs(self, count: usize) -> Self {
        Self { jobs: Some(count), ..self }
    }

    /// Also writes JUnit, Parquet and the other reports there.
    pub fn reports(self, directory: impl Into<PathBuf>) -> Self {
        Self { reports: Some(directory.into()), ..self }
    }

    /// Cancelling it stops model calls, tools, approvals and processes. The library never cancels it.
    pub fn cancel_on(self, token: &CancellationToken) -> Self {
        Self { cancel: token.child_token(), ..self }
    }

    fn blank() -> Self {
        let invocation = Invocation {
            directory: std::env::current_dir().unwrap_or_default(),
            ..Invocation::default()
        };
        Self {
            invocation,
            filters: Vec::new(),
            jobs: None,
            reports: None,
            cancel: CancellationToken::new(),
        }
    }

    fn with(mut self, change: impl FnOnce(&mut Invocation)) -> Self {
        change(&mut self.invocation);
        self
    }
}
