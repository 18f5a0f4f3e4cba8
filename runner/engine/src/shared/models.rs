//! What a run's trials share on the way to a model: the gateway, the budget and the judges.

use std::collections::HashMap;
use std::sync::Arc;

use proofmark_gateway::{Endpoint, Gateway, Meter, Permit, Spending, Upstream};
use proofmark_grade::Fault;
use proofmark_runtimes::{Binder, Finding, Hooks};
use proofmark_spec::suite::Budget;
use proofmark_spec::{Case, Model, Plan, Suite, Wire};
use tokio::sync::Semaphore;

use super::replay::Recordings;
use crate::fingerprint::Fingerprints;

pub(crate) struct Models {
    pub gateway: Arc<Gateway>,
    pub meter: Arc<Meter>,
    pub replay: Option<Recordings>,
    pub hooks: Arc<Hooks>,
    pub fingerprints: Fingerprints,
    slots: HashMap<String, Arc<Semaphore>>,
    judges: Judges,
}

/// By the suite's name, and the model.
type Judges = HashMap<(String, Model), Result<(Upstream, Wire), Finding>>;

impl Models {
    /// Where suites differ in a limit on the whole run, the lowest holds.
    pub fn new(plan: &Plan, binder: &Binder, replay: Option<Recordings>) -> Self {
        let suites = plan.suites.iter().map(|planned| &planned.suite);
        let budget =
            suites.clone().map(|suite| suite.budget.run).fold(Budget::default(), Budget::tighter);
        let mut judges = Judges::new();
        for suite in suites {
            for model in suite.cases.shapes().flat_map(|case| suite.consulted(case)) {
                judges
                    .entry((suite.name.clone(), model))
                    .or_insert_with_key(|(_, model)| binder.direct(model, suite));
            }
        }
        let limits = plan.concurrency().providers.into_iter();
        let slots = limits
            .map(|(name, most)| {
                (name, Arc::new(Semaphore::new(most.get().min(Semaphore::MAX_PERMITS))))
            })
            .collect();
        Self {
            gateway: Arc::default(),
            meter: Arc::new(Meter::new(budget)),
            fingerprints: Fingerprints::new(binder.host()),
            replay,
            hooks: binder.hooks.clone(),
            slots,
            judges,
        }
    }

    /// The recordings, if this trial's attempt is served from them.
    pub fn replay_of(&self, trial: &str) -> Option<&Recordings> {
        self.replay.as_ref().filter(|recordings| recordings.serves(trial))
    }

    /// Whether the trial is replayed in a run that also goes live, and so spends none of its budget.
    pub fn is_free(&self, trial: &str) -> bool {
        self.replay_of(trial).is_some_and(|recordings| recordings.goes_live)
    }

    pub fn spending(
        &self,
        (suite, id): (&Suite, &str),
        model: &Model,
        endpoint: Option<&Endpoint>,
        trial: Arc<Meter>,
    ) -> Spending {
        Spending {
            model: model.clone(),
            prices: suite.prices.clone(),
            list: endpoint.and_then(Endpoint::prices),
            trial,
            run: if self.is_free(id) { Arc::default() } else { self.meter.clone() },
            slots: model.provider().and_then(|provider| self.slots.get(provider).cloned()),
        }
    }

    /// Whether a case has a judge that a provider bills.
    pub fn pays_judge(&self, suite: &Suite, case: &Case) -> bool {
        let mut judges =
            suite.consulted(case).filter_map(|model| self.consulted(suite, &model).ok());
        judges.any(|(upstream, _)| upstream.endpoint().is_some_and(|endpoint| !endpoint.is_local()))
    }

    pub fn permit(&self, model: &Model) -> Option<Permit> {
        let (authorize, model) = (self.hooks.authorize_model.clone()?, model.clone());
        Some(Box::new(move |called| authorize(model.renamed(called))))
    }

    /// The way to the model of a judge or of a simulated user.
    pub fn consulted(&self, suite: &Suite, model: &Model) -> Result<(Upstream, Wire), Fault> {
        let access = self.judges[&(suite.name.clone(), model.clone())].clone();
        access.map_err(|refusal| Fault::unsupported(format!("the judge's {refusal}")))
    }
}
