//! Stored runs that another run rests on, from the store or from S3.

use proofmark_evidence::{Error, Run, RunDir, Scan, Store};
use tempfile::TempDir;

use super::context::Context;
use super::moved::follow_move;
use super::remote::Remote;
use crate::exit::{Exit, Stop, Warn};

/// Runs that have been verified.
pub struct Sealed {
    pub runs: Vec<(RunDir, Run)>,
    /// Holds those that were downloaded, which the store does not keep.
    _downloads: Vec<TempDir>,
}

impl Sealed {
    /// Reads each run by its name in the store, or every run at an `s3://` address.
    pub fn read(context: &Context, names: &[String], warn: Warn<'_>) -> Result<Self, Stop> {
        let mut sealed = Self { runs: Vec::new(), _downloads: Vec::new() };
        for name in names {
            if !name.contains("://") {
                sealed.runs.push(read_sealed(context, name)?);
                continue;
            }
            let temporary = context.env.temporary();
            let download = TempDir::new_in(temporary).map_err(Error::io(temporary))?;
            for directory in
                Remote::open(name, &context.env)?.pull(&Store::new(download.path()), warn)?
            {
                let run = Run::read(&directory)?;
                sealed.runs.push((directory, run));
            }
            sealed._downloads.push(download);
        }
        Ok(sealed)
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
pub fn read_sealed(context: &Context, name: &str) -> Result<(RunDir, Run), Stop> {
    let directory = context.store().find(name)?;
    let run = Run::read(&directory)?;
    require_seal(&run.scan).map(|()| (directory, run))
}

/// As [`read_sealed`], for a run whose specs will be read again, from wherever its project now is.
pub fn read_to_repeat(context: &Context, name: &str) -> Result<(RunDir, Run), Stop> {
    let (directory, mut run) = read_sealed(context, name)?;
    follow_move(&mut run, context.env.directory());
    Ok((directory, run))
}
