//! `checkout`, `shell` and `rerun`: one stored trial, in the user's hands.

use proofmark_engine::StoredWorkspace;
use proofmark_evidence::{Error, History, Run, RunDir, StoredTrial};
use proofmark_sandbox::{Phase, Program};
use tokio::task::block_in_place;

use crate::api::context::Context;
use crate::api::execute::PlannedRun;
use crate::api::moved::follow_move;
use crate::api::request::{Request, manifest_of_trial};
use crate::api::stored::{find, find_trial, lasting_name};
use crate::args::{CheckoutArgs, RerunArgs, ShellArgs, TrialName};
use crate::exit::{Exit, Outcome, Stop};
use crate::printing::conclude;
use crate::{console, launch, terminal};

const SHELL: &str = "command -v bash >/dev/null && exec bash; exec sh";

/// Writes a trial's workspace from the evidence alone.
pub fn checkout(args: &CheckoutArgs, context: &Context) -> Outcome {
    let (directory, run) = read(&args.name, context)?;
    let trial = find_trial(&run, &args.name.trial)?;
    let stored = workspace(&directory, &run, trial, args.start)?;
    let target = &args.directory;
    if target.exists() && !target.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(Stop::usage(format!(
            "{} is there, and is no empty directory",
            target.display()
        )));
    }
    let write = || {
        fs_err::create_dir_all(target)?;
        stored.write(&target.canonicalize()?, None)
    };
    write().map_err(Error::io(target))?.into_iter().for_each(console::warn);
    if trial.start.fingerprint.is_none() {
        console::warn(
            "the files' times are unknown, as are their modes but for the executable bit".into(),
        );
    }
    console::result(&target.display().to_string());
    Ok(Exit::Success)
}

/// Runs a shell or a command in a trial's sandbox, and exits with its code.
pub async fn shell(args: ShellArgs, context: &Context) -> Outcome {
    let (directory, run) = block_in_place(|| read(&args.name, context))?;
    let trial = find_trial(&run, &args.name.trial)?;
    let stored = workspace(&directory.clone().absolute()?, &run, trial, args.start)?;
    let context = &launch::return_to(&run.manifest, None, context);
    let request = Request {
        manifest: manifest_of_trial(&run, trial, args.sandbox)?,
        execution: launch::execution(None, None),
        ..Request::default()
    };
    let PlannedRun { plan, options, .. } = launch::plan(request, context).map_err(|stop| {
        Stop::usage(format!(
            "{}\nA shell needs the trial's suite; `proofmark checkout` does not.",
            stop.message
        ))
    })?;
    let argv = match (args.command, args.words) {
        (None, words) if !words.is_empty() => words,
        (line, _) => vec!["sh".into(), "-c".into(), line.unwrap_or(SHELL.into())],
    };
    let (mut program, cancel) = (Program::new(argv, Phase::Tool), options.cancel.clone());
    program.variables.extend(context.env.variable("TERM").map(|name| ("TERM".into(), name.into())));
    let stored = (stored, trial.start.fingerprint.as_deref());
    let visit = proofmark_engine::enter(plan, options, stored, async |sandbox, notes| {
        notes.into_iter().for_each(console::warn);
        let name = sandbox.guarantees().name;
        console::note(&format!(
            "in {}, under the sandbox `{name}`; changes are not kept",
            trial.id
        ));
        terminal::attach(sandbox, &program, &cancel).await
    });
    let code = visit.await?.map_err(|message| Stop { exit: Exit::NotJudged, message })?;
    std::process::exit(code)
}

/// Runs one trial again, as a new run. One that was replayed is replayed again.
pub async fn rerun(mut args: RerunArgs, context: &Context) -> Outcome {
    let (directory, run) = block_in_place(|| read(&args.name, context))?;
    let trial = find_trial(&run, &args.name.trial)?;
    // A replay holds every reply that it served, so its own recording is not needed.
    let was_replayed = run.manifest.only_replays() || trial.start.replayed_from.is_some();
    let replay =
        run.manifest.replay.as_ref().filter(|_| was_replayed).map(|path| match path.exists() {
            true => path.to_string_lossy().into_owned(),
            false => lasting_name(context, &args.name.run, &directory),
        });
    let context = &launch::return_to(&run.manifest, Some(&mut args.results), context);
    let request = Request {
        manifest: manifest_of_trial(&run, trial, args.sandbox)?,
        replay,
        execution: launch::execution(None, Some(&args.results)),
        ..Request::default()
    };
    let mut planned = launch::plan(request, context)?;
    planned.options.manifest.gate = None;
    conclude(&launch::execute(planned, context).await?, &args.results, &context.env)
}

fn read(name: &TrialName, context: &Context) -> Result<(RunDir, Run), Stop> {
    let directory = find(context, &name.run, &mut console::warn)?;
    let mut run = Run::read(&directory)?;
    follow_move(&mut run, context.env.directory());
    Ok((directory, run))
}

fn workspace(
    directory: &RunDir,
    run: &Run,
    trial: &StoredTrial,
    at_start: bool,
) -> Result<StoredWorkspace, Error> {
    StoredWorkspace::of(&History::of(directory, run, trial)?, directory.blobs(), at_start)
}
