//! One run: binds the plan to this machine, opens the log, and admits trials as slots free up.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use proofmark_evidence::payload::{Host, RunResumed, RunStarted, TrialFinished};
use proofmark_evidence::{
    Error, FORMAT, Log, Payload, Redactor, RunDir, RunManifest, Signer, Store, Totals,
};

use proofmark_runtimes::{Binder, Hooks};
use proofmark_sandbox::Machine;
use proofmark_spec::{Plan, PlannedTrial};

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::fallbacks::{Choices, bind};
use crate::models::Models;
use crate::resume::{Ticket, remaining};
use crate::rounds::{self, NextRound};
use crate::sandboxes::Sandboxes;
use crate::schedule::schedule;
use crate::workspace::Sources;
use crate::{Feed, Interrupted, Recordings};

/// Shorter provider keys are placeholders such as `ollama`, and ordinary words.
const MIN_KEY_BYTES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum RunKind {
    Run,
    /// The runtimes themselves are being measured.
    Probe,
}

pub struct RunOptions {
    pub kind: RunKind,
    pub store: PathBuf,
    /// Kept out of every workspace and sandbox, beside the store and the suites.
    pub private: Vec<PathBuf>,
    pub machine: Arc<Machine>,
    pub jobs: usize,
    pub cancel: CancellationToken,
    /// What the run was asked to do. A resumed run keeps the one that it stored.
    pub manifest: RunManifest,
    pub signer: Option<Signer>,
    pub replay: Option<Recordings>,
    pub resume: Option<Interrupted>,
    /// Is asked for more trials whenever those so far have ended. A shard must have none.
    pub next_round: Option<NextRound>,
    pub hooks: Arc<Hooks>,
    /// Makes the plan's one trial a session, whose turns come from here.
    pub feed: Option<Feed>,
    /// Takes the removal of the trials' directories, for a caller that has other work to do before
    /// it waits for that. Otherwise the run waits.
    pub tidying: Option<TaskTracker>,
}

pub enum Progress<'a> {
    RunStarted {
        run: &'a RunDir,
        trials: usize,
    },
    /// The run goes on past its plan, with this many more trials.
    RoundAdded {
        reason: &'a str,
        trials: usize,
    },
    TrialStarted {
        id: &'a str,
    },
    /// An attempt was not judged, and another will follow.
    TrialRetried {
        id: &'a str,
        result: &'a TrialFinished,
    },
    /// Given only once the result is on disk.
    TrialFinished {
        id: &'a str,
        result: &'a TrialFinished,
    },
    Warning(&'a str),
}

pub struct Outcome {
    pub run: RunDir,
    /// An interrupted run is left unsealed.
    pub interrupted: bool,
    pub missing_runtimes: BTreeSet<String>,
}

/// What all the trials of a run share.
pub(crate) struct RunState {
    pub plan: Plan,
    pub log: Log,
    pub models: Models,
    pub feed: Option<tokio::sync::Mutex<Feed>>,
    pub sources: Sources,
    pub sandboxes: Sandboxes,
    pub cancel: CancellationToken,
    /// Once this is set, no further trial starts.
    pub failed_fast: CancellationToken,
    /// The removal of finished trials' directories, which only the end of the run waits for.
    pub tidying: TaskTracker,
    /// By suite, then by cell.
    bound: Vec<Vec<Choices>>,
}

impl RunState {
    pub fn choices(&self, trial: PlannedTrial) -> &Choices {
        &self.bound[trial.suite][trial.cell]
    }

    /// Whether a retry, a fallback or an added trial may start.
    pub fn may_spend_more(&self) -> bool {
        !self.cancel.is_cancelled()
            && !self.failed_fast.is_cancelled()
            && self.models.meter.used_up().is_none()
    }
}

pub async fn run(
    plan: Plan,
    mut options: RunOptions,
    mut progress: impl FnMut(Progress<'_>),
) -> Result<Outcome, Error> {
    let (added_tickets, added_statuses) = match &mut options.resume {
        Some(interrupted) => rounds::take_added(&plan, &mut interrupted.run),
        None => Default::default(),
    };
    let (mut tickets, mut finished) =
        remaining(&plan, options.resume.as_ref().map(|interrupted| &interrupted.run))?;
    tickets.extend(added_tickets);
    added_statuses.into_iter().for_each(|status| finished.add(status));
    let mut binder = Binder::new(&options.machine);
    binder.replaying = options.replay.is_some();
    (binder.probing, binder.hooks) = (options.kind == RunKind::Probe, options.hooks.clone());
    let bound = bind(&plan, &binder, options.jobs).await;
    let models = Models::new(&plan, &binder, options.replay.take());
    if let Some(Interrupted { run, .. }) = &options.resume {
        models.meter.add(run.spent.requests, &run.spent.usage);
    }
    let (redactor, mut warnings) = redactor(&plan, &binder, &bound)?;
    let log = open_log(&plan, &mut options, redactor).await?;
    progress(Progress::RunStarted { run: log.run(), trials: tickets.len() });

    // A resumed run may have nothing left but rounds.
    let most = if options.next_round.is_some() { plan.trials.len() } else { tickets.len() };
    let wanted = options.jobs.min(most);
    let jobs = wanted.min(affordable_jobs()).max(1);
    if jobs < wanted {
        warnings.push(format!(
            "running {jobs} trials at once, not {wanted}, to stay within the limit on open files"
        ));
    }
    for warning in warnings {
        progress(Progress::Warning(&warning));
        log.append(Payload::warning("run", warning)).await;
    }
    let sources = Sources::new(
        &plan,
        options.machine.clone(),
        options.private.into_iter().chain([options.store]),
    );
    let run = Arc::new(RunState {
        sandboxes: Sandboxes::new(options.machine, &sources.private),
        sources,
        models,
        feed: options.feed.map(Into::into),
        cancel: options.cancel.child_token(),
        failed_fast: CancellationToken::new(),
        tidying: options.tidying.clone().unwrap_or_default(),
        plan,
        log,
        bound,
    });
    let next_round = options.next_round.as_ref();
    let totals = run_rounds(&run, tickets, finished, jobs, next_round, &mut progress).await;
    let interrupted = options.cancel.is_cancelled();
    let ended = match totals {
        Ok(totals) if !interrupted => run.log.seal(totals, options.signer.as_ref()).await.map(drop),
        other => other.map(drop),
    };
    run.tidying.close();
    if options.tidying.is_none() {
        run.tidying.wait().await;
    }
    ended?;
    let absent = run
        .bound
        .iter()
        .flatten()
        .map(|choices| &choices.all[0])
        .filter(|bound| bound.binding.absence().is_some() || bound.binding.sandbox.is_err());
    let missing_runtimes = absent.map(|bound| bound.binding.cell.runtime.name.clone()).collect();
    Ok(Outcome { run: run.log.run().clone(), interrupted, missing_runtimes })
}

/// Runs the tickets, and then each round that the caller asks for and the budget allows.
async fn run_rounds(
    run: &Arc<RunState>,
    mut tickets: Vec<Ticket>,
    mut totals: Totals,
    jobs: usize,
    next_round: Option<&NextRound>,
    progress: &mut impl FnMut(Progress<'_>),
) -> Result<Totals, Error> {
    loop {
        if let Some(recordings) = &run.models.replay {
            for ticket in &mut tickets {
                ticket.fallback = recordings.fallback_of(&run.plan.trial_id(ticket.trial));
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
        tickets = added;
    }
}

async fn open_log(plan: &Plan, options: &mut RunOptions, redactor: Redactor) -> Result<Log, Error> {
    let Some(Interrupted { held, run }) = options.resume.take() else {
        let run = Store::new(&options.store).create_run()?;
        let command = if options.kind == RunKind::Probe { "probe" } else { "run" };
        let manifest = RunManifest { plan: plan.whole, ..std::mem::take(&mut options.manifest) };
        let first = opening(&run, command, plan, plan.trials.len(), manifest);
        return Log::create(run, redactor, first).await;
    };
    let log = Log::reopen(held, &run.scan, redactor)?;
    let resumed = RunResumed {
        runner_version: env!("CARGO_PKG_VERSION").into(),
        host: host(),
        torn_bytes: run.scan.torn_bytes,
    };
    log.append(Payload::RunResumed(resumed)).await;
    log.sync().await.map(|()| log)
}

pub(crate) fn opening(
    run: &RunDir,
    command: &str,
    plan: &Plan,
    trials: usize,
    manifest: RunManifest,
) -> RunStarted {
    RunStarted {
        format: FORMAT,
        run: run.id().to_owned(),
        command: command.to_owned(),
        runner_version: env!("CARGO_PKG_VERSION").into(),
        host: host(),
        trials: trials as u64,
        options: Box::new(manifest),
        specs: plan.spec_files(),
        left_out: plan.left_out(),
    }
}

/// Also returns a warning for each secret that is not set.
pub(crate) fn redactor(
    plan: &Plan,
    binder: &Binder,
    bound: &[Vec<Choices>],
) -> Result<(Redactor, Vec<String>), Error> {
    let mut secrets = binder.provider_keys();
    let agents = bound
        .iter()
        .flatten()
        .flat_map(|choices| &choices.all)
        .flat_map(|bound| bound.binding.agents());
    secrets.extend(agents.flat_map(|(_, agent)| agent.secrets()));
    secrets.retain(|key| key.len() >= MIN_KEY_BYTES);
    let mut warnings = Vec::new();
    let names: BTreeSet<&String> =
        plan.suites.iter().flat_map(|planned| &planned.suite.secrets).collect();
    for name in names {
        let in_suites =
            plan.suites.iter().filter_map(|planned| planned.suite.env.get(name).cloned());
        let values: Vec<String> = in_suites
            .chain(binder.host().variable(name).map(str::to_owned))
            .filter(|value| !value.is_empty())
            .collect();
        if values.is_empty() {
            warnings.push(format!("the secret {name} is not set"));
        } else if values.iter().any(|value| value.len() < Redactor::MIN_SECRET_BYTES) {
            let shortest = Redactor::MIN_SECRET_BYTES;
            return Err(Error::Usage(format!(
                "the secret {name} is shorter than {shortest} bytes, too short to redact; use `pass_env`"
            )));
        }
        secrets.extend(values);
    }
    Ok((Redactor::new(secrets.iter().map(String::as_str)), warnings))
}

/// How many trials can hold their pipes and connections at once.
fn affordable_jobs() -> usize {
    const RESERVED: u64 = 64;
    const EACH: u64 = 12;
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    (limit.unwrap_or(u64::MAX).saturating_sub(RESERVED) / EACH).min(1 << 20) as usize
}

pub(crate) fn host() -> Host {
    let kernel = std::fs::read_to_string("/proc/sys/kernel/osrelease")
        .ok()
        .map(|release| release.trim().to_owned());
    Host { os: std::env::consts::OS.into(), arch: std::env::consts::ARCH.into(), kernel }
}
