//! The fingerprints of one run's trials.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use proofmark_evidence::{Execution, Fingerprint, Grading, Part, Redactor};
use proofmark_runtimes::Binding;
use proofmark_spec::{Case, Harness, HostEnv, Suite};
use tokio::sync::OnceCell;

use super::execution::{self, Setup};
use super::files::Hashes;
use super::grading;
use super::sheet::{Scope, Summed};

type SharedSetup = Arc<OnceCell<Arc<Setup>>>;

/// Takes the fingerprints of one run's trials, reading each shared input once.
pub(crate) struct Fingerprints {
    pub(super) hashes: Hashes,
    /// By the address of a binding, which lives as long as the run, and by whether it replays.
    setups: Mutex<HashMap<(usize, bool), SharedSetup>>,
}

impl Fingerprints {
    pub fn new(host: &HostEnv) -> Self {
        Self { hashes: Hashes::new(host), setups: Mutex::default() }
    }

    /// Both halves. `replaying` is the run whose replies are served in place of a model's, and
    /// `private` is what no workspace's copy holds.
    pub async fn of_trial(
        &self,
        suite: &Suite,
        case: &Case,
        (binding, replaying): (&Binding, Option<&str>),
        private: &BTreeSet<PathBuf>,
        redactor: &Redactor,
    ) -> Fingerprint {
        let scope = Scope { suite, private, redactor, hashes: &self.hashes };
        let key = (&raw const *binding as usize, replaying.is_some());
        let shared = self.setups.lock().entry(key).or_default().clone();
        let read = || async { Arc::new(Setup::of(scope, binding, replaying).await) };
        let setup = shared.get_or_init(|| Box::pin(read())).await;

        let workspace = execution::workspace(scope, case).await;
        let mut unknown = Vec::new();
        let mut note = |part, summed: Summed| summed.noting(part, &mut unknown);
        let execution = Execution {
            case: note(Part::Case, execution::case(scope, case, binding).await),
            workspace: workspace.map(|summed| note(Part::Workspace, summed)),
            image: None,
            harness: note(Part::Harness, setup.harness(scope, case, binding).await),
            runtime: note(Part::Runtime, setup.runtime),
            model: note(Part::Model, setup.model(scope, case, binding).await),
            settings: note(Part::Settings, setup.settings(scope, case)),
        };
        let harness = Some(&*binding.cell.harness);
        let (grading, ungraded) = self.grading(suite, case, harness, private, redactor).await;
        unknown.extend(ungraded);
        Fingerprint { execution, grading, unknown }
    }

    /// The grading half, and those of its parts that could not be known.
    pub async fn grading(
        &self,
        suite: &Suite,
        case: &Case,
        harness: Option<&Harness>,
        private: &BTreeSet<PathBuf>,
        redactor: &Redactor,
    ) -> (Grading, Vec<Part>) {
        grading::of(Scope { suite, private, redactor, hashes: &self.hashes }, case, harness).await
    }
}
