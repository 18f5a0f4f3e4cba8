//! The first and last events of an attempt, and the decision between them.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use proofmark_evidence::payload::{TrialFinished, TrialStarted};
use proofmark_evidence::{Payload, Source, Status};
use proofmark_grade::{Blame, Fault, TrialRecord, decide};
use tokio::time::Instant;

use super::attempt::Attempt;
use crate::shared::scratch;
use crate::shared::state::RunState;
use crate::tickets::resume::Ticket;

/// Runs one attempt at a trial. Also returns whether the model or the runtime failed, which picks
/// the fallback.
pub(crate) async fn attempt(
    run: &RunState,
    id: &str,
    ticket: Ticket,
) -> (TrialFinished, Option<Blame>) {
    let (trial, began) = (ticket.trial, Instant::now());
    let (suite, asked, made) = (run.plan.suite(trial), run.plan.cell(trial), run.case(trial).await);
    let attempt = Attempt::new(run, id, ticket, made.as_deref().unwrap_or(run.plan.shape(trial)));
    let (case, binding, log) = (attempt.case, &attempt.bound.binding, &attempt.log);
    let area = scratch::area(&run.sandboxes.machine, binding);

    let start = match &made {
        Ok(_) => attempt.admit().await,
        Err(fault) => Err(fault.clone()),
    };
    let version = binding.install.as_ref().ok().and_then(|install| install.version.clone());
    let stack = attempt.stack.get();
    let (sandbox, guarantees) = match stack.map(|stack| stack.backend.guarantees()) {
        Some(held) => (
            Some(held.name),
            ["runtime"].into_iter().chain(held.listed()).map(str::to_owned).collect(),
        ),
        None if case.image.is_some() => (None, Vec::new()),
        None => (
            binding.sandbox.is_ok().then(|| binding.guarantees().name),
            binding.guarantees_listed(),
        ),
    };
    let in_image = stack.and_then(|stack| Some(&stack.set_up.as_ref()?.record));
    let started = TrialStarted {
        index: trial.index.into(),
        attempt: ticket.attempt,
        suite: suite.name.clone(),
        case: run.plan.case_id(trial).to_owned(),
        row_key: suite.cases.row_key(trial.case),
        variant: asked.variant_name().map(str::to_owned),
        harness: binding.cell.harness.name.clone(),
        runtime: asked.runtime.name.clone(),
        backend: binding.descriptor.name.clone(),
        runtime_version: version,
        model: asked.model.to_string(),
        fallback: ticket.fallback,
        repeat: trial.repeat,
        sandbox: sandbox.map(str::to_owned),
        guarantees,
        image: stack.map(|stack| Box::new(stack.used.clone())),
        file: suite.path.to_string_lossy().into_owned(),
        line: case.line as u64,
        tags: suite.cases.tags(trial.case).to_vec(),
        control: case.control.clone(),
        measures: case.measures.clone(),
        protected: case.protected.iter().flat_map(|globs| globs.written()).cloned().collect(),
        workspace: start.as_ref().map(|start| start.manifests.clone()).unwrap_or_default(),
        source: start.as_ref().ok().and_then(|_| run.sources.taken(case)),
        skills: run.sources.skills_taken(case),
        setup: attempt
            .set_up
            .get()
            .map(|result| &result.record)
            .or(in_image)
            .cloned()
            .map(Box::new),
        fingerprint: run.fingerprint(suite, made.as_deref().ok(), (binding, id)).await,
        reused_from: None,
        replayed_from: run.models.replay_of(id).map(|replay| replay.sampled_in(id).to_owned()),
    };
    let mut result = TrialFinished {
        model: binding.model.to_string(),
        ..TrialFinished::blank(&started, Status::Error)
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

    let mut record = TrialRecord::default();
    let stamped = start.as_ref().ok().and_then(|start| start.stamped.clone());
    let perform = async { attempt.perform(start?, &mut record, &mut result).await };
    match AssertUnwindSafe(perform).catch_unwind().await {
        Ok(Ok(())) => {}
        Ok(Err(fault)) => record.add_fault(fault),
        // A bug of ours costs one trial, as an error, and not the run.
        Err(_) => {
            record.add_fault(Fault::machinery("Proofmark panicked in this trial; see its stderr"))
        }
    }
    if !result.reached_checks {
        record.state_faults_in(&mut result, log.redactor());
    }
    result.scores = record.scores();
    let verdict = decide(&record);
    verdict.state_in(&mut result, log.redactor());
    attempt.traffic.close(&mut result).await;
    let used_workspace = attempt.scratch.is_made() || case.setup.is_some();
    if used_workspace && !matches!(result.status, Status::Pass | Status::Cancelled) {
        run.sources.mention_left_out(case, log).await;
    }
    if let Some(why) = area.passed_over().filter(|_| attempt.scratch.is_made()) {
        log.warn("tmpdir_not_used", why).await;
    }
    // Work that was given up may still be going on in the workspace.
    attempt.remove_directories(
        stamped
            .filter(|_| result.reached_checks && !record.has_fault() && result.status.is_judged()),
    );
    if run.models.is_free(id) {
        result.mark_as_recorded();
    }
    let waited = *attempt.shared_wait.lock();
    result.duration_ms = began.elapsed().saturating_sub(waited).as_millis() as u64;
    tracing::debug!(trial = id, status = %result.status, ms = result.duration_ms, "trial finished");
    log.emit(Source::Runner, Payload::TrialFinished(result.clone())).await;
    (result, verdict.blame())
}
