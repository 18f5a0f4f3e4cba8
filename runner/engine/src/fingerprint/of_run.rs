//! What a run asks of its fingerprints.

use std::collections::BTreeMap;

use proofmark_evidence::{Error, Fingerprint};
use proofmark_runtimes::{Binder, Binding};
use proofmark_spec::{Case, Plan, Suite};

use super::Fingerprints;
use super::graders::Graders;
use crate::fallbacks::bind;
use crate::run::{RunOptions, RunState, redactor};

impl RunOptions {
    /// Puts the digests of the plan's graders in the manifest, and refuses to resume a run that
    /// began with others. It must not be called on an async thread.
    pub fn pin_graders(&mut self, plan: &Plan) -> Result<(), Error> {
        let (graders, mut digests) = (Graders::of(plan), BTreeMap::new());
        if !graders.is_empty() {
            // Only the bindings know every secret that a grader's file could hold.
            let mut binder = Binder::new(&self.machine);
            binder.hooks = self.hooks.clone();
            let runtime = tokio::runtime::Handle::current();
            let bound = runtime.block_on(bind(plan, &binder, self.jobs));
            let (redactor, _) = redactor(plan, &binder, &bound)?;
            let fingerprints = Fingerprints::new(binder.host(), None);
            digests = runtime.block_on(graders.digests(plan, &fingerprints, &redactor));
        }
        self.manifest.graders = Some(digests);
        if let Some(earlier) = self.resume.as_ref().map(|interrupted| &interrupted.run)
            && let Some(path) = earlier.manifest.changed_grader(&self.manifest)
        {
            return Err(Error::Usage(format!(
                "cannot resume run {}: the grader {path} has changed since it began",
                earlier.id
            )));
        }
        Ok(())
    }
}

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
