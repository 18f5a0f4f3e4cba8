//! The gate's verdict, and its reasons.

use proofmark_evidence::{GateSettings, GateTerms, Status, Totals, words};
use serde::Serialize;

use super::breaks::CaseTest;
use super::comparison::{Change, Comparison};
use super::costs::{CostChange, Sums};
use super::results::{Results, Rounds};
use super::scores::ScoreTest;
use super::significance::{Finding, PairedTest, is_within};
use crate::stats::{Score, grouped, mean_rate};
use crate::wording::{counted, figure, labels, percent, points};

words! {
    /// A gate's answer.
    pub enum GateVerdict {
        Pass = "pass",
        /// Nothing failed it, but a sampled setup dropped, and the test cannot tell whether that
        /// is noise.
        Inconclusive = "inconclusive",
        Fail = "fail",
        /// Too much broke, or did not run. It may have failed as well.
        NotJudged = "not_judged",
    }
}

/// The judgement of one run by its terms, with the reasons.
#[derive(Debug, Serialize)]
pub struct Gate {
    pub verdict: GateVerdict,
    /// Why the run cannot be judged as a whole.
    pub obstacles: Vec<String>,
    pub failures: Vec<String>,
    /// Each drop that cannot be judged, and what a reader of a green gate should still know.
    pub notes: Vec<String>,
    /// There are errors, and `max_error_rate` allows for them.
    pub tolerates_errors: bool,
    pub settings: GateSettings,
    /// The rounds that the run was allowed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rounds: Option<Rounds>,
    pub comparison: Option<Comparison>,
}

impl Gate {
    /// Holds a run to the terms.
    pub fn judge(terms: &GateTerms, new: &Results) -> Self {
        let mut gate = Gate {
            verdict: GateVerdict::Pass,
            obstacles: Vec::new(),
            failures: Vec::new(),
            notes: Vec::new(),
            tolerates_errors: false,
            settings: terms.settings.clone(),
            rounds: Rounds::of(terms),
            comparison: None,
        };
        let totals = new.totals();
        if new.origin.sealed && totals.trials() == 0 && new.selection.shard.is_some() {
            gate.notes.push("this shard has no trials".into());
            return gate;
        }
        gate.weigh_rates(new);
        gate.weigh_unjudged(new.origin.sealed, totals);
        if let Some(baseline) = &terms.baseline {
            let comparison = Comparison::of(baseline, new, terms);
            gate.weigh_changes(&comparison, new.selection.shard.is_some());
            gate.weigh_coverage(&comparison);
            gate.weigh_tests(&comparison.tests);
            gate.weigh_case_tests(&comparison.case_tests);
            gate.weigh_scores(&comparison.scores);
            gate.weigh_costs(&comparison.costs);
            gate.comparison = Some(comparison);
        } else if terms.settings.min_pass_rate.is_none() && totals.pass < totals.judged() {
            // An allowance for errors is none for failures.
            let failed = counted(totals.judged() - totals.pass, "trial");
            gate.failures.push(format!("{failed} failed or timed out"));
        }
        gate.settle();
        gate
    }

    /// Gives the verdict that its reasons call for.
    pub(super) fn settle(&mut self) {
        if !self.obstacles.is_empty() {
            self.verdict = GateVerdict::NotJudged;
        } else if !self.failures.is_empty() {
            self.verdict = GateVerdict::Fail;
        }
    }

    /// Each setup must keep the rates by itself, so that good ones cannot carry a broken one.
    fn weigh_rates(&mut self, new: &Results) {
        let setups = grouped(&new.cells, |cell| &cell.setup);
        let labels = labels(&setups.iter().map(|cells| &cells[0].setup).collect::<Vec<_>>());
        for (cells, label) in setups.iter().zip(labels) {
            let totals: Totals = cells.iter().flat_map(|cell| cell.statuses.clone()).collect();
            let attempted = totals.judged() + totals.error;
            if let Some(limit) = self.settings.max_error_rate.filter(|_| totals.error > 0) {
                let rate = totals.error as f64 / attempted as f64;
                let errors = format!("{label}: {} of {attempted} trials are errors", totals.error);
                let flag = format!("--max-error-rate {}", percent(limit));
                if !is_within(rate, limit) {
                    self.obstacles.push(format!("{errors}, which is over {flag}"));
                } else if totals.judged() == 0 {
                    self.obstacles.push(format!("{errors}, so nothing of it was judged"));
                } else {
                    self.notes.push(format!("{errors}, which {flag} allows; they prove nothing"));
                }
            }
            let scores = cells.iter().map(|cell| Score::of(cell.totals()));
            let scores: Vec<Score> = scores.filter(|score| score.judged > 0).collect();
            if let (Some(floor), Some(rate)) = (self.settings.min_pass_rate, mean_rate(&scores))
                && !is_within(floor, rate)
            {
                self.failures.push(format!(
                    "{label}: the pass rate is {} over {}, which is under --min-pass-rate {}",
                    percent(rate),
                    counted(scores.len(), "case"),
                    percent(floor)
                ));
            }
        }
        self.tolerates_errors = self.obstacles.is_empty() && !self.notes.is_empty();
    }

    fn weigh_unjudged(&mut self, sealed: bool, totals: Totals) {
        let unexcused = [
            (Status::Error, self.settings.max_error_rate.is_none()),
            (Status::Unsupported, !self.settings.allow_unsupported),
            (Status::Cancelled, true),
        ];
        for (status, matters) in unexcused {
            if matters && totals.count(status) > 0 {
                let trials = counted(totals.count(status), "trial");
                self.obstacles.push(format!("{trials} ended as `{status}`"));
            }
        }
        if !sealed {
            self.obstacles.push("the run is unfinished".into());
        } else if totals.judged() == 0 {
            self.obstacles.push("no trial was judged".into());
        }
    }

    fn weigh_changes(&mut self, comparison: &Comparison, is_shard: bool) {
        let causes = [
            (Change::NewViolation, "newly violated the policy, which is never noise"),
            (Change::Regressed, "regressed"),
            (Change::NewFailure, "failed, with no verdict in the baseline"),
            (Change::Added, "failed, and the baseline has no such case"),
            (
                Change::Removed,
                "of the baseline did not run; if that is meant, pass --allow-removed",
            ),
            (
                Change::NotJudged,
                "went from passing to `unsupported`; if that is meant, pass --allow-removed",
            ),
        ];
        for (change, cause) in causes {
            let count = comparison.count(|case| case.change == change && case.fails_gate);
            if count > 0 {
                self.failures.push(format!("{} {cause}", counted(count, "case")));
            }
        }
        if comparison.paired == 0 {
            let message = "no case was judged in both runs, so nothing was compared".to_owned();
            // A shard may well have drawn only new cases.
            if is_shard { self.notes.push(message) } else { self.failures.push(message) }
        }
        let flaky = comparison.count(|case| {
            let fails = case.after.is_some_and(|after| after.pass < after.judged());
            case.change == Change::Added && fails && !case.fails_gate
        });
        if flaky > 0 {
            self.notes.push(format!(
                "{} passed only at times, with no baseline to be tested against; --min-pass-rate covers such cases",
                counted(flaky, "added case")
            ));
        }
    }

    /// A gate that compared less than its user meant is not green.
    fn weigh_coverage(&mut self, comparison: &Comparison) {
        if comparison.uncovered > 0 {
            self.obstacles.push(format!(
                "the baseline's selection left out {} of this run; use a baseline of the whole, such as a merge of its shards, or select the same cases",
                counted(comparison.uncovered, "case")
            ));
        }
        for name in comparison.lost_scores.iter().filter(|_| !self.settings.allow_removed) {
            self.obstacles.push(format!(
                "a trial passed without the baseline's score `{name}`; if that is meant, pass --allow-removed"
            ));
        }
        if comparison.played_by_script > 0 {
            self.obstacles.push(format!(
                "a script played {} that a real model answered in the baseline; name the model with --model",
                counted(comparison.played_by_script, "case")
            ));
        }
    }

    fn weigh_tests(&mut self, tests: &[PairedTest]) {
        let labels = labels(&tests.iter().map(|test| &test.setup).collect::<Vec<_>>());
        for (test, label) in tests.iter().zip(labels) {
            let change = format!("{label}: {}", change_in_words(test));
            match test.finding {
                Finding::Worse => self.failures.push(format!("{change}, which is more than noise")),
                Finding::TooFew => self.cannot_tell(
                    format!("{change}, which are too few to tell whether that is noise"),
                    test.repeats_to_settle,
                ),
                Finding::Undecided => self.cannot_tell(
                    format!("{change}, and it takes more trials to tell whether that is noise"),
                    test.repeats_to_settle,
                ),
                Finding::Noise => self.notes.push(format!(
                    "{change}, which is within noise; the change is {} at 95%",
                    points(test.interval.low, test.interval.high)
                )),
                Finding::Better => self.notes.push(format!("{change}, which is better")),
                Finding::Unchanged | Finding::Higher if test.too_few => {
                    let message = format!(
                        "{label}: no drop, but with {} there would be too few to tell one from noise",
                        counted(test.cases, "sampled case")
                    );
                    match self.settings.fail_inconclusive {
                        true => self.failures.push(message),
                        false => self.notes.push(message),
                    }
                }
                Finding::Unchanged | Finding::Higher => {}
            }
        }
    }

    fn weigh_case_tests(&mut self, tests: &[CaseTest]) {
        for test in tests.iter().filter(|test| test.finding == Finding::Undecided) {
            let why =
                format!("{}, and it takes more to tell whether that is noise", test.in_words());
            self.cannot_tell(why, test.trials_to_settle);
        }
    }

    fn weigh_costs(&mut self, costs: &[CostChange]) {
        let Some(limit) = self.settings.max_cost_increase else { return };
        let labels = labels(&costs.iter().map(|cost| &cost.setup).collect::<Vec<_>>());
        for (cost, label) in costs.iter().zip(labels) {
            match cost.cost_usd {
                Some(Sums { before, after }) if !is_within(after, before * (1.0 + limit)) => {
                    self.failures.push(format!(
                        "{label}: the cost of {} went from ${} to ${}, which is over --max-cost-increase {}",
                        counted(cost.cases, "case"),
                        figure(before),
                        figure(after),
                        percent(limit)
                    ))
                }
                Some(_) => {}
                None => self.obstacles.push(format!(
                    "{label}: a case's cost is unknown, here or in the baseline, so --max-cost-increase cannot be kept; give the model `prices`"
                )),
            }
        }
    }

    fn weigh_scores(&mut self, tests: &[ScoreTest]) {
        let labels = labels(&tests.iter().map(|test| &test.setup).collect::<Vec<_>>());
        for (test, label) in tests.iter().zip(labels) {
            let (before, after, cases) =
                (figure(test.before), figure(test.after), counted(test.cases, "case"));
            let change = format!(
                "{label}: the score `{}` went from {before} to {after} over {cases}",
                test.score
            );
            match test.finding {
                Finding::Worse if test.sampled => {
                    self.failures.push(format!("{change}, which is more than noise"))
                }
                Finding::Worse => self
                    .failures
                    .push(format!("{change}, and dropped in a case whose replies do not vary")),
                Finding::TooFew => self.cannot_tell(
                    format!("{change}, which are too few to tell whether that is noise"),
                    None,
                ),
                Finding::Noise => self.notes.push(format!("{change}, which is within noise")),
                Finding::Better => self.notes.push(format!("{change}, which is better")),
                _ => {}
            }
        }
    }

    pub(super) fn cannot_tell(&mut self, why: String, repeats_to_settle: Option<u64>) {
        let message = match repeats_to_settle {
            Some(repeats) => format!("{why}; --repeats {repeats} would settle it"),
            None => format!("{why}; add cases"),
        };
        self.verdict = GateVerdict::Inconclusive;
        match self.settings.fail_inconclusive {
            true => self.failures.push(message),
            false => self.notes.push(message),
        }
    }
}

/// Such as "the pass rate went from 100.0% to 80.0% over 20 sampled cases".
pub(super) fn change_in_words(test: &PairedTest) -> String {
    format!(
        "the pass rate went from {} to {} over {}",
        percent(test.rate_before),
        percent(test.rate_after),
        counted(test.cases, "sampled case")
    )
}
