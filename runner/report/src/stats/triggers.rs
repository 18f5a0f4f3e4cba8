//! How well a skill's description brings the model to load it.

use proofmark_evidence::{Status, StoredTrial};
use serde::Serialize;

/// The trials of the cases that are tagged `should-trigger` or `should-not-trigger`.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Triggers {
    /// Of the trials that loaded the skill, the share that should have.
    pub precision: Option<f64>,
    /// Of those that should have, the share that did.
    pub recall: Option<f64>,
    pub hits: usize,
    pub misses: usize,
    pub false_alarms: usize,
    pub rightly_unused: usize,
    /// Those that did not get as far as their check, and so are in neither rate.
    pub left_out: usize,
}

impl Triggers {
    /// Counts a trial, if it has one of the tags.
    pub(super) fn add(so_far: &mut Option<Self>, trial: &StoredTrial) {
        for (tag, should) in [("should-trigger", true), ("should-not-trigger", false)] {
            if trial.start.tags.iter().any(|own| own == tag) {
                so_far.get_or_insert_default().count(trial, should);
            }
        }
    }

    fn count(&mut self, trial: &StoredTrial, should_trigger: bool) {
        *match (trial.end.status, should_trigger) {
            _ if !trial.end.reached_checks || trial.violated => &mut self.left_out,
            (Status::Pass, true) => &mut self.hits,
            (Status::Fail, true) => &mut self.misses,
            (Status::Pass, false) => &mut self.rightly_unused,
            (Status::Fail, false) => &mut self.false_alarms,
            _ => &mut self.left_out,
        } += 1;
        let hits = self.hits;
        let share =
            |others: usize| (hits + others > 0).then(|| hits as f64 / (hits + others) as f64);
        (self.precision, self.recall) = (share(self.false_alarms), share(self.misses));
    }
}
