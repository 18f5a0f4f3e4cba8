//! `run`.

use std::path::{Path, PathBuf};

use proofmark_engine::{Purpose, RunOptions};
use proofmark_evidence::Status;
use proofmark_spec::{Case, Loader, PROJECT_FILE, Plan, Suite};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::evidence::print_run;
use crate::args::{Format, OnePrompt, RunArgs};
use crate::console;
use crate::exit::{Exit, Outcome, Stop};
use crate::progress::Display;

pub async fn run(args: RunArgs, store: &Path) -> Outcome {
    let plan = plan(&args)?;
    if args.one.prompt.is_some() && plan.trials.len() > 1 {
        return Err(Stop::usage(
            "--prompt gives one answer, so it takes one runtime and one model; write a suite to compare several",
        ));
    }
    if let Some(case) =
        plan.trials.iter().map(|trial| plan.case(*trial)).find(|case| case.control.is_some())
    {
        return Err(Stop::usage(format!(
            "the case `{}` has a `control`, which only `proofmark probe` weighs",
            case.id
        )));
    }
    proofmark_report::clear(&args.common.out)?;
    let outcome = execute(
        plan,
        Purpose::Run,
        store,
        args.common.jobs.map(Into::into),
        vec![args.common.out.clone()],
    )
    .await?;
    let report = proofmark_report::write_all(&outcome.run, &args.common.out)?;
    match report
        .trials
        .first()
        .filter(|_| args.one.prompt.is_some() && args.common.format != Format::Json)
    {
        Some(trial) if trial.end.status == Status::Pass => {
            console::answer(&proofmark_report::last_answer(&outcome.run, &trial.id)?)
        }
        Some(trial) => console::note(&format!(
            "{}: {}",
            trial.end.status,
            trial.end.reason.as_deref().unwrap_or_default()
        )),
        None => print_run(&report, args.common.format),
    }
    console::note(&format!(
        "evidence: {}\nreports:  {}",
        outcome.run.path().display(),
        args.common.out.display()
    ));
    Ok(Exit::of_run(report.totals, outcome.interrupted, args.common.allow_unsupported))
}

/// Runs a plan with progress on stderr, until it ends or a signal stops it.
pub async fn execute(
    plan: Plan,
    purpose: Purpose,
    store: &Path,
    jobs: Option<usize>,
    private: Vec<PathBuf>,
) -> Result<proofmark_engine::Outcome, Stop> {
    let options = RunOptions {
        purpose,
        store: store.to_owned(),
        private,
        helper: super::helper()?,
        jobs: jobs.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, Into::into)),
        cancel: cancel_on_signal(),
    };
    let mut display = Display::default();
    Ok(proofmark_engine::run(plan, options, |progress| display.show(progress)).await?)
}

fn plan(args: &RunArgs) -> Result<Plan, Stop> {
    let mut loader = super::loader()?;
    let mut selection = args.common.selection();
    selection.harnesses.extend(args.one.spec.clone());
    let suites = match &args.one.prompt {
        Some(prompt) => vec![one_prompt(prompt, &args.one)?],
        None => read_suites(&mut loader, &args.suites)?,
    };
    let plan = loader.plan(suites, &selection);
    super::print_warnings(&mut loader);
    Ok(plan?)
}

fn read_suites(loader: &mut Loader, paths: &[PathBuf]) -> Result<Vec<Suite>, Stop> {
    if paths.is_empty() && !Path::new(PROJECT_FILE).exists() {
        return Err(Stop::usage(format!(
            "name a suite, or make a {PROJECT_FILE} here with `proofmark init`"
        )));
    }
    let default = [PathBuf::from(PROJECT_FILE)];
    let paths = if paths.is_empty() { &default[..] } else { paths };
    Ok(paths.iter().map(|path| loader.suite(path)).collect::<Result<_, _>>()?)
}

fn one_prompt(prompt: &str, args: &OnePrompt) -> Result<Suite, Stop> {
    if prompt.trim().is_empty() {
        return Err(Stop::usage("--prompt is empty"));
    }
    let mut case = Case::of_prompt("prompt", prompt);
    case.approvals = args.approvals;
    if let Some(directory) = &args.workspace {
        let real = directory.canonicalize().ok().filter(|real| real.is_dir());
        case.workspace = Some(real.ok_or_else(|| {
            Stop::usage(format!("--workspace: no directory at {}", directory.display()))
        })?);
    }
    Ok(Suite::of_cases("prompt", vec![case]))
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
