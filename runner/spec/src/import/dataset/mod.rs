//! Datasets: files of rows, each read once, one row at a time.

mod columnar;
mod delimited;
mod json;
mod quoting;
mod spool;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use serde_json::{Map, Value};
pub(crate) use spool::{Slot, Spool};

use crate::problem::Problem;
use crate::template::Wanted;

const MAX_ROW_BYTES: usize = 32 << 20;
const MAX_TEXT_BYTES: u64 = 4 << 30;

pub(crate) struct Row {
    /// Where it begins; in a Parquet file, its number.
    pub line: usize,
    pub values: Map<String, Value>,
}

type Visit<'a> = &'a mut dyn FnMut(Row) -> Result<(), Problem>;

/// Hands over each row. Returns what is doubtful about the file.
pub(crate) fn read(
    path: &Path,
    wanted: &Wanted,
    visit: Visit<'_>,
) -> Result<Vec<Problem>, Problem> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let (name, gzipped) = name.strip_suffix(".gz").map_or((&*name, false), |name| (name, true));
    let file = File::open(path).map_err(|error| unreadable(path, error))?;
    match name.rsplit('.').next().unwrap_or_default() {
        "csv" => delimited::read(path, text(file, gzipped), b',', wanted, visit),
        "tsv" | "tab" => delimited::read(path, text(file, gzipped), b'\t', wanted, visit),
        "json" | "jsonl" | "ndjson" => {
            json::read(path, text(file, gzipped), visit).map(|()| Vec::new())
        }
        "parquet" if !gzipped => columnar::read(path, file, visit).map(|()| Vec::new()),
        _ => Err(Problem::in_file(
            path,
            "a dataset's name ends in .csv, .tsv, .json or .jsonl, each perhaps with .gz, or in .parquet",
        )),
    }
}

/// UTF-8, or whatever a byte-order mark says.
fn text(file: File, gzipped: bool) -> impl Read {
    let bytes: Box<dyn Read> =
        if gzipped { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    Limited(text.take(MAX_TEXT_BYTES + 1))
}

struct Limited<R>(io::Take<R>);

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer)?;
        match self.0.limit() {
            0 => Err(io::Error::other(format!(
                "it is larger than the limit of {} GiB",
                MAX_TEXT_BYTES >> 30
            ))),
            _ => Ok(read),
        }
    }
}

fn unreadable(path: &Path, error: impl std::fmt::Display) -> Problem {
    Problem::in_file(path, format!("cannot be read: {error}"))
}

fn row_too_large() -> String {
    format!("this row is larger than the limit of {} MiB", MAX_ROW_BYTES >> 20)
}

const NOT_UTF8: &str = "this is not UTF-8; save the file as UTF-8";
