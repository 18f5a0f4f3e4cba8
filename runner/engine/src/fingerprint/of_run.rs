//! What a run asks of its fingerprints.

use proofmark_evidence::Fingerprint;
use proofmark_runtimes::Binding;
use proofmark_spec::{Case, Suite};

use crate::run::RunState;

impl RunState {
    /// A trial's fingerprint. There is none without a case, nor once the run is stopping.
    pub(crate) async fn fingerprint(
        &self,
        suite: &Suite,
        case: Option<&Case>,
        binding: &Binding,
    ) -> Option<Box<Fingerprint>> {
        let (private, redactor) = (&self.sources.private, self.log.redactor());
        let taken = self.models.fingerprints.of_trial(suite, case?, binding, private, redactor);
        self.cancel.run_until_cancelled(Box::pin(taken)).await.map(Box::new)
    }
}
