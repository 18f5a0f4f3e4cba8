//! Datasets: files of rows, each read once, one row at a time.
//!
//! What a case names is one or more [`parts`]. Each, with its options, is a [`Source`] of [`Row`]s.

mod columnar;
mod delimited;
mod folders;
mod json;
mod limits;
mod pages;
mod parts;
mod quoting;
mod spool;
mod table;
mod workbook;

use std::fs::File;
use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use limits::{MAX_ROW_BYTES, Meter, Metered, row_too_large};
pub(crate) use parts::{Part, parts};
use proofmark_evidence::Digest;
use serde_json::{Map, Value};
pub(crate) use spool::{Slot, Spool};
#[cfg(fuzzing)]
pub use workbook::fuzz_number;

use crate::file::case::DatasetFile;
use crate::file::document;
use crate::problem::Problem;
use crate::template::Wanted;

pub(crate) struct Row {
    /// Where it begins; in a Parquet file, its number; 0 where it is a file or a directory.
    pub line: usize,
    /// The name of the file or directory that it is.
    pub name: Option<String>,
    pub values: Map<String, Value>,
}

impl Row {
    fn at(line: usize, values: Map<String, Value>) -> Self {
        Self { line, name: None, values }
    }
}

type Visit<'a> = &'a mut dyn FnMut(Row) -> Result<(), Problem>;

/// One file or directory of rows, and how to read it.
pub(crate) struct Source<'a> {
    pub part: Part,
    pub options: &'a DatasetFile,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Delimited(u8),
    Json,
    JsonLines,
    Parquet,
    Workbook,
    Text,
    Folders,
}

impl Source<'_> {
    /// Hands over each row, and adds what it read to `files`. Returns what is doubtful about it.
    pub fn read(
        &self,
        wanted: &Wanted,
        files: &mut Vec<document::Source>,
        visit: Visit<'_>,
    ) -> Result<Vec<Problem>, Problem> {
        let (path, format) = (&*self.part.path, self.format()?);
        self.check_options(format)?;
        if format != Format::Folders {
            let (digest, _) = Digest::of_file(path).map_err(|error| unreadable(path, error))?;
            files.push((path.to_owned(), digest.to_string()));
        }
        let columns = self.options.columns.as_deref();
        let field = self.options.field.as_deref();
        let meter = Meter::default();
        let text = || self.text(path).map(|text| Metered(text, &meter));
        let visit: Visit<'_> = &mut |row| {
            let refusal = |cause: String| Problem::on_line(path, row.line, cause);
            let bytes = limits::weigh(&row.values).map_err(refusal)?;
            // A few bytes of these can stand for any amount of text.
            if matches!(format, Format::Parquet | Format::Workbook) {
                meter.add(bytes).map_err(|error| unreadable(path, error))?;
            }
            meter.note_row();
            visit(row)
        };
        match format {
            Format::Delimited(separator) => {
                return delimited::read(path, text()?, separator, columns, wanted, visit);
            }
            Format::Workbook => return workbook::read(path, self.options, wanted, visit),
            Format::Json => {
                json::read(path, text()?, Some(json::Wrapping { field, wanted }), visit)?
            }
            Format::JsonLines => json::read(path, text()?, None, visit)?,
            Format::Parquet => columnar::read(path, open(path)?, visit)?,
            Format::Text => folders::read_file(self, visit)?,
            Format::Folders => folders::read(self, wanted, files, visit)?,
        }
        Ok(Vec::new())
    }

    fn format(&self) -> Result<Format, Problem> {
        let path = &self.part.path;
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let (name, gzipped) = name.strip_suffix(".gz").map_or((&*name, false), |name| (name, true));
        Ok(match name.rsplit('.').next().unwrap_or_default() {
            _ if path.is_dir() => Format::Folders,
            "csv" => Format::Delimited(b','),
            "tsv" | "tab" => Format::Delimited(b'\t'),
            "json" => Format::Json,
            "jsonl" | "ndjson" => Format::JsonLines,
            "parquet" if !gzipped => Format::Parquet,
            "xlsx" | "xlsm" if !gzipped => Format::Workbook,
            "txt" | "md" if self.part.is_matched => Format::Text,
            _ => {
                return Err(Problem::in_file(
                    path,
                    "a dataset's name ends in .csv, .tsv, .json or .jsonl, each perhaps with .gz, or in .parquet or .xlsx",
                ));
            }
        })
    }

    /// An option that this format has no use for must not be dropped without a word.
    fn check_options(&self, format: Format) -> Result<(), Problem> {
        let DatasetFile { path: _, encoding, columns, field, sheet } = self.options;
        let is_table = matches!(format, Format::Delimited(_) | Format::Workbook);
        let options = [
            ("encoding", encoding.is_some(), !matches!(format, Format::Parquet | Format::Workbook)),
            ("columns", columns.is_some(), is_table),
            ("field", field.is_some(), format == Format::Json),
            ("sheet", sheet.is_some(), format == Format::Workbook),
        ];
        match options.into_iter().find(|(_, is_given, applies)| *is_given && !applies) {
            Some((key, ..)) => Err(Problem::in_file(
                &self.part.path,
                format!("`{key}` has no meaning for a dataset of this kind"),
            )),
            None => Ok(()),
        }
    }

    /// A file's text, in the encoding that a byte-order mark or the options name, or else in UTF-8.
    fn text(&self, path: &Path) -> Result<impl Read + use<>, Problem> {
        let encoding = self.options.encoding.as_deref().map(|label| {
            let spellings = [label.to_owned(), label.replace('_', "-"), label.replace(['-', '_'], "")];
            spellings.iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes())).ok_or_else(|| {
                Problem::in_file(path, format!("`{label}` is no encoding; name one such as windows-1252, shift_jis or utf-16le"))
            })
        });
        // The decoder would put U+FFFD for what is not UTF-8, where the readers name its line.
        let encoding = encoding.transpose()?.filter(|encoding| *encoding != encoding_rs::UTF_8);
        let bytes: Box<dyn Read> =
            match path.extension().is_some_and(|end| end.eq_ignore_ascii_case("gz")) {
                true => Box::new(MultiGzDecoder::new(open(path)?)),
                false => Box::new(open(path)?),
            };
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder
            .encoding(encoding)
            .bom_override(true)
            .utf8_passthru(encoding.is_none())
            .strip_bom(true);
        Ok(decoder.build(bytes))
    }
}

fn open(path: &Path) -> Result<File, Problem> {
    File::open(path).map_err(|error| unreadable(path, error))
}

fn unreadable(path: &Path, error: impl std::fmt::Display) -> Problem {
    Problem::in_file(path, format!("cannot be read: {error}"))
}

/// Calls a library's reader of a binary format, which may panic on a damaged file.
fn guarded<T, E: std::fmt::Display>(
    path: &Path,
    read: impl FnOnce() -> Result<T, E>,
) -> Result<T, Problem> {
    match catch_unwind(AssertUnwindSafe(read)) {
        Ok(result) => result.map_err(|error| unreadable(path, error)),
        Err(_) => Err(unreadable(path, "it is damaged")),
    }
}

const NOT_UTF8: &str = "this is not UTF-8; save the file as UTF-8, or name its `encoding`, as in dataset: {path: FILE, encoding: windows-1252}";
const FENCE: &str = "this is a Markdown code fence; remove it";
