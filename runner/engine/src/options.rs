//! What a caller gives a run, and what it is told.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use proofmark_evidence::payload::TrialFinished;
use proofmark_evidence::{Run, RunDir, RunManifest, Signer, words};
use proofmark_runtimes::Hooks;
use proofmark_sandbox::Machine;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::shared::feed::Feed;
use crate::shared::replay::Recordings;
use crate::tickets::resume::Interrupted;
use crate::tickets::rounds::NextRound;

words! {
    /// What a run is for. Its word is the run's `command`.
    pub enum RunKind {
        Run = "run",
        /// The runtimes themselves are being measured.
        Probe = "probe",
        /// The cases are, by an idle agent and by their solutions.
        Validate = "validate",
        /// One release of a runtime is, in the search for the first bad one.
        Bisect = "bisect",
    }
}

/// All that a run is given beside its plan.
pub struct RunOptions {
    pub kind: RunKind,
    pub store: PathBuf,
    /// Kept out of every workspace and sandbox, beside the store and the suites.
    pub private: Vec<PathBuf>,
    pub machine: Arc<Machine>,
    pub jobs: usize,
    pub cancel: CancellationToken,
    /// What the run was asked to do. A resumed run keeps the one that it stored.
    pub manifest: RunManifest,
    pub signer: Option<Signer>,
    pub replay: Option<Recordings>,
    /// The run whose unchanged trials are carried over.
    pub reuse: Option<(RunDir, Run)>,
    pub resume: Option<Interrupted>,
    /// Is asked for more trials whenever those so far have ended. A shard must have none.
    pub next_round: Option<NextRound>,
    pub hooks: Arc<Hooks>,
    /// Makes the plan's one trial a session, whose turns come from here.
    pub feed: Option<Feed>,
    /// Takes the removal of the trials' directories, for a caller that has other work to do before
    /// it waits for that. Otherwise the run waits.
    pub tidying: Option<TaskTracker>,
}

/// What a run tells its caller as it goes.
pub enum Progress<'a> {
    RunStarted {
        run: &'a RunDir,
        trials: usize,
    },
    /// How many trials will call a real model, and their budget. It comes before the first of them.
    Spending(&'a str),
    /// How many trials an earlier run has supplied, as they were and by a regrade.
    Reused {
        carried: usize,
        regraded: usize,
    },
    /// The run goes on past its plan, with this many more trials.
    RoundAdded {
        reason: &'a str,
        trials: usize,
    },
    TrialStarted {
        id: &'a str,
    },
    /// A `setup`, or the pull or the build of an image, has begun or gone a step further.
    Preparing(&'a str),
    /// An attempt was not judged, and another will follow.
    TrialRetried {
        id: &'a str,
        result: &'a TrialFinished,
    },
    /// Given only once the result is on disk.
    TrialFinished {
        id: &'a str,
        result: &'a TrialFinished,
    },
    Warning(&'a str),
}

/// How a run ended.
pub struct Outcome {
    pub run: RunDir,
    /// An interrupted run is left unsealed.
    pub interrupted: bool,
    pub missing_runtimes: BTreeSet<String>,
}
