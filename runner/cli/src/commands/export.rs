//! `export`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use proofmark_evidence::{Run, RunDir, Signer};
use proofmark_report::render::{Dataset, export};
use proofmark_report::{RunReport, counted};

use crate::api::archive::Archive;
use crate::api::context::Context;
use crate::api::stored::{find, require_seal};
use crate::args::{DEFAULT_OUT, ExportArgs, ExportFormat};
use crate::collector::Collector;
use crate::console;
use crate::exit::{Exit, Outcome, Stop};

const DATASET: &str = ".proofmark/dataset";

/// Writes a run in another format, or sends its traces.
pub fn export(context: &Context, args: &ExportArgs) -> Outcome {
    let format = args.format.unwrap_or(ExportFormat::Parquet);
    if args.endpoint.is_some() && format != ExportFormat::Otlp {
        return Err(Stop::usage("--endpoint is for --format otlp"));
    } else if args.sign_key.is_some() && format != ExportFormat::InToto {
        return Err(Stop::usage("--sign-key is for --format in-toto"));
    } else if args.all && format != ExportFormat::Parquet {
        return Err(Stop::usage("--all is for --format parquet"));
    }
    let out =
        args.out.as_deref().unwrap_or(Path::new(if args.all { DATASET } else { DEFAULT_OUT }));
    let Some(name) = args.run.as_ref().filter(|_| !args.all) else {
        return all(context, args.run.as_deref(), out);
    };
    let signer = args.sign_key.as_deref().map(Signer::read).transpose()?;
    let directory = find(context, name, &mut console::warn)?;
    let run = match format {
        ExportFormat::Parquet => proofmark_report::render::write_parquet(&directory, out)?,
        _ => Run::read(&directory)?,
    };
    run.caveat().into_iter().for_each(console::warn);
    let may_send = format == ExportFormat::Otlp && (args.endpoint.is_some() || args.out.is_none());
    let collector = may_send.then(|| Collector::find(args.endpoint.as_deref(), &context.env));
    let written = match (format, collector.transpose()?.flatten()) {
        (_, Some(collector)) => {
            export::otlp::each_request(&directory, &run, |request| collector.send(&request))?;
            console::result(&format!("sent {} traces", run.trials.len()));
            return Ok(Exit::Success);
        }
        (ExportFormat::Parquet, _) => out.join("*.parquet"),
        (ExportFormat::Jsonl, _) => export::jsonl(&directory, out)?,
        (ExportFormat::Atif, _) => export::atif(&directory, &run, out)?,
        (ExportFormat::Otlp, _) => export::otlp::write(&directory, &run, out)?,
        (ExportFormat::InToto, _) => attest(&directory, run, signer.as_ref(), out)?,
    };
    console::result(&written.display().to_string());
    Ok(Exit::Success)
}

fn attest(
    directory: &RunDir,
    run: Run,
    signer: Option<&Signer>,
    out: &Path,
) -> Result<PathBuf, Stop> {
    require_seal(&run.scan)?;
    if !run.is_of_suites() {
        return Err(Stop::usage(format!(
            "run {} was made by `{}`, and has no test result",
            run.id, run.command
        )));
    }
    let report = RunReport::of(run);
    let exit = Exit::of_run(&report, false, report.run.manifest.allow_unsupported);
    let is_green = exit == Exit::Success && report.run.totals.judged() > 0;
    Ok(export::in_toto::write((directory, &report.run), is_green, signer, out)?)
}

/// Every sealed run of the store or at an address. A merge stands for its shards.
fn all(context: &Context, address: Option<&str>, out: &Path) -> Outcome {
    let archive = Archive::open(context, address, &mut console::warn)?;
    if archive.entries.is_empty() {
        return Err(Stop::usage(format!("no sealed run is in {}", archive.place())));
    }
    let (mut dataset, mut held, mut count) = (Dataset::create(out)?, HashSet::new(), 0);
    for entry in archive.entries.iter().rev() {
        let directory = archive.fetch(entry)?;
        let started = directory.started()?;
        if held.insert(started.run) {
            held.extend(started.options.shards.into_iter().map(|shard| shard.run));
            dataset.add(&directory)?;
            count += 1;
        }
    }
    dataset.finish()?;
    console::note(&counted(count, "run"));
    console::result(&out.join("*.parquet").display().to_string());
    Ok(Exit::Success)
}
