//! What is common to text tables and sheets: their headers, and rows that are not cases.

use std::collections::HashSet;
use std::path::Path;

use serde_json::{Map, Value};

use crate::problem::Problem;
use crate::template::Wanted;

/// The header is looked for this far down.
pub(super) const OPENING_ROWS: usize = 20;

pub(super) fn check_names(path: &Path, line: usize, names: &[String]) -> Result<(), Problem> {
    let mut seen = HashSet::new();
    match names.iter().find(|name| !name.is_empty() && !seen.insert(*name)) {
        Some(name) => Err(Problem::on_line(path, line, format!("two columns are named `{name}`"))),
        None => Ok(()),
    }
}

pub(super) fn title_warning(path: &Path, line: usize) -> Problem {
    Problem::on_line(path, line, "this is the header; the lines above it are passed over")
}

/// Where the header has no column that the templates use, it may be the first row instead.
pub(super) fn suggest_columns(mut problem: Problem, names: &[String], wanted: &Wanted) -> Problem {
    if wanted.count_in(names) == 0 {
        problem.message += "; if the file has no header, name its `columns`, as in dataset: {path: FILE, columns: [question, answer]}";
    }
    problem
}

/// Whether a row only repeats the header, as where files were joined or pages were printed.
pub(super) fn is_repeated<'a>(names: &[String], cells: impl Iterator<Item = &'a [u8]>) -> bool {
    let cells =
        cells.map(|cell| cell.strip_prefix("\u{feff}".as_bytes()).unwrap_or(cell).trim_ascii());
    let named = || names.iter().map(String::as_bytes).filter(|name| !name.is_empty());
    named().count() > 1 && cells.filter(|cell| !cell.is_empty()).eq(named())
}

/// Refuses a row that sums those above it: a word for "total", numbers, and at least one gap.
pub(super) fn refuse_totals(
    path: &Path,
    line: usize,
    row: &Map<String, Value>,
) -> Result<(), Problem> {
    const LABELS: [&str; 6] = ["total", "totals", "grand total", "subtotal", "sum", "average"];
    let cells = || row.values().map(|cell| cell.as_str().unwrap_or_default().trim());
    let mut filled = cells().filter(|cell| !cell.is_empty());
    let label = filled.next().unwrap_or_default().trim_end_matches(':');
    let is_number = |cell: &str| {
        cell.contains(|c: char| c.is_ascii_digit()) && !cell.contains(char::is_alphabetic)
    };
    if LABELS.iter().any(|known| known.eq_ignore_ascii_case(label))
        && cells().any(str::is_empty)
        && filled.clone().next().is_some()
        && filled.all(is_number)
    {
        return Err(Problem::on_line(
            path,
            line,
            "this looks like a row of totals; remove it, or fill its empty cells if it is a case",
        ));
    }
    Ok(())
}
