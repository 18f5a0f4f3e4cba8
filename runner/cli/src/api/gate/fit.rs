//! Completes a gate's terms with what only the new run can say.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use proofmark_evidence::{Baseline, CaseResults, GateTerms, RunManifest, Setup};
use proofmark_report::gate::{Results, is_scripted, model_played_by_script, scripts_vary};
use proofmark_spec::Plan;

use crate::api::context::Context;
use crate::exit::Stop;

/// Fits the terms of a run that is about to start to its plan.
pub fn fit_to_plan(manifest: &mut RunManifest, plan: &Plan, context: &Context) -> Result<(), Stop> {
    let only_replays = manifest.only_replays();
    let Some(GateTerms { baseline: Some(baseline), live, max_rounds, planned_repeats, .. }) =
        &mut manifest.gate
    else {
        return Ok(());
    };
    let setups = setups(plan);
    refuse_script(baseline, &setups)?;
    renumber_rows(baseline, plan);

    let loaded = plan.suites.iter().map(|planned| &*planned.suite.name).collect();
    let mut ran: HashSet<&str> = setups.iter().map(|cell| &*cell.suite).collect();
    let left_out = plan.left_out();
    ran.extend(left_out.keys().map(String::as_str));
    baseline.removed_suites = removed_suites(baseline, &ran, &loaded, &HashSet::new(), context);

    if only_replays {
        // One that keeps a live run's terms keeps its rounds too, unless it is a shard.
        *max_rounds = max_rounds.filter(|_| *live && manifest.selection.shard.is_none());
        return Ok(());
    }
    *live = true;
    // A shard sees too little to say that a setup has dropped. A workflow's agents may have real
    // models where its cell has none, which the baseline then shows.
    let may_be_sampled = setups.iter().any(|cell| !is_scripted(&cell.setup.model))
        || baseline.cells.iter().any(|cell| cell.served_by.is_some())
        || scripts_vary(baseline);
    let may_add = manifest.selection.shard.is_none() && manifest.prompt.is_none() && may_be_sampled;
    planned_repeats.clear();
    if !may_add {
        *max_rounds = None;
        return Ok(());
    }
    for suite in plan.suites.iter().map(|planned| &planned.suite) {
        planned_repeats.insert(suite.name.clone(), plan.selection.repeats.unwrap_or(suite.repeats));
    }
    Ok(())
}

/// Fits terms to results that exist: those of one run, or of each of its shards.
pub fn fit_to_results(
    terms: &mut GateTerms,
    new: &[Results],
    context: &Context,
) -> Result<(), Stop> {
    terms.live = new.iter().all(|part| !part.origin.replayed);
    let Some(baseline) = &mut terms.baseline else { return Ok(()) };
    let cells: Vec<CaseResults> = new.iter().flat_map(|part| part.cells.clone()).collect();
    refuse_script(baseline, &cells)?;
    let left_out = new.iter().flat_map(|part| part.left_out.keys());
    let ran = cells.iter().map(|cell| &cell.suite).chain(left_out).map(String::as_str).collect();
    let read = new.iter().flat_map(|part| part.origin.specs.keys()).map(|path| plain(path));
    baseline.removed_suites = removed_suites(baseline, &ran, &ran, &read.collect(), context);
    Ok(())
}

/// One cell, with no results, for each suite and setup that has a trial.
fn setups(plan: &Plan) -> Vec<CaseResults> {
    let used: BTreeSet<(usize, usize)> =
        plan.trials.iter().map(|trial| (trial.suite, trial.cell)).collect();
    let cell = |(suite, cell): (usize, usize)| {
        let (suite, cell) = (&plan.suites[suite].suite, &plan.suites[suite].cells[cell]);
        let setup = Setup {
            harness: cell.harness.name.clone(),
            runtime: cell.runtime.name.clone(),
            model: cell.model.to_string(),
            variant: cell.variant_name().map(str::to_owned),
        };
        CaseResults { suite: suite.name.clone(), setup, ..CaseResults::default() }
    };
    used.into_iter().map(cell).collect()
}

fn refuse_script(baseline: &Baseline, new: &[CaseResults]) -> Result<(), Stop> {
    match model_played_by_script(baseline, new) {
        Some(model) => Err(Stop::usage(format!(
            "the baseline ran on {model}, and here a script plays in its place, which says nothing of that model; run with --model {model}, or use a scripted baseline"
        ))),
        None => Ok(()),
    }
}

/// Gives each of the baseline's numbered rows the id that its content has now, since a selection
/// names the cases that it leaves out by their ids.
fn renumber_rows(baseline: &mut Baseline, plan: &Plan) {
    let mut ids = HashMap::new();
    for suite in plan.suites.iter().map(|planned| &planned.suite) {
        for case in 0..suite.cases.len() {
            if let Some(key) = suite.cases.row_key(case) {
                ids.insert((&*suite.name, key), suite.cases.id(case));
            }
        }
    }
    for cell in &mut baseline.cells {
        if let Some(id) = cell.row_key.and_then(|key| ids.get(&(&*cell.suite, key))) {
            cell.case = (*id).to_owned();
        }
    }
}

/// The baseline's suites that did not run, other than those that the caller chose not to name.
///
/// One was left out by choice if a spec of the baseline still holds a suite of that name, and the
/// new run neither `loaded` the suite nor `read` the file. Otherwise it has been renamed, deleted
/// or wholly excluded.
fn removed_suites(
    baseline: &Baseline,
    ran: &HashSet<&str>,
    loaded: &HashSet<&str>,
    read: &HashSet<&Path>,
    context: &Context,
) -> BTreeSet<String> {
    let suites = baseline.cells.iter().map(|cell| &*cell.suite);
    let mut removed: BTreeSet<&str> = suites.filter(|suite| !ran.contains(suite)).collect();
    // Harbor's tasks make a suite of the directory that holds their files.
    let is_named = |path: &Path, names: &BTreeSet<&str>| {
        path.file_name().and_then(|name| name.to_str()).is_some_and(|name| names.contains(name))
    };
    let files = baseline.origin.specs.keys().map(|path| plain(path));
    let files: Vec<&Path> = files.filter(|path| !read.contains(path)).collect();
    let directories = files.iter().flat_map(|path| path.ancestors().skip(1));
    let directories: BTreeSet<&Path> =
        directories.filter(|path| is_named(path, &removed)).collect();
    for path in directories.into_iter().chain(files) {
        if removed.iter().all(|suite| loaded.contains(suite)) {
            break;
        }
        let loader = context.loader().ok().filter(|_| path.exists());
        if let Some(Ok(suite)) = loader.map(|mut loader| loader.suite(path))
            && !loaded.contains(&*suite.name)
        {
            removed.remove(&*suite.name);
        }
    }
    removed.into_iter().map(str::to_owned).collect()
}

fn plain(path: &str) -> &Path {
    Path::new(path).strip_prefix(".").unwrap_or(Path::new(path))
}
