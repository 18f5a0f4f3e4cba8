//! Plans, runs and tables as the terminal shows them.

use std::path::Path;

use proofmark_engine::Forecast;
use proofmark_evidence::{Likeness, Run, Status, last_answer};
use proofmark_report::render::blocks::{Block, markdown_of, plain_of};
use proofmark_report::render::matrix::matrix;
use proofmark_report::render::text::{quoted, without_colours};
use proofmark_report::render::{Table, failures, figures, probes, summary, warnings};
use proofmark_report::stats::probes::{ProbeCell, ProbeVerdict};
use proofmark_report::{RunReport, counted, stats};
use proofmark_spec::{HostEnv, Loader, Plan, PlannedTrial};
use serde_json::{Value, json};

use crate::api::execute::Finished;
use crate::args::{DEFAULT_OUT, Format, Results};
use crate::exit::{Exit, Outcome};
use crate::{console, github};

/// A terminal is shown no more than this; the reports have the rest.
pub const ROWS_SHOWN: usize = 100;
const REASONS_SHOWN: usize = 50;

/// Prints a run that a command has just made, and gives its exit code.
pub fn conclude(finished: &Finished, results: &Results, env: &HostEnv) -> Outcome {
    conclude_in(finished, results.format, [Some(&results.out), results.sign_key.as_deref()], env)
}

/// As [`conclude`], for a run that another process may have made.
pub fn conclude_in(
    finished: &Finished,
    format: Format,
    [reports, sign_key]: [Option<&Path>; 2],
    env: &HostEnv,
) -> Outcome {
    let Finished { directory, report, interrupted, .. } = finished;
    let prints_answer = report.run.manifest.prompt.is_some() && format != Format::Json;
    match report.run.trials.each().next() {
        Some(trial) if prints_answer && trial.end.status == Status::Pass => {
            console::answer(&last_answer(directory, &trial.id)?, env)
        }
        Some(trial) if prints_answer => {
            let reason = trial.end.reason.as_deref().unwrap_or_default();
            console::note(&format!("{}: {reason}", trial.end.status))
        }
        _ => print_results(report, format, false),
    }
    print_notes(&report.run);
    print_places(finished, reports);
    if *interrupted && report.run.command == "run" {
        // A run does not store these two.
        let reports = reports.filter(|out| *out != Path::new(DEFAULT_OUT));
        let options =
            [("--resume", Some(directory.path())), ("--out", reports), ("--sign-key", sign_key)];
        let given = options.iter().filter_map(|(flag, path)| {
            Some(format!(" {flag} {}", quoted(&path.as_ref()?.to_string_lossy())))
        });
        console::note(&format!("to finish it: proofmark run{}", String::from_iter(given)));
    }
    github::publish_run(report, &[], env);
    Ok(finished.exit())
}

/// Says where a run's evidence and reports are.
pub fn print_places(finished: &Finished, reports: Option<&Path>) {
    console::note(&format!("evidence: {}", finished.directory.path().display()));
    reports.into_iter().for_each(|out| console::note(&format!("reports:  {}", out.display())));
}

/// The plan's trials, each with its id and its axes.
pub fn listed_trials(plan: &Plan) -> Vec<Value> {
    let describe = |trial: &PlannedTrial| {
        let (id, cell) = (plan.trial_id(*trial), plan.cell(*trial));
        json!({"id": id, "suite": plan.suite(*trial).name, "case": plan.case_id(*trial), "harness": cell.harness.name,
    "variant": cell.variant_name(), "runtime": cell.runtime.name, "model": cell.model.to_string(), "repeat": trial.repeat})
    };
    plan.trials.iter().map(describe).collect()
}

/// What `--reuse` would do with each of the listed trials, and why.
pub fn print_forecast(mut trials: Vec<Value>, forecasts: &[Forecast], format: Format) -> Outcome {
    let word = |forecast: &Forecast| match forecast.likeness {
        Likeness::Reusable => "reuse",
        Likeness::Regradable => "regrade",
        Likeness::Different => "run",
    };
    let mut table = Table::new(["action", "trial", "why"]);
    for (trial, forecast) in trials.iter_mut().zip(forecasts) {
        (trial["action"], trial["reason"]) =
            (word(forecast).into(), forecast.reason.clone().into());
        let why = forecast.reason.as_deref().unwrap_or("nothing changed");
        table.push([word(forecast), trial["id"].as_str().unwrap_or_default(), why]);
    }
    if format == Format::Json {
        console::json(&trials)
    } else {
        print_table(&table, format)
    }
    let count = |action: &str| forecasts.iter().filter(|it| word(it) == action).count();
    console::note(&format!(
        "{} would run, {} be regraded, and {} be reused",
        counted(count("run"), "trial"),
        count("regrade"),
        count("reuse")
    ));
    Ok(Exit::Success)
}

/// The trials that would run.
pub fn print_plan(plan: &Plan, format: Format) -> Outcome {
    if format == Format::Json {
        console::json(&listed_trials(plan));
    } else {
        plan.trials.iter().for_each(|trial| console::result(&plan.trial_id(*trial)));
    }
    console::note(&format!("{} would run", counted(plan.trials.len(), "trial")));
    Ok(Exit::Success)
}

/// Prints a run's results, and then what its reader should also know.
pub fn print_run(report: &RunReport, format: Format) {
    print_results(report, format, false);
    print_notes(&report.run);
}

/// As [`print_run`], with the run's own warnings, which a live run prints as they arise.
pub fn print_stored_run(report: &RunReport, format: Format, is_full: bool) {
    report.run.warnings.iter().cloned().for_each(console::warn);
    print_results(report, format, is_full);
    print_notes(&report.run);
}

/// The trials' warnings, and whether the cost was spent. They go to stderr, whatever the format.
fn print_notes(run: &Run) {
    warnings::of_trials(run, |_| true).into_iter().for_each(console::warn);
    figures::cost_note(run).into_iter().for_each(console::note);
}

/// The answer and its reasons, then the matrix, the figures and the totals.
fn print_results(report: &RunReport, format: Format, is_full: bool) {
    let limit = |usual: usize| if is_full { usize::MAX } else { usual };
    let RunReport { run, gate, experiment, .. } = report;
    run.caveat().into_iter().for_each(console::warn);
    if run.is_probe() {
        return print_cells(&stats::probes::cells(run), format);
    } else if format == Format::Json {
        let mut json = Vec::new();
        summary::write(report, &mut json).expect("writing to memory");
        return console::json_text(&String::from_utf8_lossy(&json));
    }
    let (rows, failed) = (limit(ROWS_SHOWN), run.totals.trials() - run.totals.pass);
    let mut blocks = match gate {
        Some(gate) => gate.answer(rows),
        None if failed == 0 => Vec::new(),
        None => vec![Block::Alert(format!(
            "{failed} of {} did not pass",
            counted(run.totals.trials(), "trial")
        ))],
    };
    blocks.extend(experiment.iter().flat_map(|it| it.describe(rows)));
    blocks.extend(failures::describe(report, limit(REASONS_SHOWN), limit(2000)));
    let (table, cut) = matrix(run, rows);
    blocks.push(Block::Table(table));
    blocks
        .extend((cut > 0).then(|| Block::Paragraph(format!("and {cut} more cases, in matrix.md"))));
    blocks.extend(gate.iter().flat_map(|gate| gate.workings(rows)));
    // One trial is no sample.
    blocks.extend(figures::describe(report).into_iter().filter(|_| run.totals.judged() > 1));
    blocks.push(Block::Paragraph(format!("{} (of {})", run.totals, run.planned)));
    print_blocks(&blocks, format);
}

fn print_blocks(blocks: &[Block], format: Format) {
    console::result(&match format {
        Format::Markdown => markdown_of(blocks),
        _ => plain_of(blocks, console::width()),
    });
}

/// The matrix of a probe run, what went wrong in it, and its totals.
pub fn print_cells(cells: &[ProbeCell], format: Format) {
    if format == Format::Json {
        return console::json(&cells);
    }
    print_table(&probes::matrix(cells), format);
    let troubled: Vec<&ProbeCell> =
        cells.iter().filter(|cell| cell.verdict >= ProbeVerdict::Inconclusive).collect();
    let cause = |cell: &ProbeCell| (cell.label(), cell.runtime.clone(), cell.reason.clone());
    // One broken thing often spoils many probes, and is told once.
    for (index, first) in troubled.iter().enumerate() {
        if troubled[..index].iter().all(|earlier| cause(earlier) != cause(first)) {
            let same: Vec<&str> = troubled
                .iter()
                .filter(|cell| cause(cell) == cause(first))
                .map(|cell| &*cell.probe)
                .collect();
            let title = format!("{} on {}: {}", first.label(), first.runtime, same.join(", "));
            let reason = without_colours(first.reason.as_deref().unwrap_or_default());
            let markdown = markdown_of(&[Block::List(vec![format!("{title}: {reason}")])]);
            let plain = format!("{title}\n    {}", reason.replace('\n', "\n    "));
            console::result("");
            print_blocks(&[Block::Prepared { plain, markdown }], format);
        }
    }
    console::result("");
    print_table(&probes::totals(cells), format);
}

/// Prints what is doubtful in the files read so far, each once.
pub fn print_warnings(loader: &mut Loader) {
    loader.warnings.drain(..).for_each(|warning| console::warn(warning.to_string()));
}

/// Prints a table in columns, or as Markdown.
pub fn print_table(table: &Table, format: Format) {
    console::result(&if format == Format::Markdown {
        table.markdown()
    } else {
        table.plain(console::width())
    });
}
