//! Tells Proofmark's outputs from other files of the same names.
//!
//! A file is known by its content, so that holds after an upgrade and for a copied directory too.

use std::fs::File;
use std::io::{BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use parquet::file::reader::{FileReader, SerializedFileReader};
use proofmark_evidence::Error;

use crate::stats::probes::ProbeCell;

/// Ends each JUnit file, which has nothing else to be known by.
pub(super) const JUNIT_MARK: &str = "\n<!-- Written by Proofmark -->\n";

const HEAD_BYTES: u64 = 4096;

/// Refuses a path that holds a file which Proofmark did not write.
pub fn require_replaceable(path: &Path) -> Result<(), Error> {
    if !path.exists() || is_ours(path) {
        return Ok(());
    }
    Err(Error::Usage(format!(
        "{} was not written by Proofmark, and would be replaced; move it, or name another directory with --out",
        path.display()
    )))
}

/// Whether this is a file that Proofmark wrote, or an empty one, as a power cut can leave.
pub(super) fn is_ours(path: &Path) -> bool {
    let Some(head) = head(path) else { return false };
    match path.file_name().and_then(|name| name.to_str()).unwrap_or_default() {
        _ if head.is_empty() => true,
        "summary.json" => run_of_summary(path).is_some(),
        "report.html" => head.contains("<title>Proofmark</title>"),
        "matrix.md" => head.starts_with("# Proofmark run ") || is_probe_matrix(path),
        "junit.xml" => has_junit_mark(path) || is_unmarked_junit(path, &head),
        "probes.json" => probe_cells(path).is_some(),
        "events.parquet" | "trials.parquet" | "checks.parquet" => {
            has_columns(path, ["run_id", "trial_id"])
        }
        "runs.parquet" => has_columns(path, ["run_id", "command"]),
        "in-toto.json" | "in-toto.predicate.json" => {
            std::fs::read_to_string(path).is_ok_and(|text| text.contains(r#""proofmark": ""#))
        }
        "in-toto.dsse.json" => is_ours(&path.with_file_name("in-toto.json")),
        "history.html" => head.contains("<title>Proofmark history</title>"),
        // A run's own log has `prev` in this place.
        "events.jsonl" => head.starts_with(r#"{"seq":0,"ts":"#),
        "traces.otlp.jsonl" => head.contains(r#""proofmark.run""#),
        "doctor.md" => head.starts_with("# Proofmark doctor\n"),
        "doctor.json" => head.trim() == "[]" || head.contains(r#""requested_model":"#),
        "doctor.xml" => {
            has_junit_mark(path)
                || (head.contains(r#" package="testsuite/"#)
                    && head.contains(r#" classname="doctor""#))
        }
        // The names that are left are made from a run's or a trial's id.
        _ => true,
    }
}

/// The id of the run that a `summary.json` is of.
pub fn run_of_summary(path: &Path) -> Option<String> {
    let head: String = head(path)?.split_whitespace().collect();
    let (run, _) = head.split_once(r#""run":""#)?.1.split_once('"')?;
    (head.starts_with(r#"{"format":"#) && head.contains(r#""sealed":"#)).then(|| run.to_owned())
}

/// Whether the `probes.json` in `out` came with the summary there, and not from `matrix` or a copy.
pub(super) fn has_probes_of_its_run(out: &Path) -> bool {
    match (run_of_summary(&out.join("summary.json")), probe_cells(&out.join("probes.json"))) {
        (Some(run), Some(cells)) => !cells.is_empty() && cells.iter().all(|cell| cell.run == run),
        _ => false,
    }
}

/// Whether a `matrix.md` is of probes.
pub(super) fn is_probe_matrix(path: &Path) -> bool {
    head(path).is_some_and(|head| {
        head.starts_with("# Compatibility matrix\n") && head.contains("| runtime | version |")
    })
}

/// Opens a regular file only, since opening a pipe would wait for ever.
fn open(path: &Path) -> Option<File> {
    if path.is_file() { File::open(path).ok() } else { None }
}

fn head(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    open(path)?.take(HEAD_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn probe_cells(path: &Path) -> Option<Vec<ProbeCell>> {
    serde_json::from_reader(BufReader::new(open(path)?)).ok()
}

fn has_junit_mark(path: &Path) -> bool {
    let Some(file) = open(path) else { return false };
    let mut tail = [0; JUNIT_MARK.len()];
    let start = file.metadata().map_or(0, |file| file.len()).saturating_sub(tail.len() as u64);
    file.read_exact_at(&mut tail, start).is_ok() && tail == JUNIT_MARK.as_bytes()
}

/// Release 0.1.0 left no mark, so its file is known by its layout and by the page beside it.
fn is_unmarked_junit(path: &Path, head: &str) -> bool {
    let has_layout = head.contains(r#" package="testsuite/"#) || head.ends_with("<testsuites/>");
    has_layout && is_ours(&path.with_file_name("report.html"))
}

fn has_columns(path: &Path, first: [&str; 2]) -> bool {
    let Some(Ok(table)) = open(path).map(SerializedFileReader::new) else { return false };
    let columns = table.metadata().file_metadata().schema_descr().columns();
    columns.iter().take(2).map(|column| column.name()).eq(first)
}
