//! Refuses an attempt that could not be judged, before anything starts.

use std::sync::Arc;

use proofmark_gateway::Endpoint;
use proofmark_grade::{Blame, Fault, FaultKind};
use proofmark_runtimes::{Class, Finding};
use proofmark_spec::harness::SandboxKind;
use tokio::time::Instant;

use super::attempt::Attempt;
use crate::workspace::Start;

impl Attempt<'_> {
    /// Refuses before anything starts, or reads the starting workspace.
    pub(super) async fn admit(&self) -> Result<Arc<Start>, Fault> {
        if self.run.cancel.is_cancelled() {
            return Err(Fault::new(
                FaultKind::Cancelled,
                "the run was interrupted before this trial started",
            ));
        }
        if self.run.failed_fast.is_cancelled() {
            return Err(Fault::new(
                FaultKind::Cancelled,
                "not started, since an earlier trial did not pass (--fail-fast)",
            ));
        }
        let binding = &self.bound.binding;
        let refused =
            self.findings().iter().filter(|finding| finding.class == Class::Refused).cloned();
        let refusals: Vec<Finding> = match binding.absence() {
            Some(absence) => vec![absence],
            None => refused.chain(binding.case_refusal(self.case, self.worst_answer())).collect(),
        };
        if !refusals.is_empty() {
            let reasons: Vec<String> = refusals.iter().map(Finding::to_string).collect();
            let is_models = refusals.iter().all(|refusal| refusal.subject.depends_on_model());
            return Err(Fault::unsupported(reasons.join("; ")).blaming(if is_models {
                Blame::Model
            } else {
                Blame::Runtime
            }));
        }
        if self.case.image.is_none() && binding.guarantees().name == SandboxKind::Container.as_str()
        {
            return Err(Fault::unsupported(
                "image: a container needs one (fix: give the suite or the case an `image`)",
            ));
        }
        if let Some(name) = self.suite.unset_secret(&self.run.sandboxes.machine.env) {
            return Err(Fault::unsupported(format!(
                "the secret {name} is not set; if the trial can do without it, move it to `pass_env`"
            )));
        }
        for model in self.suite.consulted(self.case) {
            self.run.models.consulted(self.suite, &model)?;
        }
        if let Some(limit) = self.run.models.meter.used_up() {
            return Err(Fault::machinery(format!("the run's budget of {limit} is used up")));
        }
        let endpoints = binding.agents().into_iter().filter_map(|(_, agent)| agent.endpoint());
        if let Some(reason) = endpoints.filter_map(Endpoint::out_of_credit).next() {
            return Err(Fault::machinery(reason).blaming(Blame::Model));
        }
        let (fetch, began) = (Box::pin(self.run.sources.fetch(self.case)), Instant::now());
        self.run.cancel.run_until_cancelled(fetch).await.ok_or_else(Fault::interrupted)?;
        *self.shared_wait.lock() += began.elapsed();
        self.prepare_workspace().await
    }
}
