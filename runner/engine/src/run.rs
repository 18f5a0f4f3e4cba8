//! One run: binds the plan to this machine, opens the log, and admits trials as slots free up.

use std::sync::Arc;

use proofmark_evidence::payload::RunResumed;
use proofmark_evidence::{
    Error, Log, Payload, Provenance, RunManifest, Source, Store, Totals, TrialLog,
};
use proofmark_spec::Plan;

use crate::groundwork::Groundwork;
use crate::opening::{host, opening};
use crate::options::{Outcome, Progress, RunOptions};
use crate::provenance::provenance;
use crate::reuse;
use crate::schedule::schedule;
use crate::shared::state::RunState;
use crate::tickets::resume::{Interrupted, Ticket, remaining};
use crate::tickets::rounds::{self, NextRound};
use crate::tickets::spending::spending_notice;
use crate::tickets::starts;

/// Runs a plan's trials into a new or a resumed log, and seals it unless it is cancelled.
pub async fn run(
    plan: Plan,
    mut options: RunOptions,
    mut progress: impl FnMut(Progress<'_>),
) -> Result<Outcome, Error> {
    let closed = match &mut options.resume {
        Some(interrupted) => interrupted.close_failed(&plan)?,
        None => Vec::new(),
    };
    let (added_tickets, added_statuses) = match &mut options.resume {
        Some(interrupted) => rounds::take_added(&plan, &mut interrupted.run),
        None => Default::default(),
    };
    let (mut tickets, mut finished) =
        remaining(&plan, options.resume.as_ref().map(|interrupted| &interrupted.run))?;
    tickets.extend(added_tickets);
    added_statuses.into_iter().for_each(|status| finished.add(status));
    let groundwork = Groundwork::lay(plan, &mut options).await?;
    let Groundwork { plan, bound, models, redactor, .. } = &groundwork;
    let provenance = Box::pin(provenance(plan, bound, &options, redactor)).await;
    let mut resumed_sources = None;
    if let Some(Interrupted { run, .. }) = &options.resume {
        models.meter.add(run.spent.requests, &run.spent.usage);
        if let Some(what) = run.provenance.as_ref().and_then(|it| it.changed_program(&provenance)) {
            let refusal =
                format!("cannot resume run {}: {what} has changed since it began", run.id);
            return Err(Error::Usage(refusal));
        }
        let sources = resumed_sources.insert(groundwork.sources(&options));
        let tools = (&models.fingerprints, redactor);
        let compared = starts::refuse_changed((plan, bound), (run, &tickets), sources, tools);
        options.cancel.run_until_cancelled(Box::pin(compared)).await.transpose()?;
    }

    let log = open_log(&groundwork, &mut options, provenance).await?;
    for (id, end) in closed {
        TrialLog::new(&log, &id).emit(Source::Runner, Payload::TrialFinished(end)).await;
    }
    progress(Progress::RunStarted { run: log.run(), trials: tickets.len() });

    // A resumed run may have nothing left but rounds.
    let most = if options.next_round.is_some() { plan.trials.len() } else { tickets.len() };
    let wanted = options.jobs.min(most);
    let jobs = wanted.min(affordable_jobs(plan)).max(1);
    if jobs < wanted {
        let warning = format!(
            "running {jobs} trials at once, not {wanted}, to stay within the limit on open files"
        );
        progress(Progress::Warning(&warning));
        log.append(Payload::warning("run", warning)).await;
    }
    let sources = resumed_sources.unwrap_or_else(|| groundwork.sources(&options));
    let run = Arc::new(groundwork.into_state(&mut options, log, sources));
    let earlier = options.reuse.take().map(Arc::new);
    if let Some(earlier) = earlier.clone() {
        let carrying = reuse::carry(&run, earlier, tickets, &mut finished, jobs, &mut progress);
        tickets = Box::pin(carrying).await?;
    }
    if let Some(notice) = spending_notice(&run, &tickets) {
        progress(Progress::Spending(&notice));
    }
    if run.plan.selection.fail_fast && finished.fail + finished.timeout + finished.error > 0 {
        run.failed_fast.cancel();
    }
    let next_round = options.next_round.as_ref();
    let totals =
        run_rounds(&run, tickets, finished, jobs, (next_round, earlier), &mut progress).await;
    let bindings = run
        .bound
        .iter()
        .flatten()
        .flat_map(|choices| &choices.all)
        .flat_map(|it| it.binding.agents());
    for login in Vec::from_iter(bindings.filter_map(|(_, agent)| agent.endpoint()?.plan())) {
        login.settled().await;
    }
    let interrupted = options.cancel.is_cancelled();
    let ended = match totals {
        Ok(totals) if !interrupted => run.log.seal(totals, options.signer.as_ref()).await.map(drop),
        other => other.map(drop),
    };
    run.clear();
    if options.tidying.is_none() {
        run.tidying.wait().await;
    }
    ended?;
    let lacks_engine = run.sandboxes.machine.lacks_engine();
    let absent = run.bound.iter().flatten().map(|choices| &choices.all[0]).filter(|bound| {
        bound.binding.absence().is_some() || bound.binding.sandbox.is_err() || lacks_engine
    });
    let missing_runtimes = absent.map(|bound| bound.binding.cell.runtime.name.clone()).collect();
    Ok(Outcome { run: run.log.run().clone(), interrupted, missing_runtimes })
}

/// Runs the tickets, and then each round that the caller asks for and the budget allows.
async fn run_rounds(
    run: &Arc<RunState>,
    mut tickets: Vec<Ticket>,
    mut totals: Totals,
    jobs: usize,
    (next_round, earlier): (Option<&NextRound>, Option<reuse::Earlier>),
    progress: &mut impl FnMut(Progress<'_>),
) -> Result<Totals, Error> {
    loop {
        if let Some(recordings) = &run.models.replay {
            for ticket in &mut tickets {
                let id = run.plan.trial_id(ticket.trial);
                ticket.fallback = recordings.fallback_of(&id);
                let agents = run.choices(ticket.trial).all[0].binding.agents();
                // The gateway sees none of their requests, so it could not serve one.
                if agents.iter().any(|(_, agent)| agent.uses_login() || agent.is_elsewhere()) {
                    recordings.go_live(&id);
                }
            }
        }
        totals = schedule(run, tickets, totals, jobs, progress).await?;
        let has_stopped = run.cancel.is_cancelled() || run.failed_fast.is_cancelled();
        let Some(next_round) = next_round.filter(|_| !has_stopped) else { return Ok(totals) };
        let Some((reason, added)) = rounds::ask(&run.plan, &run.log, next_round).await? else {
            return Ok(totals);
        };
        if let Some(limit) = run.models.meter.used_up() {
            let warning = format!("the run's budget of {limit} is used up, so no round is added");
            progress(Progress::Warning(&warning));
            run.log.append(Payload::warning("run", warning)).await;
            return Ok(totals);
        }
        progress(Progress::RoundAdded { reason: &reason, trials: added.len() });
        run.log.append(Payload::warning("round_added", reason)).await;
        tickets = match earlier.clone() {
            Some(earlier) => {
                Box::pin(reuse::carry(run, earlier, added, &mut totals, jobs, progress)).await?
            }
            None => added,
        };
    }
}

async fn open_log(
    Groundwork { plan, redactor, .. }: &Groundwork,
    options: &mut RunOptions,
    provenance: Provenance,
) -> Result<Log, Error> {
    let redactor = redactor.clone();
    let Some(Interrupted { held, run }) = options.resume.take() else {
        let run = Store::new(&options.store).create_run()?;
        let manifest = RunManifest { plan: plan.whole, ..std::mem::take(&mut options.manifest) };
        let first = opening(
            &run,
            options.kind.as_str(),
            plan,
            plan.trials.len(),
            (manifest, Some(provenance)),
        );
        return Log::create(run, redactor, first).await;
    };
    let log = Log::reopen(held, &run.scan, redactor)?;
    let resumed = RunResumed {
        runner_version: env!("CARGO_PKG_VERSION").into(),
        host: host(),
        torn_bytes: run.scan.torn_bytes,
        provenance: Some(Box::new(provenance)),
    };
    log.append(Payload::RunResumed(resumed)).await;
    log.sync().await.map(|()| log)
}

/// How many trials can hold their pipes and connections at once.
fn affordable_jobs(plan: &Plan) -> usize {
    const RESERVED: u64 = 64;
    const FOR_EACH_AGENT: u64 = 12;
    let cells = plan.suites.iter().flat_map(|suite| &suite.cells);
    let workflows = cells.filter_map(|cell| cell.harness.workflow.as_ref());
    let agents = workflows.map(|it| it.parallelism.min(it.members.len())).fold(1, usize::max);
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    let free = limit.unwrap_or(u64::MAX).saturating_sub(RESERVED);
    (free / FOR_EACH_AGENT / agents as u64).min(1 << 20) as usize
}
