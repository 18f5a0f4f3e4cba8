//! One attempt at one trial, from `trial.started` to `trial.finished`.

mod context;
mod conversation;
mod hosted_session;
mod instructions;
mod prepare;
mod tally;
mod turn_control;
mod typed;
mod witness;
mod workflow;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use conversation::Conversation;
pub(crate) use conversation::Transcript;
use futures_util::FutureExt;
pub use hosted_session::{Ask, Feed, Said};
use proofmark_evidence::payload::{TrialFinished, TrialStarted};
use proofmark_evidence::{Payload, Source, Status, TrialLog};
use proofmark_gateway::Meter;
use proofmark_runtimes::{Class, Finding};
use proofmark_sandbox::Scratch;
use proofmark_spec::{Approvals, Case, Check, Span, Suite};
use tally::Share;
use tokio::time::Instant;
use workflow::Team;

use crate::checks::{Judge, Subject, Tripwires, reads_events};
use crate::fallbacks::Bound;
use crate::resume::Ticket;
use crate::run::RunState;
use crate::verdict::{Blame, Verdict};
use crate::workspace::{self, DiffRules, Start};

const OUTPUT_BYTES: usize = 4096;
pub(crate) const REASON_BYTES: usize = 4096;

pub(crate) struct Attempt<'a> {
    pub run: &'a RunState,
    pub asked_runtime: &'a str,
    pub suite: &'a Suite,
    pub case: &'a Case,
    pub bound: &'a Bound,
    pub approvals: Approvals,
    pub log: TrialLog,
    pub scratch: Arc<Scratch>,
    /// The trial's budget, which its agents share.
    pub meter: Arc<Meter>,
}

/// Also says what a fallback could mend.
pub(crate) async fn attempt(
    run: &RunState,
    id: &str,
    ticket: Ticket,
) -> (TrialFinished, Option<Blame>) {
    let (trial, began) = (ticket.trial, Instant::now());
    let (suite, asked, choices) =
        (run.plan.suite(trial), run.plan.cell(trial), &run.choices(trial).all);
    let bound = choices.get(ticket.fallback as usize).unwrap_or(&choices[0]);
    let made = run.plan.case(trial);
    let (case, binding) = (made.as_deref().unwrap_or(run.plan.shape(trial)), &bound.binding);
    let log = TrialLog::new(&run.log, id).keeping(reads_events(case, Some(&binding.cell.harness)));
    // Where the host answers, a spec can only say no.
    let unstated = if binding.hooks.approve.is_some() { Approvals::Allow } else { Approvals::Deny };
    let approvals = case.approvals.or(suite.approvals).unwrap_or(unstated);
    let attempt = Attempt {
        run,
        asked_runtime: &asked.runtime.name,
        suite,
        case,
        bound,
        approvals,
        log: log.clone(),
        scratch: Arc::new(run.sandboxes.machine.scratch()),
        meter: Arc::new(Meter::new(suite.budget.trial)),
    };
    let start = match &made {
        Ok(_) => attempt.admit().await,
        Err(problem) => Err(Verdict::error(problem.to_string())),
    };
    let version = binding.install.as_ref().ok().and_then(|install| install.version.clone());
    let started = TrialStarted {
        index: trial.index.into(),
        attempt: ticket.attempt,
        suite: suite.name.clone(),
        case: run.plan.case_id(trial).to_owned(),
        row_key: suite.cases.row_key(trial.case),
        harness: binding.cell.harness.name.clone(),
        runtime: asked.runtime.name.clone(),
        backend: binding.row.name.clone(),
        runtime_version: version,
        model: asked.model.to_string(),
        fallback: ticket.fallback,
        repeat: trial.repeat,
        file: suite.path.to_string_lossy().into_owned(),
        line: case.line as u64,
        tags: suite.cases.tags(trial.case).to_vec(),
        control: case.control.clone(),
        measures: case.measures.clone(),
        workspace: start.as_ref().map(|start| start.manifests.clone()).unwrap_or_default(),
        fingerprint: run.fingerprint(suite, made.as_deref().ok(), binding).await,
    };
    let mut result = TrialFinished {
        model: binding.model.to_string(),
        ..TrialFinished::blank(&started, Status::Pass)
    };
    log.emit(Source::Runner, Payload::TrialStarted(started)).await;
    if ticket.fallback > 0 {
        let (runtime, model) = (&binding.cell.runtime.name, &binding.model);
        log.warn(
            "fallback",
            format!(
                "{model} on {runtime} runs in place of {} on {}",
                asked.model, asked.runtime.name
            ),
        )
        .await;
        result.runtime = Some(runtime.clone()).filter(|runtime| *runtime != asked.runtime.name);
    }
    let mut blame = None;

    // A bug of ours costs one trial, as an error, and not the run.
    let performed =
        AssertUnwindSafe(async { attempt.perform(start?, &mut result).await }).catch_unwind().await;
    if let Err(verdict) = performed
        .unwrap_or_else(|_| Err(Verdict::error("Proofmark panicked in this trial; see its stderr")))
    {
        blame = verdict.blame;
        (result.status, result.reason) =
            (verdict.status, Some(log.redactor().head(&verdict.reason, REASON_BYTES)));
    }
    if attempt.scratch.is_made() {
        let scratch = attempt.scratch.clone();
        run.tidying.spawn_blocking(move || scratch.remove());
    }
    result.duration_ms = began.elapsed().as_millis() as u64;
    tracing::debug!(trial = id, status = %result.status, ms = result.duration_ms, "trial finished");
    log.emit(Source::Runner, Payload::TrialFinished(result.clone())).await;
    (result, blame)
}

impl Attempt<'_> {
    /// Refuses before anything starts, or reads the starting workspace.
    async fn admit(&self) -> Result<Arc<Start>, Verdict> {
        if self.run.cancel.is_cancelled() {
            return Err(Verdict::new(
                Status::Cancelled,
                "the run was interrupted before this trial started",
            ));
        }
        if self.run.failed_fast.is_cancelled() {
            return Err(Verdict::new(
                Status::Cancelled,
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
            return Err(Verdict::new(Status::Unsupported, reasons.join("; "))
                .blaming(if is_models { Blame::Model } else { Blame::Runtime }));
        }
        for model in self.suite.judges(self.case).flatten() {
            self.run.models.judge(self.suite, &model)?;
        }
        if let Some(limit) = self.run.models.meter.used_up() {
            return Err(Verdict::error(format!("the run's budget of {limit} is used up")));
        }
        self.prepare_workspace().await
    }

    pub(super) fn timeout(&self) -> Span {
        self.case.timeout.unwrap_or(self.suite.timeout)
    }

    /// The host's approver may say no to anything.
    fn findings(&self) -> &[Finding] {
        self.bound.findings(self.worst_answer())
    }

    fn worst_answer(&self) -> Approvals {
        if self.bound.binding.hooks.approve.is_some() { Approvals::Deny } else { self.approvals }
    }

    async fn perform(&self, start: Arc<Start>, result: &mut TrialFinished) -> Result<(), Verdict> {
        let (binding, deadline) = (&self.bound.binding, Instant::now() + self.timeout().0);
        for finding in self.findings().iter().filter(|finding| finding.class == Class::Warning) {
            self.log.warn("harness", finding.to_string()).await;
        }
        self.note_preparation(&start).await;
        let tripwires = Tripwires::set(self.case, &self.scratch)?;
        let mut judge = Judge {
            log: self.log.clone(),
            scratch: &self.scratch,
            sandbox: self.sandbox(binding, Arc::new(self.run.sandboxes.machine.scratch()))?,
            machine: &self.run.sandboxes.machine,
            suite: self.suite,
            case: self.case,
            row: &binding.row,
            models: &self.run.models,
            deadline,
            cancel: &self.run.cancel,
            judged: 0,
            failures: Vec::new(),
            consulted: Vec::new(),
        };
        let mut context = None;
        let (transcript, shares, held) = match &binding.cell.harness.workflow {
            Some(workflow) => Box::pin(Team::run(self, workflow, deadline)).await,
            None => {
                let agent = self
                    .agent(binding, self.log.clone(), self.scratch.clone(), &tripwires, deadline)
                    .await?;
                let context = context.insert(agent.context.clone());
                let mut conversation = Conversation::new(self, agent, deadline);
                let held = self.take_turns(&mut conversation, &tripwires, &mut judge).await;
                let (transcript, held) = conversation.end(held).await;
                let share = Share::of(context, &transcript, self.suite).await;
                (transcript, vec![share], held)
            }
        };
        tally::add_up(&shares, self.asked_runtime, self.log.redactor(), result);
        result.agent_ms = Some(transcript.time.as_millis() as u64);
        result.output = self.log.redactor().head(&transcript.answer, OUTPUT_BYTES);
        let mut diffed = self.record_changes(start).await;
        result.reached_checks = held.is_ok() && diffed.is_ok();
        let violation = shares
            .into_iter()
            .find_map(|share| share.violation)
            .or(diffed.as_mut().ok().and_then(|(_, violation)| violation.take()));
        let judged = match (held.and(diffed), violation) {
            (Err(verdict), _)
                if matches!(verdict.status, Status::Cancelled | Status::Unsupported) =>
            {
                Err(verdict)
            }
            // A violation is a fact about the agent, even if the trial then broke or ran out of time.
            (_, Some(violation)) => Err(Verdict::new(Status::Fail, violation)),
            (Err(unjudged), None) => Err(unjudged),
            (Ok(_), None) if self.run.feed.is_some() => Ok(()),
            (Ok((changed, _)), None) => {
                let live = context.as_deref().map(|context| (context, &tripwires));
                let subject = Subject {
                    turn: None,
                    transcript: &transcript,
                    live,
                    changed: &changed,
                    ended: Some(result),
                };
                if context.is_none() {
                    judge
                        .judge(&self.case.turns[0].checks, Subject { turn: Some(1), ..subject })
                        .await;
                }
                judge.judge_case(Some(&binding.cell.harness), subject).await
            }
        };
        judge.sandbox.wait_for_stopped().await;
        result.judge_usage = judge.judge_usage();
        judged
    }

    async fn take_turns(
        &self,
        conversation: &mut Conversation<'_>,
        tripwires: &Tripwires,
        judge: &mut Judge<'_>,
    ) -> Result<(), Verdict> {
        conversation.begin().await?;
        if let Some(feed) = &self.run.feed {
            return Box::pin(conversation.serve(&mut *feed.lock().await)).await;
        }
        for (turn, number) in self.case.turns.iter().zip(1..) {
            conversation.exchange(turn, number as usize == self.case.turns.len(), None).await?;
            let live = Some((&*conversation.context, tripwires));
            judge
                .judge(
                    &turn.checks,
                    Subject {
                        turn: Some(number),
                        transcript: &conversation.transcript,
                        live,
                        changed: &[],
                        ended: None,
                    },
                )
                .await;
        }
        Ok(())
    }

    async fn record_changes(
        &self,
        start: Arc<Start>,
    ) -> Result<(Vec<String>, Option<String>), Verdict> {
        if !self.scratch.is_made() {
            return Ok(Default::default());
        }
        let binding = &self.bound.binding;
        let agents =
            if binding.team.is_empty() { std::slice::from_ref(binding) } else { &binding.team };
        let policies = agents.iter().map(|agent| &agent.cell.harness.policy);
        let modes = || self.case.turns.iter().filter_map(|turn| turn.permission_mode);
        // The workspace is frozen only if it is so for every agent, in every mode.
        let freezes = policies.flat_map(|policy| {
            [policy.profile]
                .into_iter()
                .chain(modes())
                .map(|profile| policy.under(profile).freezes_workspace(self.approvals))
        });
        let rules = DiffRules {
            ignore: &self.suite.ignore,
            litter: agents.iter().flat_map(|agent| &agent.row.litter).collect(),
            protected: self.case.protected.as_ref(),
            runs_code: self
                .case
                .leaf_checks()
                .any(|check| matches!(check, Check::Command(_) | Check::Reward)),
            frozen_by: freezes.collect::<Option<Vec<_>>>().map(|fields| fields[0]),
        };
        workspace::record_changes(start, &self.scratch.workspace(), rules, &self.log).await
    }
}
