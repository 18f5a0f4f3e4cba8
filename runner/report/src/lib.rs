//! Reports. Each is a fold over a run's log, so one rebuilt later equals the one made live.

pub mod export;
pub mod gate;
pub mod github;
mod html;
pub mod junit;
mod matrix;
mod output;
mod parquet;
pub mod probes;
mod run_report;
pub mod statistics;
mod summary;
mod table;
pub mod text;
pub mod transcript;

use std::path::Path;

pub use matrix::matrix;
pub use output::write_file;
use proofmark_evidence::{Error, Fold, Run, RunDir, scan};
pub use run_report::RunReport;
pub use table::Table;

const FILES: [&str; 8] = [
    "report.html",
    "probes.json",
    "summary.json",
    "junit.xml",
    "matrix.md",
    "events.parquet",
    "trials.parquet",
    "checks.parquet",
];

/// Removes an earlier run's reports, so that they cannot be taken for those of a run that breaks.
pub fn clear(out: &Path) -> Result<(), Error> {
    std::fs::create_dir_all(out).map_err(Error::io(out))?;
    FILES.iter().map(|name| out.join(name)).try_for_each(|path| match std::fs::remove_file(&path) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(Error::io(&path)(error)),
        _ => Ok(()),
    })
}

/// Writes the Parquet files, in one pass over the log. Nothing appears unless the run verifies.
pub fn write_parquet(run: &RunDir, out: &Path) -> Result<Run, Error> {
    one_pass(run, out, None)
}

fn one_pass(
    run: &RunDir,
    out: &Path,
    mut stories: Option<&mut html::Stories>,
) -> Result<Run, Error> {
    let mut fold = Fold::new(run.blobs());
    let mut tables = parquet::Tables::create(out, run.blobs())?;
    let scanned = scan(run, |event| {
        fold.add(event)?;
        let trial = event.trial().and_then(|id| fold.trial(id));
        if let Some((stories, trial)) = stories.as_mut().zip(trial) {
            stories.add(event, trial, fold.planned())?;
        }
        tables.add(fold.run_id(), trial.map(|trial| trial.start.attempt), event)
    })?;
    let folded = fold.finish(scanned)?;
    tables.finish(&folded).map(|()| folded)
}

/// Writes every report, in that same one pass.
pub fn write_all(run: &RunDir, out: &Path) -> Result<RunReport, Error> {
    clear(out)?;
    let mut stories = html::Stories::new(out, run.blobs())?;
    let report = RunReport::of(one_pass(run, out, Some(&mut stories))?);
    let folded = &report.run;
    write_file(&out.join("report.html"), |file| html::write(&report, stories, file))?;
    write_file(&out.join("junit.xml"), |file| junit::write_run(folded, file))?;
    if folded.is_probe() {
        probes::write_all(&probes::cells(folded), folded.caveat(), out)?;
    } else {
        write_file(&out.join("matrix.md"), |file| matrix::write_markdown(&report, file))?;
    }
    write_file(&out.join("summary.json"), |file| summary::write(&report, file))?;
    Ok(report)
}

pub use summary::write as write_summary;
