//! `run` and `regrade`.

use std::path::{Path, PathBuf};

use proofmark_engine::{Interrupted, Recordings, RunOptions};
use proofmark_evidence::{Error, RunDir, Signer, Status, Store};
use proofmark_report::text::counted;
use proofmark_spec::{Plan, PlannedTrial, Selection};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::evidence::{print_run, read_sealed};
use crate::Host;
use crate::api::invocation::Invocation;
use crate::args::{Format, Results, RunArgs};
use crate::exit::{Exit, Outcome, Stop};
use crate::progress::Display;
use crate::{console, github};

pub async fn run(mut args: RunArgs, store: &Path) -> Outcome {
    let mut options = options(store, args.common.jobs.map(Into::into), Some(&args.common.results))?;
    let mut invocation = invocation_of(&args);
    if let Some(name) = &args.resume {
        let held = Store::new(&options.store).find(name)?.absolute()?.hold()?;
        let run = proofmark_evidence::Run::read(held.run())?;
        invocation = Invocation::of_run(&run)?;
        invocation.allow_unsupported |= args.common.results.allow_unsupported;
        if run.is_sealed() {
            console::note(&format!("run {} had already finished", run.id));
            options.signer.iter().try_for_each(|signer| signer.sign_run(held.run()))?;
            return conclude(held.run(), false, invocation.allow_unsupported, &args.common.results);
        }
        // A checkout that has moved is resumed from the current directory.
        args.common.results.out = absolute(&args.common.results.out)?;
        let _ = std::env::set_current_dir(&invocation.directory);
        options.resume = Some(Interrupted { held, run });
    }
    if let Some(name) = &args.rerun_failed {
        invocation.rerun_failed(&read_sealed(&options.store, name)?.1)?;
    }
    let mut cites = None;
    if let Some(name) =
        args.replay.or(invocation.replay.as_ref().map(|path| path.to_string_lossy().into_owned()))
    {
        let (directory, recorded) = read_sealed(&options.store, &name)?;
        invocation.default_to(Invocation::of_run(&recorded)?);
        invocation.replay = Some(absolute(directory.path())?);
        options.private.push(directory.path().to_owned());
        options.replay = Some(Recordings::read(&directory, &recorded)?);
        cites = Some(json!({"run": recorded.id, "head": recorded.scan.head}));
    }
    let mut loader = super::loader()?;
    let plan = invocation.plan(&mut loader);
    super::print_warnings(&mut loader);
    let plan = plan?;
    options.invocation = json!(invocation);
    let selection = serde_json::from_value(options.invocation.clone()).unwrap_or_default();
    let terms = block_in_place(|| {
        super::gate::terms(&args.gate, &options.store, &selection, invocation.allow_unsupported)
    })?;
    if args.common.dry_run {
        return list(&plan, args.common.results.format);
    }
    (options.invocation["cites"], options.invocation["gate"]) = (cites.into(), json!(terms));
    // A baseline holds answers that passed.
    options.private.extend(args.gate.baseline.map(PathBuf::from));
    proofmark_report::clear(&args.common.results.out)?;
    let tidying = options.tidying.insert(TaskTracker::new()).clone();
    let exit = execute(plan, options).await.and_then(|outcome| {
        conclude(
            &outcome.run,
            outcome.interrupted,
            invocation.allow_unsupported,
            &args.common.results,
        )
    });
    tidying.close();
    tidying.wait().await;
    exit
}

fn invocation_of(args: &RunArgs) -> Invocation {
    let mut selection = args.common.selection();
    selection.harnesses.extend(args.one.spec.clone());
    selection.fail_fast = args.fail_fast;
    Invocation {
        selection,
        directory: std::env::current_dir().unwrap_or_default(),
        suites: args.suites.clone(),
        prompt: args.one.prompt.clone(),
        workspace: args.one.workspace.clone(),
        approvals: args.one.approvals,
        allow_unsupported: args.common.results.allow_unsupported,
        ..Invocation::default()
    }
}

/// The trials that would run.
pub fn list(plan: &Plan, format: Format) -> Outcome {
    let ids = plan.trials.iter().map(|trial| plan.trial_id(*trial));
    if format == Format::Json {
        let describe = |(trial, id): (&PlannedTrial, String)| {
            let cell = plan.cell(*trial);
            json!({"id": id, "suite": plan.suite(*trial).name, "case": plan.case_id(*trial), "harness": cell.harness.name,
    "runtime": cell.runtime.name, "model": cell.model.to_string(), "repeat": trial.repeat})
        };
        console::json(&plan.trials.iter().zip(ids).map(describe).collect::<Vec<_>>());
    } else {
        ids.for_each(|id| console::result(&id));
    }
    console::note(&format!("{} would run", counted(plan.trials.len(), "trial")));
    Ok(Exit::Success)
}

pub fn regrade(store: &Path, name: &str, suite: &Path, results: &Results) -> Outcome {
    let options = options(store, None, Some(results))?;
    let mut loader = super::loader()?;
    let suite = loader.suite(suite)?;
    let plan = loader.plan(vec![suite], &Selection::default())?;
    let (directory, old) = read_sealed(store, name)?;
    proofmark_report::clear(&results.out)?;
    let mut display = Display::default();
    let outcome = proofmark_engine::regrade(&directory, &old, &plan, &options, |progress| {
        display.show(progress)
    })?;
    drop(display);
    conclude(&outcome.run, outcome.interrupted, results.allow_unsupported, results)
}

/// Writes the reports, prints the result, and gives the exit code.
pub fn conclude(
    run: &RunDir,
    interrupted: bool,
    allow_unsupported: bool,
    results: &Results,
) -> Outcome {
    let report = proofmark_report::write_all(run, &results.out)?;
    match report
        .run
        .trials
        .first()
        .filter(|_| report.run.options["prompt"].is_string() && results.format != Format::Json)
    {
        Some(trial) if trial.end.status == Status::Pass => {
            console::answer(&proofmark_evidence::last_answer(run, &trial.id)?)
        }
        Some(trial) => console::note(&format!(
            "{}: {}",
            trial.end.status,
            trial.end.reason.as_deref().unwrap_or_default()
        )),
        None => print_run(&report, results.format),
    }
    console::note(&format!(
        "evidence: {}\nreports:  {}",
        run.path().display(),
        results.out.display()
    ));
    if interrupted && report.run.command == "run" {
        console::note(&format!("to finish it: proofmark run --resume {}", run.path().display()));
    }
    github::publish_run(&report, &[]);
    Ok(Exit::of_run(&report, interrupted, allow_unsupported))
}

/// For a plain run that a signal can stop.
pub fn options(
    store: &Path,
    jobs: Option<usize>,
    results: Option<&Results>,
) -> Result<RunOptions, Stop> {
    let key = results.and_then(|results| results.sign_key.as_deref());
    Ok(RunOptions {
        private: results
            .map(|results| &*results.out)
            .into_iter()
            .chain(key)
            .chain([store])
            .map(absolute)
            .collect::<Result<_, _>>()?,
        signer: key.map(Signer::read).transpose()?,
        ..Host::new(store).options(jobs, cancel_on_signal())
    })
}

/// Runs a plan with progress on stderr.
pub async fn execute(plan: Plan, options: RunOptions) -> Result<proofmark_engine::Outcome, Stop> {
    let (host, mut display) = (Host::new(&options.store), Display::default());
    // On a worker, the scheduler and the trials need not wake each other's threads.
    let run = tokio::spawn(async move {
        host.execute(plan, options, |progress| display.show(progress)).await
    });
    Ok(run.await.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()))?)
}

fn absolute(path: &Path) -> Result<PathBuf, Error> {
    std::path::absolute(path).map_err(Error::io(path))
}

/// The first signal stops the trials in order. A second leaves at once, and each helper then kills
/// what it supervises.
fn cancel_on_signal() -> CancellationToken {
    let cancel = CancellationToken::new();
    let listen = |kind| signal(kind).expect("signals can be handled");
    let (mut interrupt, mut terminate, token) =
        (listen(SignalKind::interrupt()), listen(SignalKind::terminate()), cancel.clone());
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if token.is_cancelled() {
                std::process::exit(Exit::Interrupted as i32);
            }
            token.cancel();
        }
    });
    cancel
}
