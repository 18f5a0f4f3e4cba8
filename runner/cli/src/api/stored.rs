//! Finds a stored run by any of its names, in the store or in S3. Nothing here may be called on an
//! async thread.

use proofmark_evidence::{Recent, Run, RunDir, Scan, Shard, StoredTrial};

use super::archive::{Archive, split_name};
use super::context::Context;
use super::moved::follow_move;
use super::remote::Remote;
use crate::exit::{Exit, Stop, Warn};

/// The run of this name, or every run at an `s3://` prefix. Those in S3 are verified on the way.
pub fn find_all(context: &Context, name: &str, warn: Warn<'_>) -> Result<Vec<RunDir>, Stop> {
    let (Some(prefix), word) = split_name(name) else {
        return Ok(vec![context.store().find(name)?]);
    };
    if let Some(recent) = Recent::parse_one(word)?.filter(|_| word != "latest") {
        let found =
            Archive::open(context, Some(prefix), warn)?.newest(&recent, |run, _| Some(run))?;
        if found.is_empty() {
            return Err(Stop::usage(format!("no run `{word}` at {prefix}")));
        }
        return Ok(found);
    }
    let (remote, temporary) = (Remote::open(name, &context.env)?, context.env.temporary());
    let runs = remote.require(warn)?;
    runs.iter()
        .map(|run| Ok(RunDir::download(temporary, |into| remote.fetch(run, into))?))
        .collect()
}

/// The one run of this name.
pub fn find(context: &Context, name: &str, warn: Warn<'_>) -> Result<RunDir, Stop> {
    match <[RunDir; 1]>::try_from(find_all(context, name, warn)?) {
        Ok([only]) => Ok(only),
        Err(runs) => {
            Err(Stop::usage(format!("{name} holds {} runs; name one, or add /latest", runs.len())))
        }
    }
}

/// A name for a run that was found by `name`, which still means it once there are newer ones.
pub fn lasting_name(context: &Context, name: &str, run: &RunDir) -> String {
    match split_name(name) {
        (None, _) => context.absolute(run.path()).to_string_lossy().into_owned(),
        (Some(prefix), word) if Recent::parse(word).is_ok_and(|it| it.is_some()) => {
            format!("{prefix}/{}", run.id())
        }
        _ => name.to_owned(),
    }
}

/// Refuses a run that did not finish.
pub fn require_seal(scanned: &Scan) -> Result<(), Stop> {
    let Scan { run, events, .. } = scanned;
    let message =
        format!("run {run} is incomplete: its {events} events are chained, but it has no seal");
    if scanned.seal.is_some() { Ok(()) } else { Err(Stop { exit: Exit::Evidence, message }) }
}

/// Reads a run that another will rest on, which must therefore be whole.
pub fn read_sealed(directory: RunDir) -> Result<(RunDir, Run), Stop> {
    let run = Run::read(&directory)?;
    require_seal(&run.scan).map(|()| (directory, run))
}

/// As [`read_sealed`], for a run whose specs will be read again, from wherever its project now is.
pub fn read_to_repeat(
    context: &Context,
    name: &str,
    warn: Warn<'_>,
) -> Result<(RunDir, Run), Stop> {
    let (directory, mut run) = read_sealed(find(context, name, warn)?)?;
    follow_move(&mut run, context.env.directory());
    Ok((directory, run))
}

/// The run that `--reuse NAME` means. Here `latest` passes over what has no trials to offer, such
/// as a probe run, and over a part of a run.
pub fn read_to_reuse(
    context: &Context,
    (name, shard): (&str, Option<Shard>),
    warn: Warn<'_>,
) -> Result<(RunDir, Run), Stop> {
    let (prefix, word) = split_name(name);
    let Some(recent) = Recent::parse_one(word)? else {
        return read_sealed(find(context, name, warn)?);
    };
    let archive = Archive::open(context, prefix, warn)?;
    let mut found = archive
        .newest(&recent, |directory, run| run.is_whole_for(shard).then_some((directory, run)))?;
    found.pop().ok_or_else(|| {
        Stop::usage(format!("no sealed run `{word}` in {} to reuse", archive.place()))
    })
}

/// A trial by its id, or else its case's, or else any part of its id.
pub fn find_trial<'a>(run: &'a Run, name: &str) -> Result<&'a StoredTrial, Stop> {
    let ways: [fn(&StoredTrial, &str) -> bool; 3] = [
        |trial, name| trial.id == name,
        |trial, name| trial.start.case == name,
        |trial, name| trial.id.contains(name),
    ];
    let mut each = ways
        .iter()
        .map(|fits| run.trials.iter().filter(|trial| fits(trial, name)).collect::<Vec<_>>());
    let some = |trials: &mut dyn Iterator<Item = &StoredTrial>| {
        trials.take(20).map(|trial| format!("\n  {}", trial.id)).collect::<String>()
    };
    match each.find(|found| !found.is_empty()).as_deref() {
        Some([only]) => Ok(only),
        Some(several) => Err(Stop::usage(format!(
            "`{name}` fits {} trials, such as:{}",
            several.len(),
            some(&mut several.iter().copied())
        ))),
        None => Err(Stop::usage(format!(
            "run {} has no trial `{name}`; it has:{}",
            run.id,
            some(&mut run.trials.iter())
        ))),
    }
}
