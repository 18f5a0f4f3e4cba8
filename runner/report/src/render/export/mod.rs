//! A run in other people's formats. Each export verifies the run before it writes.

mod atif;
pub mod in_toto;
pub mod otlp;

use std::io;
use std::path::{Path, PathBuf};

use proofmark_evidence::{Error, Run, RunDir, each_history, scan};
use serde_json::json;

use crate::render::output::{lock_directory, remove_file, write_file};

/// `events.jsonl`, with each large value put back in place of its reference.
pub fn jsonl(directory: &RunDir, out: &Path) -> Result<PathBuf, Error> {
    let (path, blobs) = (out.join("events.jsonl"), directory.blobs());
    if path.canonicalize().ok() == directory.events_path().canonicalize().ok() {
        return Err(Error::Usage(
            "--out is the run's own directory; the export would replace its log".into(),
        ));
    }
    // One file needs no lock, but taking it sweeps up after a killed export.
    lock_directory(out)?;
    let mut failure = None;
    let written = write_file(&path, |file| {
        let scanned = scan(directory, |event| {
            let mut line = json!({"seq": event.seq, "ts": event.ts, "kind": event.kind, "source": event.source, "trial": event.trial()});
            line["data"] = event.inflated_data(&blobs)?;
            if let Some(step) = event.step() {
                line["step"] = step.into();
            }
            if let Some(raw) = event.inflated_raw(&blobs)? {
                line["raw"] = raw;
            }
            writeln!(file, "{line}").map_err(Error::io(&path))
        });
        scanned.map(drop).map_err(|error| io::Error::other(failure.insert(error).clone()))
    });
    failure.map_or(written, Err).map(|()| path)
}

/// One file for each trial that began, named by its place in the plan.
pub fn atif(directory: &RunDir, run: &Run, out: &Path) -> Result<PathBuf, Error> {
    let folder = out.join("atif");
    let _lock = lock_directory(&folder)?;
    for entry in fs_err::read_dir(&folder)?.flatten() {
        if is_trajectory_name(&entry.file_name().to_string_lossy()) {
            remove_file(&entry.path())?;
        }
    }
    each_history(
        directory,
        run,
        |_| true,
        |history| {
            let path = folder.join(format!("{:06}.trajectory.json", history.trial.start.index));
            atif::trajectory(run, &history).map_or(Ok(()), |trajectory| {
                write_file(&path, |file| Ok(serde_json::to_writer_pretty(file, &trajectory)?))
            })
        },
    )?;
    Ok(folder)
}

/// Whether an export would give a file this name.
fn is_trajectory_name(name: &str) -> bool {
    let number = name.strip_suffix(".trajectory.json").unwrap_or_default();
    number.len() >= 6 && number.bytes().all(|byte| byte.is_ascii_digit())
}
