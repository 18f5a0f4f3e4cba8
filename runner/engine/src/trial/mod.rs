//! One attempt at one trial, from `trial.started` to `trial.finished`.

mod conversation;
mod instructions;
mod outset;
mod setup;
mod witness;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use conversation::Conversation;
pub(crate) use conversation::Transcript;
use futures_util::FutureExt;
pub(crate) use outset::task_variables;
use proofmark_evidence::payload::{TrialFinished, TrialStarted};
use proofmark_evidence::{Payload, Source, Status, TrialLog, Usage};
use proofmark_runtimes::{Class, Context, Finding, Scratch};
use proofmark_spec::{Approvals, Case, Check, Suite};
pub(crate) use setup::surroundings;
use tokio::time::Instant;

use crate::checks::{Judge, Subject, Tripwires, reads_events};
use crate::resume::Ticket;
use crate::run::{Bound, Shared};
use crate::verdict::Verdict;
use crate::workspace::{self, DiffRules, Start};

const OUTPUT_BYTES: usize = 4096;
pub(crate) const REASON_BYTES: usize = 4096;

pub(crate) struct Attempt<'a> {
    pub shared: &'a Shared,
    pub id: &'a str,
    pub suite: &'a Suite,
    pub case: &'a Case,
    pub bound: &'a Bound,
    pub approvals: Approvals,
    pub log: TrialLog,
    pub scratch: Arc<Scratch>,
}

pub(crate) async fn attempt(shared: &Shared, id: &str, ticket: Ticket) -> TrialFinished {
    let (trial, began) = (ticket.trial, Instant::now());
    let (suite, bound) = (shared.plan.suite(trial), shared.bound(trial));
    let made = shared.plan.case(trial);
    let (case, binding) = (made.as_deref().unwrap_or(shared.plan.shape(trial)), &bound.binding);
    let log =
        TrialLog::new(&shared.log, id).keeping(reads_events(case, Some(&binding.cell.harness)));
    let approvals = case.approvals.unwrap_or(suite.approvals);
    let attempt = Attempt {
        shared,
        id,
        suite,
        case,
        bound,
        approvals,
        log: log.clone(),
        scratch: Arc::default(),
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
        case: shared.plan.case_id(trial).to_owned(),
        harness: binding.cell.harness.name.clone(),
        runtime: binding.cell.runtime.name.clone(),
        backend: binding.row.name.clone(),
        runtime_version: version,
        model: binding.cell.model.to_string(),
        repeat: trial.repeat,
        file: suite.path.to_string_lossy().into_owned(),
        line: case.line as u64,
        tags: case.tags.0.clone(),
        control: case.control.clone(),
        measures: case.measures.clone(),
        workspace: start.as_ref().map(|start| start.manifests.clone()).unwrap_or_default(),
    };
    let mut result = TrialFinished {
        model: binding.model.to_string(),
        ..TrialFinished::blank(&started, Status::Pass)
    };
    log.emit(Source::Runner, Payload::TrialStarted(started)).await;

    // A bug of ours costs one trial, as an error, and not the run.
    let performed =
        AssertUnwindSafe(async { attempt.perform(start?, &mut result).await }).catch_unwind().await;
    if let Err(verdict) = performed
        .unwrap_or_else(|_| Err(Verdict::error("Proofmark panicked in this trial; see its stderr")))
    {
        (result.status, result.reason) =
            (verdict.status, Some(log.redactor().head(&verdict.reason, REASON_BYTES)));
    }
    if attempt.scratch.is_made() {
        let scratch = attempt.scratch.clone();
        let _ = tokio::task::spawn_blocking(move || scratch.remove()).await;
    }
    result.duration_ms = began.elapsed().as_millis() as u64;
    tracing::debug!(trial = id, status = %result.status, ms = result.duration_ms, "trial finished");
    log.emit(Source::Runner, Payload::TrialFinished(result.clone())).await;
    result
}

impl Attempt<'_> {
    /// Refuses before anything starts, or reads the starting workspace.
    async fn admit(&self) -> Result<Arc<Start>, Verdict> {
        if self.shared.cancel.is_cancelled() {
            return Err(Verdict::new(
                Status::Cancelled,
                "the run was interrupted before this trial started",
            ));
        }
        if self.shared.failed_fast.is_cancelled() {
            return Err(Verdict::new(
                Status::Cancelled,
                "not started, since an earlier trial did not pass (--fail-fast)",
            ));
        }
        let binding = &self.bound.binding;
        let refused = self
            .bound
            .findings(self.approvals)
            .iter()
            .filter(|finding| finding.class == Class::Refused)
            .cloned();
        let refusals: Vec<Finding> = match binding.absence() {
            Some(absence) => vec![absence],
            None => refused.chain(binding.case_refusal(self.case, self.approvals)).collect(),
        };
        if !refusals.is_empty() {
            let reasons: Vec<String> = refusals.iter().map(Finding::to_string).collect();
            return Err(Verdict::new(Status::Unsupported, reasons.join("; ")));
        }
        for model in self.suite.judges(self.case).flatten() {
            self.shared.models.judge(self.suite, &model)?;
        }
        if let Some(limit) = self.shared.models.meter.used_up() {
            return Err(Verdict::error(format!("the run's budget of {limit} is used up")));
        }
        self.outset().await
    }

    async fn perform(&self, start: Arc<Start>, result: &mut TrialFinished) -> Result<(), Verdict> {
        let timeout = self.case.timeout.unwrap_or(self.suite.timeout);
        let deadline = Instant::now() + timeout.0;
        for finding in self
            .bound
            .findings(self.approvals)
            .iter()
            .filter(|finding| finding.class == Class::Warning)
        {
            self.log.warn("harness", finding.to_string()).await;
        }
        self.note_outset(&start).await;
        let tripwires = Tripwires::set(self.case, &self.scratch)?;
        let context = Arc::new(self.prepare(&tripwires).await?);
        let mut judge = Judge {
            log: self.log.clone(),
            scratch: &self.scratch,
            surroundings: self.surroundings(Arc::default())?,
            suite: self.suite,
            case: self.case,
            row: &self.bound.binding.row,
            models: &self.shared.models,
            deadline,
            cancel: &self.shared.cancel,
            judged: 0,
            failures: Vec::new(),
            consulted: Vec::new(),
        };
        let (transcript, held) =
            Conversation::hold(self, context.clone(), &tripwires, (deadline, timeout), &mut judge)
                .await;
        context.surroundings.quiet().await;
        self.account(&context, &transcript, result).await;

        let diffed = self.record_changes(start, &context).await;
        result.reached_checks = held.is_ok() && diffed.is_ok();
        let judged = match (held, context.gate.violation()) {
            (Err(verdict), _)
                if matches!(verdict.status, Status::Cancelled | Status::Unsupported) =>
            {
                Err(verdict)
            }
            // A violation is a fact about the agent, even if the trial then broke or ran out of time.
            (_, Some(violation)) => Err(Verdict::new(Status::Fail, violation)),
            (held, None) => match held.and(diffed) {
                Ok(changed) => {
                    let subject = Subject {
                        turn: None,
                        transcript: &transcript,
                        live: Some((&context, &tripwires)),
                        changed: &changed,
                        ended: Some(result),
                    };
                    judge.judge_case(Some(&self.bound.binding.cell.harness), subject).await
                }
                Err(unjudged) => Err(unjudged),
            },
        };
        judge.surroundings.quiet().await;
        result.judge_usage = judge.judge_usage();
        judged
    }

    async fn account(
        &self,
        context: &Context,
        transcript: &Transcript,
        result: &mut TrialFinished,
    ) {
        let (requests, on_wire) = context.route.close().await;
        let mut by_runtime = Usage::total(transcript.usage.iter().copied());
        by_runtime.cost_usd =
            self.suite.prices.of(&result.model).and_then(|price| price.cost(&by_runtime));
        let mut witnesses = [(on_wire, Source::Gateway), (by_runtime, Source::Runtime)].into_iter();
        // A runtime's count stands in only where the wire was not seen.
        if let Some((usage, source)) =
            witnesses.nth(usize::from(requests == 0)).filter(|(usage, _)| usage.is_known())
        {
            (result.usage, result.usage_source) = (usage, Some(source));
        }
        result.model_requests = requests;
        result.agent_ms = Some(transcript.time.as_millis() as u64);
        result.tool_calls = context.recorder.tool_calls().max(transcript.wire_calls);
        result.output = self.log.redactor().head(&transcript.answer, OUTPUT_BYTES);
        result.runtime_version = result.runtime_version.take().or(context.recorder.version());
        if let Some(model) = &transcript.other_model {
            result.model =
                self.log.redactor().head(&self.bound.binding.model.renamed(model).to_string(), 200);
        }
    }

    async fn record_changes(
        &self,
        start: Arc<Start>,
        context: &Context,
    ) -> Result<Vec<String>, Verdict> {
        if !self.scratch.is_made() {
            return Ok(Vec::new());
        }
        let binding = &self.bound.binding;
        let modes = self.case.turns.iter().filter_map(|turn| turn.permission_mode);
        let policy = &binding.cell.harness.policy;
        let ever_thawed = modes
            .into_iter()
            .any(|profile| policy.under(profile).freezes_workspace(self.approvals).is_none());
        let rules = DiffRules {
            ignore: &self.suite.ignore,
            litter: &binding.row.litter,
            protected: self.case.protected.as_ref(),
            runs_code: self
                .case
                .leaf_checks()
                .any(|check| matches!(check, Check::Command(_) | Check::Reward)),
            frozen_by: policy.freezes_workspace(self.approvals).filter(|_| !ever_thawed),
        };
        workspace::record_changes(start, &self.scratch.workspace(), rules, &self.log, &context.gate)
            .await
    }
}
