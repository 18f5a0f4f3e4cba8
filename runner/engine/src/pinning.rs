//! Pins a run to its graders, so that neither a resume nor a merge can mix two of them.

use std::collections::BTreeMap;

use proofmark_evidence::Error;
use proofmark_runtimes::Binder;
use proofmark_spec::Plan;

use crate::fingerprint::{Fingerprints, Graders};
use crate::options::RunOptions;
use crate::shared::fallbacks::bind;
use crate::shared::secrets::redactor;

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
            let redactor = redactor(plan, &binder, &bound)?;
            let fingerprints = Fingerprints::new(binder.host());
            let private = self.private.iter().chain([&self.store]);
            let private = private.filter_map(|path| path.canonicalize().ok()).collect();
            digests = runtime.block_on(graders.digests(plan, &fingerprints, &private, &redactor));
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
