//! Each cell of a plan, bound to this machine, with the fallbacks that its harness lists.

use std::sync::Arc;

use futures_util::StreamExt;
use proofmark_grade::Blame;
use proofmark_runtimes::{Binder, Binding, Finding};
use proofmark_spec::{Approvals, Cell, Plan, Suite};

/// A binding, with its findings under each answer to approvals.
pub(crate) struct Bound {
    pub binding: Arc<Binding>,
    if_allowed: Vec<Finding>,
    if_denied: Vec<Finding>,
}

impl Bound {
    pub fn findings(&self, approvals: Approvals) -> &[Finding] {
        if approvals == Approvals::Allow { &self.if_allowed } else { &self.if_denied }
    }
}

/// Every model on the cell's own runtime, then every model on each fallback runtime.
pub(crate) struct Choices {
    pub all: Vec<Bound>,
    models: usize,
}

impl Choices {
    async fn of(cell: &Cell, suite: &Suite, binder: &Binder) -> Self {
        let (models, mut all) = (cell.models_to_try(), Vec::new());
        for runtime in cell.runtimes_to_try(suite) {
            for model in &models {
                let cell = Cell { runtime: runtime.clone(), model: model.clone(), ..cell.clone() };
                let binding = Arc::new(binder.bind(&cell, suite).await);
                all.push(Bound {
                    if_allowed: binding.assess(Approvals::Allow),
                    if_denied: binding.assess(Approvals::Deny),
                    binding,
                });
            }
        }
        Self { all, models: models.len() }
    }

    /// What to try once the choice at `place` has failed.
    pub fn after(&self, place: u32, blame: Blame) -> Option<u32> {
        let place = place as usize;
        let next = match blame {
            Blame::Model => Some(place + 1).filter(|next| next % self.models > 0)?,
            Blame::Runtime => place + self.models,
        };
        (next < self.all.len()).then_some(next as u32)
    }
}

/// By suite, then by cell.
pub(crate) async fn bind(plan: &Plan, binder: &Binder, jobs: usize) -> Vec<Vec<Choices>> {
    let mut suites = Vec::new();
    for planned in &plan.suites {
        let each: Vec<_> =
            planned.cells.iter().map(|cell| Choices::of(cell, &planned.suite, binder)).collect();
        suites.push(futures_util::stream::iter(each).buffered(jobs.clamp(1, 8)).collect().await);
    }
    suites
}
