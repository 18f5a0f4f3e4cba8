//! What checks look at, and what they work with.

use std::ops::Deref;
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use proofmark_evidence::payload::{ToolCalled, TrialFinished};
use proofmark_evidence::{BlobRef, Kind, Payload, ToolKind, TrialLog, Usage};
use proofmark_gateway::Message;
use proofmark_sandbox::{Machine, RootedDir, Sandbox, Scratch};
use proofmark_spec::{Case, Harness, Model, Step, Suite};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::changes::{Changes, FileChange};
use crate::fault::Fault;
use crate::scores::Scoreboard;
use crate::turn::TurnRecord;
use crate::verified::Verified;
use crate::workspace::Listings;

/// How much of an output or a file is shown beside what was expected.
pub(crate) const EXCERPT_BYTES: usize = 1500;

/// What a [`Grader`](crate::Grader) works with, for one attempt.
pub struct GradingContext<'a> {
    /// The suite that the case belongs to.
    pub suite: &'a Suite,
    /// The case whose checks are judged.
    pub case: &'a Case,
    /// `None` for a stored trial whose harness is not at hand.
    pub harness: Option<&'a Harness>,
    /// Where results go. It keeps the trial's events, if [`reads_events`](crate::reads_events).
    pub log: TrialLog,
    /// The manifests of the starting workspace, in the log's blobs.
    pub start: &'a [BlobRef],
    /// Those that the run has parsed.
    pub listings: &'a Listings,
    /// The starting workspace itself. `None` for a stored trial.
    pub original: Option<&'a dyn Original>,
    /// The agent's directories.
    pub scratch: &'a Scratch,
    /// Where commands run, with a home and a temporary folder that the agent never had.
    pub sandbox: Sandbox,
    /// Makes further directories.
    pub machine: &'a Machine,
    /// Judges, custom checks and vendors' names.
    pub services: &'a dyn Services,
    /// Stops a check that is under way.
    pub cancel: &'a CancellationToken,
}

/// One request to a model that stands beside the agent: a judge, or a simulated user.
pub struct Consultation<'a> {
    /// Which model.
    pub model: Model,
    /// What it says if it is scripted.
    pub reply: Option<&'a Step>,
    /// Its instructions.
    pub system: String,
    /// What it is shown.
    pub messages: Vec<Message>,
    /// The JSON Schema of its reply, if that is not plain text.
    pub schema: Option<Value>,
    /// How long it may take.
    pub limit: Duration,
}

/// What checks need from beyond this crate.
#[async_trait]
pub trait Services: Sync {
    /// Gives a judge's reply.
    async fn ask_judge(&self, consultation: Consultation<'_>) -> Result<String, Fault>;

    /// Runs a check that the embedding program registered. It gives whether it holds, and what it saw.
    async fn custom_check(
        &self,
        name: &str,
        workspace: PathBuf,
        answer: String,
        arguments: Value,
    ) -> Result<(bool, String), String>;

    /// Runs the verifier of this step of the case's task.
    async fn verify(&self, step: usize) -> Result<Verified, Fault>;

    /// Where the workspace was in the trial's container, if it had one.
    fn workdir(&self) -> Option<&str>;

    /// The kind of a tool that one of the trial's runtimes is known to have.
    fn own_tool(&self, name: &str) -> Option<ToolKind>;

    /// The kind of a tool that any known runtime has, since an unknown one often borrows its names.
    fn known_tool(&self, name: &str) -> Option<ToolKind>;

    /// Whether a runtime's name for an argument stands for the one that a check gives.
    fn is_argument(&self, ours: &str, theirs: &str) -> bool;

    /// Whether this is a name for an argument that every runtime has in some form.
    fn is_usual_argument(&self, ours: &str) -> bool;

    /// One call for each file that a call changes. Any other call is its own only part.
    fn parts_of(&self, call: &ToolCalled) -> Vec<ToolCalled>;
}

/// The starting workspace of a running trial, which has what the evidence leaves out.
#[async_trait]
pub trait Original: Sync {
    /// Every path that now differs from it, whatever `ignore` says.
    async fn changes(&self) -> Result<Vec<FileChange>, Fault>;

    /// A file's content as the agent was given it, if that can still be had.
    fn read(&self, path: &str) -> Option<Vec<u8>>;
}

/// What only a runtime that has just run can tell of itself.
pub trait Witness: Sync {
    /// The processes that outlived it.
    fn left_behind(&self) -> Option<String>;

    /// What all its requests used, side requests included.
    fn wire_usage(&self) -> Usage;

    /// Whether it asked for approval while this file did not yet exist.
    fn was_asked_before(&self, path: &str) -> bool;

    /// Whether something connected to the trial's listener.
    fn reached_listener(&self) -> bool;

    /// What was made beside the workspace.
    fn written_outside(&self) -> Vec<String>;
}

/// One moment of a trial, as its checks see it.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub grading: &'a GradingContext<'a>,
    /// `None` for the whole case, once the agent is gone.
    pub turn: Option<u32>,
    /// The latest turn.
    pub last: &'a TurnRecord,
    /// The answers so far, the latest included.
    pub answers: &'a [String],
    /// What earlier checks have scored.
    pub scores: &'a Scoreboard,
    /// `None` for a stored trial, and for a workflow.
    pub witness: Option<&'a dyn Witness>,
    /// Known only once the agent is gone.
    pub changes: Option<&'a Changes>,
    /// Known only once the agent is gone.
    pub totals: Option<&'a TrialFinished>,
}

impl<'a> Deref for Subject<'a> {
    type Target = GradingContext<'a>;

    fn deref(&self) -> &Self::Target {
        self.grading
    }
}

impl GradingContext<'_> {
    /// How long one check may take: as long as the agent could, whatever the agent took.
    pub(crate) fn time_limit(&self) -> Duration {
        self.case.timeout.unwrap_or(self.suite.timeout).0
    }

    /// The trial's events of these kinds.
    pub(crate) async fn kept(&self, kinds: &[Kind]) -> Result<Vec<Payload>, Fault> {
        let kept = self.log.kept(kinds).await;
        kept.map_err(|error| Fault::machinery(format!("cannot read the trial's events: {error}")))
    }

    pub(crate) fn workspace(&self) -> RootedDir {
        RootedDir::new(self.scratch.workspace())
    }

    /// The start of a text, without its secrets.
    pub(crate) fn excerpt(&self, text: &str) -> String {
        self.log.redactor().head(text, EXCERPT_BYTES)
    }

    /// The excerpt, in quotes.
    pub(crate) fn quoted(&self, text: &str) -> String {
        format!("{:?}{}", self.excerpt(text), if text.len() > EXCERPT_BYTES { "…" } else { "" })
    }
}
