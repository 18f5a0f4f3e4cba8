//! The set of files that a run's reports are.
//!
//! The set is removed and written under its directory's lock, so it is always of one run.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use proofmark_evidence::{Error, Fold, Run, RunDir, scan};

use super::output::{lock_directory, remove_file, write_file};
use super::ownership::{self, require_replaceable};
use super::{html, junit, matrix, parquet, probes, summary};
use crate::run_report::RunReport;

/// What every run writes, in the order of removal. A probe run also writes [`PROBES`].
pub(super) const FILES: [&str; 7] = [
    "junit.xml",
    "summary.json",
    "matrix.md",
    "events.parquet",
    "trials.parquet",
    "checks.parquet",
    "report.html",
];
pub(super) const PROBES: &str = "probes.json";

/// What `export` may have added, and which would outlive its run's other reports.
const ATTESTATIONS: [&str; 3] = ["in-toto.dsse.json", "in-toto.json", "in-toto.predicate.json"];

/// Removes an earlier run's reports, so that they cannot be taken for those of a run that is
/// refused. It makes no directory, and spares an `input` that the new run was told to read.
pub fn withdraw(out: &Path, input: Option<&Path>) -> Result<(), Error> {
    if !out.is_dir() {
        return Ok(());
    }
    let _lock = lock_directory(out)?;
    remove_reports(out, input)
}

/// Readies a directory for a run's reports: removes an earlier run's, and refuses another tool's
/// file that is in the way.
pub fn clear(out: &Path) -> Result<(), Error> {
    let _lock = lock_directory(out)?;
    make_room(out)
}

/// Refuses another tool's `probes.json`, which only a probe run would replace.
pub fn require_room_for_probes(out: &Path) -> Result<(), Error> {
    require_replaceable(&out.join(PROBES))
}

fn make_room(out: &Path) -> Result<(), Error> {
    remove_reports(out, None)?;
    FILES.iter().try_for_each(|name| require_replaceable(&out.join(name)))
}

fn remove_reports(out: &Path, input: Option<&Path>) -> Result<(), Error> {
    let mut names = [&ATTESTATIONS[..], &FILES].concat();
    if ownership::has_probes_of_its_run(out) {
        names.insert(0, PROBES);
    } else if ownership::is_probe_matrix(&out.join("matrix.md")) {
        // The `matrix` command wrote it, and it reports on no one run.
        names.retain(|name| *name != "matrix.md");
    }
    let spared = input.and_then(|path| path.canonicalize().ok());
    for path in names.iter().map(|name| out.join(name)) {
        if ownership::is_ours(&path) && path.canonicalize().ok() != spared {
            remove_file(&path)?;
        }
    }
    Ok(())
}

/// Writes the Parquet files, in one pass over the log. Nothing appears unless the run verifies.
/// Another run's reports in the directory are then removed, since they would no longer agree.
pub fn write_parquet(run: &RunDir, out: &Path) -> Result<Run, Error> {
    let _lock = lock_directory(out)?;
    let mut tables = parquet::Tables::create(out)?;
    let folded = one_pass(run, out, &mut tables, None)?;
    if ownership::run_of_summary(&out.join("summary.json")).is_some_and(|id| id != folded.id) {
        remove_reports(out, None)?;
    }
    tables.finish_with(&folded).map(|()| folded)
}

/// The Parquet files of many runs, which appear once all have been added.
pub struct Dataset {
    out: PathBuf,
    tables: parquet::Tables,
    runs: parquet::RunTable,
    _lock: File,
}

impl Dataset {
    /// Starts the files in `out`, under temporary names.
    pub fn create(out: &Path) -> Result<Self, Error> {
        let _lock = lock_directory(out)?;
        let (tables, runs) = (parquet::Tables::create(out)?, parquet::RunTable::create(out)?);
        Ok(Self { out: out.to_owned(), tables, runs, _lock })
    }

    /// Verifies a run, and adds it.
    pub fn add(&mut self, run: &RunDir) -> Result<(), Error> {
        let folded = one_pass(run, &self.out, &mut self.tables, None)?;
        self.tables.add_trials(&folded).and_then(|()| self.runs.add(&folded))
    }

    /// One run's reports in the directory are removed, since they would no longer agree.
    pub fn finish(self) -> Result<(), Error> {
        remove_reports(&self.out, None)?;
        self.tables.finish().and_then(|()| self.runs.finish())
    }
}

fn one_pass(
    run: &RunDir,
    out: &Path,
    tables: &mut parquet::Tables,
    mut details: Option<&mut html::TrialDetails>,
) -> Result<Run, Error> {
    let spool = tempfile::tempfile_in(out).map_err(Error::io(out))?;
    let (mut fold, blobs) = (Fold::new(run.blobs()).spooling_to(spool), run.blobs());
    let scanned = scan(run, |event| {
        fold.add(event)?;
        let trial = event.trial().and_then(|id| fold.trial(id));
        if let Some((details, trial)) = details.as_mut().zip(trial) {
            details.add(event, trial, fold.planned())?;
        }
        tables.add((fold.run_id(), &blobs), trial.map(|trial| trial.start.attempt), event)
    })?;
    fold.finish(scanned)
}

/// Writes every report, in that same one pass.
pub fn write_all(run: &RunDir, out: &Path) -> Result<RunReport, Error> {
    write_reports(run, out).map_err(|error| match error {
        // By now the trials have run, so a file that is in the way loses an output.
        Error::Usage(message) => io::Error::new(io::ErrorKind::AlreadyExists, message).into(),
        other => other,
    })
}

fn write_reports(run: &RunDir, out: &Path) -> Result<RunReport, Error> {
    let _lock = lock_directory(out)?;
    make_room(out)?;
    let mut details = html::TrialDetails::new(out, run.blobs())?;
    let mut tables = parquet::Tables::create(out)?;
    let folded = one_pass(run, out, &mut tables, Some(&mut details))?;
    tables.finish_with(&folded)?;
    let report = RunReport::of(folded);
    let folded = &report.run;
    write_file(&out.join("report.html"), |file| html::write(&report, details, file))?;
    write_file(&out.join("junit.xml"), |file| junit::write_run(folded, file))?;
    if folded.is_probe() {
        probes::write_run(folded, out)?;
    } else {
        write_file(&out.join("matrix.md"), |file| matrix::write_markdown(&report, file))?;
    }
    write_file(&out.join("summary.json"), |file| summary::write(&report, file))?;
    Ok(report)
}
