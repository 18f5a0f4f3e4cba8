//! The cells that one cell stands for: a workflow's agents, and the harness's fallbacks.

use std::sync::Arc;

use super::Cell;
use crate::file::values::RuntimeEntry;
use crate::harness::Member;
use crate::model::Model;
use crate::suite::Suite;

impl Cell {
    /// An agent's own runtime and model win, except that a chosen script plays every agent.
    pub fn of_member(&self, member: &Member, suite: &Suite) -> Self {
        let harness = member.harness.clone();
        let runtime = harness
            .own_runtime()
            .map_or(self.runtime.clone(), |name| self.runtime_named(name, suite));
        let model = match harness.own_model() {
            Some(own) if self.all_scripted => Model::Scripted(own.name().map(str::to_owned)),
            own => own.unwrap_or_else(|| self.model.clone()),
        };
        Self { harness, runtime, model, ..self.clone() }
    }

    /// The runtimes to try, this cell's first. A harness's fallbacks are for its own choice only.
    pub fn runtimes_to_try(&self, suite: &Suite) -> Vec<Arc<RuntimeEntry>> {
        let is_own = self.harness.runtime().is_some_and(|own| own.name == self.runtime.name);
        let listed = self.harness.fallback_runtimes().iter();
        let others = listed.filter(|name| is_own && **name != self.runtime.name);
        [self.runtime.clone()]
            .into_iter()
            .chain(others.map(|name| self.runtime_named(name, suite)))
            .collect()
    }

    /// The same for models.
    pub fn models_to_try(&self) -> Vec<Model> {
        let is_own = self.harness.model().as_ref() == Some(&self.model);
        let listed = self.harness.fallback_models().into_iter();
        [self.model.clone()]
            .into_iter()
            .chain(listed.filter(|model| is_own && *model != self.model))
            .collect()
    }

    fn runtime_named(&self, name: &str, suite: &Suite) -> Arc<RuntimeEntry> {
        let own = self.harness.runtime();
        let mut configured = [&*self.runtime].into_iter().chain(&suite.runtimes).chain(&own);
        Arc::new(
            configured
                .find(|entry| entry.name == name)
                .cloned()
                .unwrap_or_else(|| RuntimeEntry::named(name)),
        )
    }
}
