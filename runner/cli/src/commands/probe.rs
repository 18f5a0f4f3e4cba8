//! `probe`.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use proofmark_engine::{ProbeFiles, RunKind};
use proofmark_evidence::{Run, Status};
use proofmark_report::stats::probes::{self, ProbeCell, ProbeVerdict};
use proofmark_spec::{Model, Plan, Suite};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::context::Context;
use crate::api::execute::PlannedRun;
use crate::api::gate::refuse_inside_reports;
use crate::api::plan::select;
use crate::api::stored::{find, read_sealed};
use crate::args::{Format, ProbeArgs};
use crate::exit::{Exit, Outcome, Stop};
use crate::printing::{print_cells, print_places, print_plan, print_run, print_warnings};
use crate::{console, github, launch};

/// Measures runtimes with probes.
pub async fn probe(args: ProbeArgs, context: &Context) -> Outcome {
    refuse_inside_reports(args.baseline.as_deref(), &args.common.results.out)?;
    let files = ProbeFiles::unpack(&context.machine())?;
    let plan = plan(&args, &files, context)?;
    let baseline = args.baseline.as_deref().map(|name| read_baseline(name, context)).transpose()?;
    if args.common.dry_run {
        return print_plan(&plan, args.common.results.format);
    }
    let results = &args.common.results;
    let execution = launch::execution(args.common.jobs, Some(results));
    let mut options = execution.options(context)?;
    options.kind = RunKind::Probe;
    options.manifest.suites.clone_from(&args.files);
    options.manifest.selection = args.common.selection();
    options.manifest.probe_baseline = baseline.as_deref().map_or(Value::Null, verdicts_of);
    let finished =
        launch::execute(PlannedRun { plan, options, reports: execution.reports }, context).await?;
    let (report, run) = (&finished.report, &finished.report.run);
    print_run(report, results.format);
    print_places(&finished, Some(&results.out));

    let cells = probes::cells(run);
    let worse: Vec<&ProbeCell> = cells
        .iter()
        .filter(|cell| cell.is_worse_than(baseline.as_deref().unwrap_or_default()))
        .collect();
    for cell in worse.iter().filter(|_| baseline.is_some()) {
        console::note(&format!(
            "worse than the baseline: {} on {} is now {}",
            cell.probe, cell.runtime, cell.verdict
        ));
    }
    github::publish_run(report, &worse, &context.env);
    let missing = !finished.missing_runtimes.is_empty()
        && (!args.common.results.allow_unsupported || run.totals.judged() == 0);
    let unmeasured = unmeasured_runtimes(&cells);
    for runtime in &unmeasured {
        console::note(&format!("no probe could be judged on {runtime}"));
    }
    // A probe that held and now proves nothing has not been shown to be violated.
    let lapsed = worse.iter().any(|cell| cell.verdict == ProbeVerdict::Inconclusive);
    Ok(if finished.interrupted {
        Exit::Interrupted
    } else if missing || has_broken_runtime(run) || lapsed || !unmeasured.is_empty() {
        Exit::NotJudged
    } else if worse.is_empty() {
        Exit::Success
    } else {
        Exit::Failed
    })
}

/// Joins probe runs into one compatibility matrix.
pub fn matrix(names: &[String], context: &Context, out: &Path, format: Format) -> Outcome {
    let mut cells: Vec<ProbeCell> = Vec::new();
    for name in names {
        for cell in read_cells(name, context)? {
            match cells.iter_mut().find(|own| {
                (&own.probe, &own.runtime, &own.model) == (&cell.probe, &cell.runtime, &cell.model)
            }) {
                Some(earlier) => earlier.absorb(cell),
                None => cells.push(cell),
            }
        }
    }
    proofmark_report::render::probes::write_all(&cells, None, out)?;
    print_cells(&cells, format);
    Ok(Exit::Success)
}

/// The runtimes on which no probe held or was violated. Beside one that was measured, a runtime
/// that claims none of what was probed is not among them.
fn unmeasured_runtimes(cells: &[ProbeCell]) -> BTreeSet<&str> {
    let measured: BTreeSet<&str> =
        cells.iter().filter(|cell| cell.is_measured()).map(|cell| &*cell.runtime).collect();
    let tried = cells
        .iter()
        .filter(|cell| measured.is_empty() || cell.verdict == ProbeVerdict::Inconclusive);
    tried.map(|cell| &*cell.runtime).filter(|runtime| !measured.contains(runtime)).collect()
}

/// A runtime that never got as far as the model was not measured at all.
fn has_broken_runtime(run: &Run) -> bool {
    let mut errors = run.trials.iter().filter(|trial| trial.end.status == Status::Error);
    let reached_model = |runtime: &str| {
        run.trials
            .iter()
            .any(|trial| trial.start.runtime == runtime && trial.end.model_requests > 0)
    };
    errors.any(|trial| !reached_model(&trial.start.runtime))
}

fn plan(args: &ProbeArgs, files: &ProbeFiles, context: &Context) -> Result<Plan, Stop> {
    if !args.common.axes.harness.is_empty() {
        return Err(Stop::usage("each probe names its own harness, so --harness does not apply"));
    }
    let mut loader = context.loader()?;
    let mut suites = match &args.files[..] {
        [] => vec![files.suite(&mut loader)?],
        own => own.iter().map(|path| loader.suite(path)).collect::<Result<_, _>>()?,
    };
    if let Some(path) = &args.suite {
        let source = loader.suite(path)?;
        suites.iter_mut().for_each(|suite| adopt_runtimes(suite, &source));
    }
    let mut plan = select(&mut loader, suites, &args.common.selection())?;
    print_warnings(&mut loader);
    if let Some(real) = args
        .common
        .axes
        .model
        .iter()
        .find(|model| !matches!(Model::parse(model, None), Model::Scripted(_)))
    {
        return Err(Stop::usage(format!(
            "probes play a script, so --model is `scripted` or `scripted/NAME`, not `{real}`"
        )));
    }
    // A suite's real model becomes a script under the same name, which keeps the runtime's tools the same.
    for cell in plan.suites.iter_mut().flat_map(|planned| &mut planned.cells) {
        cell.model = Model::Scripted(cell.model.name().map(str::to_owned));
        std::sync::Arc::make_mut(&mut cell.runtime).config.login = Default::default();
    }
    Ok(plan)
}

/// Takes a suite's runtimes, and what they need in order to start.
fn adopt_runtimes(probes: &mut Suite, source: &Suite) {
    probes.runtimes = match &source.runtimes[..] {
        [] => source.harnesses.iter().filter_map(|harness| harness.runtime()).collect(),
        listed => listed.to_vec(),
    };
    probes.providers.extend(source.providers.clone());
    probes.env.extend(source.env.clone());
    probes.pass_env.extend(source.pass_env.iter().cloned());
    probes.secrets.extend(source.secrets.iter().cloned());
    probes.mounts.extend(source.mounts.iter().cloned());
    probes.timeout.0 = probes.timeout.0.min(source.timeout.0);
}

/// What a run stores of its baseline, so that a later one can tell whether it was red.
fn verdicts_of(baseline: &[ProbeCell]) -> Value {
    let bare = |cell: &ProbeCell| {
        let (command, trials) = (String::new(), Vec::new());
        json!(ProbeCell { reason: None, measures: None, command, trials, ..cell.clone() })
    };
    baseline.iter().map(bare).collect()
}

/// The cells that `--baseline NAME` means. For `latest`, each is from the newest run that has it
/// and can be a baseline, so that a run of other probes or runtimes hides none.
fn read_baseline(name: &str, context: &Context) -> Result<Vec<ProbeCell>, Stop> {
    if name != "latest" || Path::new(name).exists() {
        return read_cells(name, context);
    }
    let (mut baseline, mut seen, mut has_said) = (Vec::new(), HashSet::new(), false);
    for directory in context.store().runs()?.into_iter().rev() {
        if !directory.seal_path().exists() || directory.command().as_deref() != Some("probe") {
            continue;
        }
        let run = Run::read(&directory.in_use())?;
        let mut cells = probes::cells(&run);
        if can_be_latest(&run, &cells) {
            cells.retain(|cell| {
                seen.insert([&cell.probe, &cell.runtime, &cell.model].map(String::clone))
            });
            baseline.append(&mut cells);
        } else if baseline.is_empty() && !has_said {
            console::warn(format!("`latest` passes over run {}, which was not green", run.id));
            has_said = true;
        }
    }
    if baseline.is_empty() {
        return Err(Stop::usage(format!(
            "no run `latest` in {} can be a baseline: it takes a sealed probe run that was judged, and no worse than its own baseline. Name a run by its id to accept it",
            context.store_path().display()
        )));
    }
    // Of several models' cells, the last is the one that another model is held to.
    baseline.reverse();
    Ok(baseline)
}

/// If a run that was worse than its baseline could be the next one, the same command would be green
/// the second time.
fn can_be_latest(run: &Run, cells: &[ProbeCell]) -> bool {
    let is_worse = match Option::<Vec<ProbeCell>>::deserialize(&run.manifest.probe_baseline) {
        Ok(Some(baseline)) => cells.iter().any(|cell| cell.is_worse_than(&baseline)),
        Ok(None) => false,
        Err(_) => true,
    };
    !is_worse && !has_broken_runtime(run) && unmeasured_runtimes(cells).is_empty()
}

/// An earlier probe run, or the `probes.json` of one.
fn read_cells(name: &str, context: &Context) -> Result<Vec<ProbeCell>, Stop> {
    if Path::new(name).is_file() {
        let text = std::fs::read(name).map_err(|error| Stop::usage(format!("{name}: {error}")))?;
        return serde_json::from_slice(&text)
            .map_err(|error| Stop::usage(format!("{name} is not a probes.json: {error}")));
    }
    let (_, run) = read_sealed(find(context, name, &mut console::warn)?)?;
    if !run.is_probe() {
        return Err(Stop::usage(format!("run {} is not a probe run", run.id)));
    }
    Ok(probes::cells(&run))
}
