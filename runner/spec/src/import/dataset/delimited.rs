//! CSV and TSV. Every value is text.

use std::cmp::Reverse;
use std::io::{self, Read};
use std::path::Path;

use csv::{ByteRecord, ReaderBuilder};
use serde_json::{Map, Value};

use super::quoting::{Breach, Strict, line_ends};
use super::table::{self, OPENING_ROWS};
use super::{FENCE, NOT_UTF8, Row, Visit, unreadable};
use crate::problem::Problem;
use crate::template::Wanted;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// The header is looked for this far down.
const OPENING_BYTES: u64 = 256 * 1024;

struct Header {
    separator: u8,
    /// Where it begins.
    offset: usize,
    names: Vec<String>,
    /// Each separator in it is followed by a space.
    is_spaced: bool,
}

pub(super) fn read(
    path: &Path,
    mut text: impl Read,
    usual_separator: u8,
    columns: Option<&[String]>,
    wanted: &Wanted,
    visit: Visit<'_>,
) -> Result<Vec<Problem>, Problem> {
    let mut opening = Vec::new();
    (&mut text)
        .take(OPENING_BYTES)
        .read_to_end(&mut opening)
        .map_err(|error| unreadable(path, error))?;
    let Some(header) = find_header(&opening, usual_separator, columns, wanted) else {
        return Ok(Vec::new());
    };
    let (above, rest) = opening.split_at(header.offset);
    let header_line = 1 + line_ends(above);
    table::check_names(path, header_line, &header.names)?;
    let mut rows = reader(
        Strict::new(rest.chain(text), header.separator, header.is_spaced, header_line),
        header.separator,
    );
    let mut record = ByteRecord::new();
    while rows.read_byte_record(&mut record).map_err(|error| explain(path, &error))? {
        let line = rows.get_mut().next_row_line();
        let is_header = (line == header_line && columns.is_none())
            || table::is_repeated(&header.names, record.iter());
        if !is_header && !record.iter().all(is_blank) {
            let values =
                header.values(&record).map_err(|cause| Problem::on_line(path, line, cause))?;
            table::refuse_totals(path, line, &values)?;
            visit(Row::at(line, values))
                .map_err(|problem| table::suggest_columns(problem, &header.names, wanted))?;
        }
    }
    let has_title =
        above.iter().any(|byte| !byte.is_ascii_whitespace() && *byte != header.separator);
    Ok(has_title.then(|| table::title_warning(path, header_line)).into_iter().collect())
}

fn reader<R: Read>(text: R, separator: u8) -> csv::Reader<R> {
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text)
}

fn explain(path: &Path, error: &csv::Error) -> Problem {
    let breach = match error.kind() {
        csv::ErrorKind::Io(error) => {
            io::Error::get_ref(error).and_then(|cause| cause.downcast_ref::<Breach>())
        }
        _ => None,
    };
    breach.map_or_else(
        || unreadable(path, error),
        |breach| Problem::on_line(path, breach.line, breach),
    )
}

fn is_blank(field: &[u8]) -> bool {
    field.trim_ascii().is_empty()
}

/// The row, under any separator, that has the most of the columns that the templates use. Among
/// equals it is the first, under the separator that splits it most. With `columns`, it stands for
/// the first row, under the separator that gives as many.
fn find_header(
    opening: &[u8],
    usual_separator: u8,
    columns: Option<&[String]>,
    wanted: &Wanted,
) -> Option<Header> {
    let candidates = SEPARATORS.into_iter().flat_map(|separator| {
        let filled = reader(opening, separator)
            .into_byte_records()
            .flatten()
            .filter(|record| !record.iter().all(is_blank));
        filled.take(OPENING_ROWS).map(move |record| Header {
            separator,
            is_spaced: record.len() > 1 && record.iter().skip(1).all(|name| name.starts_with(b" ")),
            offset: record.position().map_or(0, |position| position.byte() as usize),
            names: record
                .iter()
                .map(|name| String::from_utf8_lossy(name).trim().trim_matches('"').to_owned())
                .collect(),
        })
    });
    let is_usual = |header: &Header| header.separator == usual_separator;
    let mut header = match columns {
        None => candidates.max_by_key(|header| {
            let found = wanted.count_in(&header.names);
            (found, Reverse(header.offset), header.names.len(), is_usual(header))
        })?,
        Some(names) => {
            let first = candidates.max_by_key(|row| {
                (Reverse(row.offset), row.names.len() == names.len(), is_usual(row))
            })?;
            Header { names: names.to_vec(), ..first }
        }
    };
    // A record's position is before the line ends that precede it.
    header.offset +=
        opening[header.offset..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
    Some(header)
}

impl Header {
    fn values(&self, record: &ByteRecord) -> Result<Map<String, Value>, String> {
        let first = record.get(0).unwrap_or_default();
        if record.len() == 1 && first.trim_ascii() == b"```" {
            return Err(FENCE.into());
        }
        // A spreadsheet may pad rows, or the header, with empty columns.
        let named = self.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        if record.len() < named || !record.iter().skip(self.names.len()).all(is_blank) {
            if first.starts_with(b"#") || first.starts_with(b"//") {
                return Err("this looks like a comment, which a table cannot have below its header; remove it".into());
            }
            let (found, separator) = (record.len(), char::from(self.separator));
            return Err(format!(
                "this row has {found} columns, and the header has {named}; a value that holds {separator:?} needs double quotes"
            ));
        }
        let columns = self.names.iter().zip(record).filter(|(name, _)| !name.is_empty());
        columns
            .map(|(name, field)| {
                Ok((name.clone(), str::from_utf8(field).map_err(|_| NOT_UTF8)?.into()))
            })
            .collect()
    }
}
