//! Finds the earlier results that a caller names, and checks what can be checked of them.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use proofmark_evidence::{Baseline, Recent, Run, Selection};
use proofmark_report::RunReport;
use proofmark_report::gate::{BadSummary, GateVerdict, Results, pool};
use proofmark_spec::Pattern;

use crate::api::archive::{Archive, Entry, split_name};
use crate::api::context::Context;
use crate::api::plan::globs;
use crate::api::stored::{find, read_sealed};
use crate::exit::{Exit, Stop, Warn};

/// The run that a baseline is wanted for.
pub struct Subject<'a> {
    pub selection: &'a Selection,
    /// The names of its suites.
    pub suites: HashSet<&'a str>,
    /// Its id, if it has been made. A pool then takes only the runs before it.
    pub run: Option<&'a str>,
}

/// The baseline that `--baseline NAME` means.
pub fn choose(
    context: &Context,
    name: &str,
    subject: &Subject<'_>,
    warn: Warn<'_>,
) -> Result<Baseline, Stop> {
    let (prefix, word) = split_name(name);
    let Some(recent) = Recent::parse(word)?.filter(|_| !Path::new(name).exists()) else {
        return of(results(context, name, warn)?, name, subject.selection);
    };
    let archive = Archive::open(context, prefix, warn)?;
    // A shard that is older than its merge is in that already.
    let mut merged = HashSet::new();
    let places: HashMap<&str, usize> = archive.entries.iter().map(Entry::id).zip(0..).collect();
    // A regrade or a replay is as old as its samples, so it may belong behind runs not yet read.
    let (wanted, mut found) =
        (recent.skipped.saturating_add(recent.pooled.unwrap_or(1)), Vec::new());
    archive.newest(
        &Recent { skipped: 0, pooled: Some(wanted), ..recent.clone() },
        |directory, run| {
            merged.extend(run.manifest.shards.iter().map(|shard| shard.run.clone()));
            if recent.pooled.is_some() && (merged.contains(&run.id) || !can_pool(&run, subject)) {
                return None;
            }
            let place = |id: &str| places.get(id).copied();
            let own = place(directory.id());
            let age = run
                .trials
                .iter()
                .map(|it| run.sampled_in(it).and_then(place).or(own))
                .max()
                .unwrap_or(own);
            found.push((Reverse(age), as_latest(run, (word, subject.selection), warn)?));
            (age == own).then_some(())
        },
    )?;
    found.sort_by_key(|(age, _)| *age);
    let mut found =
        Vec::from_iter(found.into_iter().take(wanted).skip(recent.skipped).map(|it| it.1));
    if found.is_empty() {
        return Err(Stop::usage(format!(
            "no run `{word}` in {} can be a baseline: it takes a sealed, whole run that failed no gate. Name a run by its id to accept it",
            archive.place()
        )));
    }
    let newest = found.remove(0);
    match recent.pooled {
        Some(_) => marked(pool(newest, &found), subject.selection),
        None => of(newest, name, subject.selection),
    }
}

/// Whether it is an earlier run of the same suites.
fn can_pool(run: &Run, subject: &Subject<'_>) -> bool {
    subject.run.is_none_or(|own| *run.id < *own)
        && run.trials.iter().any(|trial| subject.suites.contains(&*trial.start.suite))
}

/// Makes a baseline of one run.
pub fn of(earlier: Results, name: &str, selection: &Selection) -> Result<Baseline, Stop> {
    if !earlier.origin.sealed {
        return Err(Stop {
            exit: Exit::Evidence,
            message: format!("{name} is of a run that did not finish, so it is no baseline"),
        });
    }
    marked(earlier.into_baseline(), selection)
}

/// Marks each case that the new run's selection would not have chosen.
fn marked(mut baseline: Baseline, selection: &Selection) -> Result<Baseline, Stop> {
    let globs = globs(&selection.filters)?;
    for cell in &mut baseline.cells {
        let fits =
            |glob: &Pattern| cell.trials.iter().chain([&cell.case]).any(|id| glob.matches(id));
        let is_named = match &selection.only {
            Some(ids) => cell.trials.iter().any(|id| ids.contains(id)),
            None => true,
        };
        let is_tagged =
            selection.tags.is_empty() || cell.tags.iter().any(|tag| selection.tags.contains(tag));
        cell.filtered_out =
            !(is_named && is_tagged && (globs.is_empty() || globs.iter().any(fits)));
    }
    Ok(baseline)
}

/// A sealed run's results, unless a name such as `latest` passes over it. If a run whose gate was
/// not green could be the next baseline, the same command would be green the second time.
fn as_latest(run: Run, (word, selection): (&str, &Selection), warn: Warn<'_>) -> Option<Results> {
    if !run.is_whole_for(selection.shard) {
        return None;
    }
    let RunReport { run, gate, .. } = RunReport::of(run);
    if gate.is_some_and(|gate| gate.verdict != GateVerdict::Pass) {
        warn(format!("`{word}` passes over run {}, which did not pass its gate", run.id));
        return None;
    }
    Some(Results::of_run(&run))
}

/// The results in a `summary.json`, or of a sealed run.
pub fn results(context: &Context, name: &str, warn: Warn<'_>) -> Result<Results, Stop> {
    if name.trim().is_empty() {
        return Err(Stop::usage("the name of a run is empty; is a variable unset?"));
    } else if Path::new(name).is_file() || name.ends_with(".json") {
        return summary(context, name);
    }
    let (_, run) = read_sealed(find(context, name, warn)?)?;
    if run.is_probe() {
        return Err(Stop::usage(format!("run {} is a probe run; use `probe --baseline`", run.id)));
    }
    Ok(Results::of_run(&run))
}

/// The results in a `summary.json`. Where the store has its run, they must be that run's.
fn summary(context: &Context, name: &str) -> Result<Results, Stop> {
    let broken = |cause: String| Stop { exit: Exit::Evidence, message: format!("{name}: {cause}") };
    let json = std::fs::read(name).map_err(|error| Stop::usage(format!("{name}: {error}")))?;
    let stated = Results::of_summary(&json).map_err(|bad| match bad {
        BadSummary::Unreadable(cause) => Stop::usage(format!("{name}: {cause}")),
        BadSummary::Inconsistent(cause) => broken(cause),
    })?;
    let own = context.store().runs()?.into_iter().find(|run| run.id() == stated.origin.run);
    // A run that was unfinished when it was summarised may have been resumed since.
    let Some(directory) = own.filter(|_| stated.origin.sealed) else { return Ok(stated) };
    let stored = Results::of_run(&Run::read(&directory)?);
    if !stated.agrees_with(&stored) {
        let run = directory.id();
        return Err(broken(format!(
            "it differs from the stored run {run} that it summarises; `proofmark report {run}` writes it anew"
        )));
    }
    Ok(stored)
}

/// Refuses a baseline that is a file of the reports' directory. A red run would write over it, and
/// the same command would then be green.
pub fn refuse_inside_reports(baseline: Option<&str>, out: &Path) -> Result<(), Stop> {
    let Some(name) = baseline else { return Ok(()) };
    let (Ok(file), Ok(out)) = (Path::new(name).canonicalize(), out.canonicalize()) else {
        return Ok(());
    };
    if file.is_file() && file.parent() == Some(&out) {
        return Err(Stop::usage(format!(
            "the baseline {name} is where this run writes its reports; copy it elsewhere, or give another --out"
        )));
    }
    Ok(())
}
