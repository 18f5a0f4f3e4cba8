//! Runs a trial's checks in order, and records each result.

use std::time::Instant;

use proofmark_evidence::payload::{CheckFinished, TrialFinished};
use proofmark_evidence::{Payload, Source, Status};
use proofmark_spec::Check;

use crate::changes::Changes;
use crate::checks::{self, Observation};
use crate::fault::Fault;
use crate::record::{CheckResult, Fact, Role, TrialRecord};
use crate::stored::{HARNESS_STEP, Stored};
use crate::subject::{GradingContext, Subject, Witness};
use crate::turn::TurnRecord;
use crate::workspace::{remove_caches, reveal};

/// Judges one attempt: each turn as it ends, then its changes, then the case.
pub struct Grader<'a> {
    grading: GradingContext<'a>,
    stored: Option<Stored>,
}

impl<'a> Grader<'a> {
    /// For an attempt that is running.
    pub fn live(grading: GradingContext<'a>) -> Self {
        Self { grading, stored: None }
    }

    /// For an attempt that was rebuilt from its evidence.
    pub fn of_stored(grading: GradingContext<'a>, stored: Stored) -> Self {
        Self { grading, stored: Some(stored) }
    }

    /// Judges the checks of the next turn, which has ended well.
    pub async fn grade_turn(
        &self,
        record: &mut TrialRecord,
        last: &TurnRecord,
        witness: Option<&dyn Witness>,
    ) {
        let checks = &self.grading.case.turns[record.graded_turns() as usize].checks;
        record.add_answer(last.answer.clone());
        if checks.is_empty() {
            return;
        }
        let (turn, answers) = (Some(record.graded_turns()), &record.answers().to_vec());
        let grading = &self.grading;
        let subject =
            Subject { grading, turn, last, answers, witness, changes: None, totals: None };
        self.judge(record, checks, Role::Required, subject).await;
    }

    /// Records the changes that the case's `protected` forbids, or all where `frozen_by` names a
    /// field that forbids any.
    pub async fn weigh_changes(
        &self,
        record: &mut TrialRecord,
        changes: &Changes,
        frozen_by: Option<&str>,
    ) {
        for violation in changes.violations(self.grading.case.protected.as_ref(), frozen_by) {
            record.add_violation(violation.to_string());
            self.grading.log.emit(Source::Runner, Payload::PolicyViolated(violation)).await;
        }
    }

    /// Judges all that is judged once the agent is gone, unless the attempt was cut short.
    pub async fn grade_case(
        &self,
        record: &mut TrialRecord,
        last: &TurnRecord,
        changes: &Changes,
        totals: &TrialFinished,
        witness: Option<&dyn Witness>,
    ) {
        let (grading, case) = (&self.grading, self.grading.case);
        if record.is_cut_short() {
            return;
        }
        if let Err(fault) = self.prepare_workspace(changes).await {
            return record.add_fault(fault);
        }
        let (answers, changes, totals) = (&record.answers().to_vec(), Some(changes), Some(totals));
        let subject = Subject { grading, turn: None, last, answers, witness, changes, totals };
        self.judge(record, &case.requires, Role::Precondition, subject).await;
        self.judge(record, &case.checks, Role::Required, subject).await;
        self.judge_harness(record, subject).await;
        let did_nothing =
            last.answer.trim().is_empty() && totals.is_some_and(|totals| totals.tool_calls == 0);
        if did_nothing && case.all_checks().next().is_none() {
            record.add_fault(Fault::agent(
                "the case has no checks, and the agent gave no answer and called no tool",
            ));
        }
        if record.graded_turns() as usize == case.turns.len() {
            record.add(Fact::Graded);
        }
    }

    /// Closes the record of a library session, which has no checks.
    pub fn accept_session(&self, record: &mut TrialRecord) {
        if self.grading.case.all_checks().next().is_none() {
            record.add(Fact::Graded);
        }
    }

    /// Returns once every process of a check is gone.
    pub async fn finish(self) {
        self.grading.sandbox.wait_for_stopped().await;
    }

    async fn prepare_workspace(&self, changes: &Changes) -> Result<(), Fault> {
        let GradingContext { case, harness, scratch, .. } = self.grading;
        if !changes.caches.is_empty() && checks::runs_code(case, harness) {
            remove_caches(scratch, changes.caches.clone()).await?;
        }
        reveal(case, scratch).await
    }

    async fn judge(
        &self,
        record: &mut TrialRecord,
        checks: &[Check],
        role: Role,
        subject: Subject<'_>,
    ) {
        for check in checks {
            let (began, name) = (Instant::now(), check.key());
            let recalled = match &self.stored {
                Some(stored) => stored.recall(check, record.checks(), subject),
                None => None,
            };
            let observation = match recalled {
                Some(recalled) => recalled,
                None => checks::observe(check, subject).await,
            };
            self.conclude(record, name, subject.turn, role, observation, began).await;
        }
    }

    /// The harness's own steps, which fail the trial only under `fail_on_error`.
    async fn judge_harness(&self, record: &mut TrialRecord, subject: Subject<'_>) {
        let role = |required| if required { Role::Required } else { Role::Advisory };
        let Some(harness) = self.grading.harness else {
            for step in self.stored.iter().flat_map(Stored::harness_steps) {
                let (role, found) = (role(step.required), Observation::stored(step));
                self.conclude(record, &step.check, None, role, found, Instant::now()).await;
            }
            return;
        };
        for step in &harness.check_steps {
            let (began, name) = (Instant::now(), format!("{HARNESS_STEP}{}", step.name));
            let recalled = match &self.stored {
                Some(stored) => stored.recall_step(&name, record.checks(), subject),
                None => None,
            };
            let observation = match recalled {
                Some(recalled) => recalled,
                None => Box::pin(checks::harness_step(step, subject)).await,
            };
            self.conclude(record, &name, None, role(step.required), observation, began).await;
        }
    }

    async fn conclude(
        &self,
        record: &mut TrialRecord,
        name: &str,
        turn: Option<u32>,
        role: Role,
        observation: Observation,
        began: Instant,
    ) {
        let Observation { mut status, expected, mut actual, .. } = observation;
        if matches!(status, Status::Fail | Status::Timeout)
            && let Err(full) = self.grading.scratch.check_room()
        {
            (status, actual) = (Status::Error, format!("{actual}, but {full}"));
        }
        let (log, expected) = (&self.grading.log, self.grading.excerpt(&expected));
        let mut reason = String::new();
        if status != Status::Pass {
            let place = turn.map(|turn| format!("turn {turn}: ")).unwrap_or_default();
            reason = format!("{place}{name}: expected {expected}; got {actual}");
            if role == Role::Advisory {
                log.warn("harness_check", reason.clone()).await;
            }
        }
        let finished = CheckFinished {
            index: record.checks(),
            turn,
            check: name.into(),
            status,
            required: role != Role::Advisory,
            expected,
            actual,
            duration_ms: began.elapsed().as_millis() as u64,
        };
        record.add(Fact::Check(CheckResult { role, status, reason }));
        log.emit(Source::Runner, Payload::CheckFinished(finished)).await;
    }
}
