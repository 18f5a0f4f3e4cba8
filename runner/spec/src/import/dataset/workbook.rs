//! Excel workbooks. Every value is text, as in a CSV file saved from the sheet.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use calamine::{
    DataRef, Dimensions, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx, XlsxError,
};
use serde_json::Value;

use super::table::{self, OPENING_ROWS};
use super::{Row, Visit, guarded, open};
use crate::file::case::DatasetFile;
use crate::problem::{Problem, nearest_hint};
use crate::template::Wanted;

/// A workbook's texts are all held in memory.
const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_COLUMNS: usize = 16_384;

type Workbook = Xlsx<BufReader<File>>;
/// A row's cells, from the first column on. `None` is one that holds an error such as `#N/A`.
type Cells = Vec<Option<String>>;

struct Header {
    sheet: String,
    /// Its row's number; 0 where the names were given.
    line: usize,
    names: Vec<String>,
    has_title: bool,
}

pub(super) fn read(
    path: &Path,
    options: &DatasetFile,
    wanted: &Wanted,
    visit: Visit<'_>,
) -> Result<Vec<Problem>, Problem> {
    let file = open(path)?;
    if file.metadata().is_ok_and(|file| file.len() > MAX_FILE_BYTES) {
        let limit = MAX_FILE_BYTES >> 20;
        return Err(Problem::in_file(
            path,
            format!("is larger than the limit of {limit} MiB for a workbook"),
        ));
    }
    let mut workbook = guarded(path, || Xlsx::new(BufReader::new(file)))?;
    let Some(Header { sheet, line: header_line, names, has_title }) =
        choose_sheet(path, &mut workbook, options, wanted)?
    else {
        return Ok(Vec::new());
    };
    table::check_names(path, header_line, &names)?;
    let mut gaps = guarded(path, || Gaps::of(&mut workbook, &sheet))?;
    each_row(path, &mut workbook, &sheet, &mut |line, mut cells| {
        let texts = cells.iter().flatten().map(String::as_bytes);
        if line > header_line && !table::is_repeated(&names, texts) {
            cells.resize(names.len(), Some(String::new()));
            gaps.fill(line as u32 - 1, &mut cells);
            let named = names.iter().zip(cells).filter(|(name, _)| !name.is_empty());
            let values = named.map(|(name, cell)| (name.clone(), Value::from(cell))).collect();
            table::refuse_totals(path, line, &values)?;
            visit(Row::at(line, values))
                .map_err(|problem| table::suggest_columns(problem, &names, wanted))?;
        }
        Ok(true)
    })?;
    Ok(has_title.then(|| table::title_warning(path, header_line)).into_iter().collect())
}

/// The cells that are stored as empty, and are not. Positions count from 0.
struct Gaps {
    /// Each merged range, by its first cell.
    merged: HashMap<(u32, u32), Dimensions>,
    /// The merged ranges that reach the current row, with their values.
    open: Vec<(Dimensions, Option<String>)>,
    /// Formulas with no result, as programs other than spreadsheets write them.
    uncalculated: HashSet<(u32, u32)>,
}

impl Gaps {
    fn of(workbook: &mut Workbook, sheet: &str) -> Result<Self, XlsxError> {
        let merged = workbook.merge_cells_by_sheet_name(sheet)?;
        let merged = merged.into_iter().map(|range| (range.start, range)).collect();
        let (mut reader, mut uncalculated) =
            (workbook.worksheet_cells_reader(sheet)?, HashSet::new());
        while let Some(cell) = reader.next_cell_with_formula()? {
            if cell.formula.is_some() && cell.value == DataRef::Empty {
                uncalculated.insert(cell.pos);
            }
        }
        Ok(Self { merged, open: Vec::new(), uncalculated })
    }

    /// Gives each cell of a merged range its value, and makes a formula with no result null.
    fn fill(&mut self, row: u32, cells: &mut Cells) {
        self.open.retain(|(range, _)| range.end.0 >= row);
        for (cell, column) in cells.iter_mut().zip(0..) {
            if self.uncalculated.contains(&(row, column)) {
                *cell = None;
            }
            if let Some(range) = self.merged.get(&(row, column)) {
                self.open.push((*range, cell.clone()));
            } else if let Some((_, value)) =
                self.open.iter().find(|(range, _)| range.contains(row, column))
            {
                cell.clone_from(value);
            }
        }
    }
}

/// The sheet that is named, or else the visible one with the most columns that the templates use.
fn choose_sheet(
    path: &Path,
    workbook: &mut Workbook,
    options: &DatasetFile,
    wanted: &Wanted,
) -> Result<Option<Header>, Problem> {
    let sheets = workbook.sheets_metadata().to_vec();
    if let Some(name) =
        options.sheet.as_ref().filter(|name| sheets.iter().all(|sheet| sheet.name != **name))
    {
        let hint = nearest_hint(name, sheets.iter().map(|sheet| sheet.name.as_str()));
        return Err(Problem::in_file(path, format!("has no sheet `{name}`; {hint}")));
    }
    let mut headers = Vec::new();
    for sheet in sheets {
        let is_candidate = match &options.sheet {
            Some(name) => sheet.name == *name,
            None => sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet,
        };
        if is_candidate && let Some(found) = find_header(path, workbook, sheet.name, wanted)? {
            headers.push(match &options.columns {
                Some(names) => Header { line: 0, names: names.clone(), has_title: false, ..found },
                None => found,
            });
        }
    }
    let score = |header: &Header| wanted.count_in(&header.names);
    headers.sort_by_key(|header| Reverse(score(header)));
    match &headers[..] {
        [one, other, ..] if score(one) == score(other) => {
            let (one, other) = (&one.sheet, &other.sheet);
            let message = format!(
                "the rows may be on `{one}` or on `{other}`; name a `sheet`, as in dataset: {{path: FILE, sheet: {one}}}"
            );
            Err(Problem::in_file(path, message))
        }
        _ => Ok(headers.into_iter().next()),
    }
}

/// The first of the opening rows that has the most of the columns that the templates use.
fn find_header(
    path: &Path,
    workbook: &mut Workbook,
    sheet: String,
    wanted: &Wanted,
) -> Result<Option<Header>, Problem> {
    let mut rows: Vec<(usize, Vec<String>)> = Vec::new();
    each_row(path, workbook, &sheet, &mut |line, cells| {
        let names = cells.into_iter().map(|cell| cell.unwrap_or_default().trim().to_owned());
        rows.push((line, names.collect()));
        Ok(rows.len() < OPENING_ROWS)
    })?;
    let first = rows.first().map(|(line, _)| *line);
    let best =
        rows.into_iter().max_by_key(|(line, names)| (wanted.count_in(names), Reverse(*line)));
    Ok(best.map(|(line, names)| Header { sheet, line, names, has_title: Some(line) != first }))
}

/// Hands over each row that is not blank, with its number, for as long as `take` returns true.
fn each_row(
    path: &Path,
    workbook: &mut Workbook,
    sheet: &str,
    take: &mut dyn FnMut(usize, Cells) -> Result<bool, Problem>,
) -> Result<(), Problem> {
    let mut reader = guarded(path, move || Xlsx::worksheet_cells_reader(workbook, sheet))?;
    let (mut line, mut cells) = (0, Cells::new());
    loop {
        let next = guarded(path, || reader.next_cell_with_style_id())?;
        let next_line = next.as_ref().map(|(cell, _)| cell.get_position().0 as usize + 1);
        if next_line != Some(line) {
            let row = std::mem::take(&mut cells);
            let is_blank =
                row.iter().all(|cell| cell.as_ref().is_some_and(|text| text.trim().is_empty()));
            if !is_blank && !take(line, row)? {
                return Ok(());
            }
        }
        let (Some((cell, style)), Some(next_line)) = (next, next_line) else { return Ok(()) };
        let column = cell.get_position().1 as usize;
        if column >= MAX_COLUMNS {
            return Err(Problem::on_line(
                path,
                next_line,
                format!("this row has more columns than the limit of {MAX_COLUMNS}"),
            ));
        }
        let format = reader.styles().get(style).and_then(|style| style.number_format.as_ref());
        line = next_line;
        cells.resize(cells.len().max(column + 1), Some(String::new()));
        cells[column] = text(cell.get_value(), format.map_or("", |format| &format.format_code));
    }
}

fn text(value: &DataRef<'_>, format: &str) -> Option<String> {
    Some(match value {
        DataRef::Empty => String::new(),
        DataRef::SharedString(text) => (*text).to_owned(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.clone()
        }
        DataRef::Bool(flag) => flag.to_string().to_uppercase(),
        DataRef::Int(whole) => number(*whole as f64, format),
        DataRef::Float(real) => number(*real, format),
        DataRef::DateTime(moment) => date(moment),
        DataRef::Error(_) => return None,
    })
}

/// A number with the zeros and the percent sign that its format gives it, and with no digit lost.
fn number(value: f64, format: &str) -> String {
    let (format, value, sign) = match format.strip_suffix('%') {
        Some(format) => (format, value * 100.0, "%"),
        None => (format, value, ""),
    };
    // Excel shows fifteen digits, so the sum of 0.1 and 0.2 is 0.3.
    let shown = format!("{:.14e}", value.abs()).parse().unwrap_or(value.abs()).to_string();
    let (whole, fraction) = shown.split_once('.').unwrap_or((&shown, ""));
    // Excel takes no longer format, and Rust pads to no more than 65,535.
    let is_zeros = format.len() <= 255 && format.chars().all(|c| "0.".contains(c));
    let format = if is_zeros { format } else { "" };
    let (before, after) = format.split_once('.').unwrap_or((format, ""));
    let fraction = format!("{fraction:0<0$}", after.len());
    let (minus, point) =
        (if value < 0.0 { "-" } else { "" }, if fraction.is_empty() { "" } else { "." });
    format!("{minus}{whole:0>0$}{point}{fraction}{sign}", before.len())
}

/// As in ISO 8601, since what Excel shows depends on the reader's country.
fn date(moment: &ExcelDateTime) -> String {
    let seconds = (moment.as_f64() * 86_400.0).round() as i64;
    if moment.is_duration() || seconds < 86_400 {
        return format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    }
    match moment.to_ymd_hms_milli() {
        (year, month, day, 0, 0, 0, 0) => format!("{year:04}-{month:02}-{day:02}"),
        (year, month, day, hour, minute, second, _) => {
            format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
        }
    }
}

/// Whatever its format, a number is shown with its first fourteen digits.
#[cfg(fuzzing)]
pub fn fuzz_number(value: f64, format: &str) {
    let shown = number(value, format);
    let (digits, scale) = shown.strip_suffix('%').map_or((&*shown, 1.0), |digits| (digits, 100.0));
    let read = digits.parse::<f64>().unwrap() / scale;
    assert!(!(1e-300..1e300).contains(&value.abs()) || (read / value - 1.0).abs() < 1e-14);
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_number_keeps_its_zeros_and_all_its_digits() {
        for (value, format, text) in [
            (42.0, "General", "42"),
            (0.1 + 0.2, "", "0.3"),
            (7.0, "000", "007"),
            (-3.1, "0.00", "-3.10"),
            (1.2345, "0.00", "1.2345"),
            (0.07, "0%", "7%"),
            (1234.5, "#,##0.00", "1234.5"),
        ] {
            assert_eq!(super::number(value, format), text);
        }
    }
}
