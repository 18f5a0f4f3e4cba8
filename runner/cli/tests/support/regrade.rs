//! Holds a run against its own regrade.

use serde_json::Value;

use super::{Outcome, Project};

impl Project {
    /// Runs a suite, and asserts that a regrade with nothing changed judges it alike.
    #[track_caller]
    pub fn run_and_regrade(&self, suite: impl std::fmt::Display, options: &[&str]) -> Outcome {
        let live =
            self.write("suite.yaml", suite).proofmark(&[&["run", "suite.yaml"], options].concat());
        self.assert_regraded_alike(&live, "suite.yaml");
        live
    }

    /// The regrade is made in a copy of the store, which leaves the project as it was.
    #[track_caller]
    pub fn assert_regraded_alike(&self, live: &Outcome, suite: &str) {
        assert!(live.summary.is_object(), "{}", live.stderr);
        let run = live.run_directory();
        let id = run.file_name().unwrap().to_str().unwrap();
        let (store, out) = (format!("../regrade-{id}"), format!("../regrade-{id}/reports"));
        self.copy(run.to_str().unwrap(), &format!("{store}/runs/{id}"));
        let again = self.proofmark(&["regrade", id, suite, "--store", &store, "--out", &out]);
        assert!(again.summary.is_object(), "{}", again.stderr);
        let judged = |outcome: &Outcome| -> Vec<(Value, Value, Vec<Value>)> {
            let each = outcome.trials().into_iter().map(|trial| {
                // Only the last attempt is regraded.
                let last = trial.events.iter().rposition(|event| event["kind"] == "trial.started");
                let checks = trial.events[last.unwrap_or(0)..]
                    .iter()
                    .filter(|event| event["kind"] == "check.finished")
                    .map(|event| event["data"]["status"].clone());
                (trial.summary["id"].clone(), trial.summary["status"].clone(), checks.collect())
            });
            each.collect()
        };
        let reasons = (live.column("reason"), again.column("reason"));
        assert_eq!(judged(&again), judged(live), "the regrade differs: {reasons:#?}");
    }
}
