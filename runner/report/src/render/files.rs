//! The set of files that a run's reports are.

use std::path::Path;

use proofmark_evidence::{Error, Fold, Run, RunDir, scan};

use super::output::write_file;
use super::{html, junit, matrix, parquet, probes, summary};
use crate::run_report::RunReport;
use crate::stats::probes::cells;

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
    fs_err::create_dir_all(out)?;
    FILES.iter().map(|name| out.join(name)).try_for_each(|path| match fs_err::remove_file(&path) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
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
    mut details: Option<&mut html::TrialDetails>,
) -> Result<Run, Error> {
    let mut fold = Fold::new(run.blobs());
    let mut tables = parquet::Tables::create(out, run.blobs())?;
    let scanned = scan(run, |event| {
        fold.add(event)?;
        let trial = event.trial().and_then(|id| fold.trial(id));
        if let Some((details, trial)) = details.as_mut().zip(trial) {
            details.add(event, trial, fold.planned())?;
        }
        tables.add(fold.run_id(), trial.map(|trial| trial.start.attempt), event)
    })?;
    let folded = fold.finish(scanned)?;
    tables.finish(&folded).map(|()| folded)
}

/// Writes every report, in that same one pass.
pub fn write_all(run: &RunDir, out: &Path) -> Result<RunReport, Error> {
    clear(out)?;
    let mut details = html::TrialDetails::new(out, run.blobs())?;
    let report = RunReport::of(one_pass(run, out, Some(&mut details))?);
    let folded = &report.run;
    write_file(&out.join("report.html"), |file| html::write(&report, details, file))?;
    write_file(&out.join("junit.xml"), |file| junit::write_run(folded, file))?;
    if folded.is_probe() {
        probes::write_all(&cells(folded), folded.caveat(), out)?;
    } else {
        write_file(&out.join("matrix.md"), |file| matrix::write_markdown(&report, file))?;
    }
    write_file(&out.join("summary.json"), |file| summary::write(&report, file))?;
    Ok(report)
}
