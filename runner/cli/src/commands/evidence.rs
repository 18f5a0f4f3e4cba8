//! Commands that read a stored run.

use std::path::Path;

use proofmark_evidence::{Error, PublicKey, Run, RunDir, Scan, Status, Store, scan};
use proofmark_report::text::{clip, markdown_of, plain_of};
use proofmark_report::{RunReport, matrix, statistics};

use crate::args::Format;
use crate::console;
use crate::exit::{Exit, Outcome, Stop};

/// A terminal is shown no more than this; the reports have the rest.
const ROWS_SHOWN: usize = 100;
const REASONS_SHOWN: usize = 50;

pub fn report(store: &Path, name: &str, out: &Path, format: Format) -> Outcome {
    let run = proofmark_report::write_all(&Store::new(store).find(name)?, out)?;
    print_run(&run, format);
    console::note(&format!("reports: {}", out.display()));
    Ok(Exit::Success)
}

pub fn verify(store: &Path, name: &str, public_key: Option<&Path>) -> Outcome {
    let (directory, key) =
        (Store::new(store).find(name)?, public_key.map(PublicKey::read).transpose()?);
    let scanned = scan(&directory, |_| Ok::<_, Error>(()))?;
    require_seal(&scanned)?;
    let signature = match key {
        Some(key) => key.check(&directory).map(|()| "signed by that key")?,
        None if directory.signature_path().exists() => {
            "its signature was not checked; pass --public-key"
        }
        None => "unsigned",
    };
    let Scan { run, events, totals, head, .. } = scanned;
    console::result(&format!(
        "run {run} verifies: {events} events, {totals}\nhead {head}\n{signature}"
    ));
    Ok(Exit::Success)
}

pub fn require_seal(scanned: &Scan) -> Result<(), Stop> {
    let Scan { run, events, .. } = scanned;
    let message =
        format!("run {run} is incomplete: its {events} events are chained, but it has no seal");
    if scanned.seal.is_some() { Ok(()) } else { Err(Stop { exit: Exit::Evidence, message }) }
}

/// Reads a run that another will rest on, which must therefore be whole.
pub fn read_sealed(store: &Path, name: &str) -> Result<(RunDir, Run), Stop> {
    let directory = Store::new(store).find(name)?;
    let run = Run::read(&directory)?;
    require_seal(&run.scan).map(|()| (directory, run))
}

/// The matrix, the reason for each trial that did not pass, and the totals.
pub fn print_run(report: &RunReport, format: Format) {
    let RunReport { run, gate } = report;
    run.caveat().iter().for_each(|caveat| console::note(&format!("warning: {caveat}")));
    if run.is_probe() {
        return super::probe::print_cells(&proofmark_report::probes::cells(run), format);
    } else if format == Format::Json {
        let mut json = Vec::new();
        proofmark_report::write_summary(report, &mut json).expect("writing to memory");
        return console::json_text(&String::from_utf8_lossy(&json));
    }
    let mut table = matrix(run);
    let cut = table.rows.len().saturating_sub(ROWS_SHOWN);
    table.rows.truncate(ROWS_SHOWN);
    super::print_table(&table, format);
    if cut > 0 {
        console::result(&format!("and {cut} more cases, in matrix.md"));
    }
    let troubled: Vec<_> = run
        .trials
        .iter()
        .filter(|trial| !matches!(trial.end.status, Status::Pass | Status::Cancelled))
        .collect();
    for trial in troubled.iter().take(REASONS_SHOWN) {
        let reason =
            clip(trial.end.reason.as_deref().unwrap_or_default(), 2000).replace('\n', "\n    ");
        console::result(&format!("\n{} {}\n    {reason}", trial.end.status, trial.id));
    }
    if troubled.len() > REASONS_SHOWN {
        console::result(&format!("\nand {} more, in summary.json", troubled.len() - REASONS_SHOWN));
    }
    let mut blocks = statistics::describe(&statistics::of(run));
    // One trial is no sample.
    blocks.retain(|_| run.totals.judged() > 1);
    blocks.extend(gate.iter().flat_map(|gate| gate.describe(ROWS_SHOWN)));
    if !blocks.is_empty() {
        console::result(&format!(
            "\n{}",
            if format == Format::Markdown { markdown_of(&blocks) } else { plain_of(&blocks) }
        ));
    }
    console::result(&format!("\n{} (of {})", run.totals, run.planned));
}
