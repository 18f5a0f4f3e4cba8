//! A workbook or a Parquet file is refused with its name, or else each of its cases can be made. A
//! Parquet file that is whole loses no row.
//!
//! Few random bytes are such a file, so one is made from the input's parts, which NULs separate.

#![no_main]

mod hook;

use std::io::{Cursor, Write};
use std::panic::catch_unwind;

use parquet::basic::Compression;
use parquet::column::writer::ColumnWriter;
use parquet::data_type::{ByteArray, Int96};
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use proofmark_spec::{HostEnv, Loader};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

const PARQUET_ROWS: usize = 2;
const FROM_INPUT: [&str; 3] = ["xl/sheet.xml", "xl/sharedStrings.xml", "xl/styles.xml"];
const FIXED: [(&str, &str); 3] = [
    (
        "_rels/.rels",
        r#"<Relationships><Relationship Id="a" Target="xl/workbook.xml" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/officeDocument"/></Relationships>"#,
    ),
    (
        "xl/_rels/workbook.xml.rels",
        r#"<Relationships><Relationship Id="a" Target="sheet.xml" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/worksheet"/></Relationships>"#,
    ),
    ("xl/workbook.xml", r#"<workbook><sheets><sheet name="a" r:id="a"/></sheets></workbook>"#),
];

/// How many cases the file gives, unless it is refused.
fn cases_in(name: &str, content: &[u8], prompt: &str) -> Option<usize> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("suite.yaml");
    std::fs::write(folder.path().join(name), content).unwrap();
    std::fs::write(&path, format!("cases: [{{dataset: {name}, prompt: '{prompt}'}}]")).unwrap();
    match Loader::new(Default::default(), HostEnv::capture()).suite(&path) {
        Ok(suite) => {
            assert!((0..suite.cases.len()).all(|case| suite.cases.get(case).is_ok()));
            Some(suite.cases.len())
        }
        Err(problem) => {
            assert!(problem.to_string().contains(name), "{problem}");
            None
        }
    }
}

fn workbook(input: &[u8]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    let own = FROM_INPUT.into_iter().zip(input.split(|byte| *byte == 0));
    for (name, content) in own.chain(FIXED.map(|(name, text)| (name, text.as_bytes()))) {
        zip.start_file(name, options).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// In the first row each list has two items, and in the second all that can be is null.
fn parquet(options: u8, schema: &[u8], values: &[u8]) -> Option<Vec<u8>> {
    let schema = parse_message_type(str::from_utf8(schema).ok()?).ok()?;
    let is_set = |bit: u8| options & bit != 0;
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(!is_set(1))
        .set_compression(if is_set(2) { Compression::SNAPPY } else { Compression::UNCOMPRESSED })
        .set_writer_version(match is_set(4) {
            true => WriterVersion::PARQUET_2_0,
            false => WriterVersion::PARQUET_1_0,
        });
    let mut file =
        SerializedFileWriter::new(Vec::new(), schema.into(), properties.build().into()).ok()?;
    let columns = file.schema_descr().columns().to_vec();
    let mut group = file.next_row_group().ok()?;
    for column in &columns {
        let (defined, repeated) = (column.max_def_level(), column.max_rep_level());
        let (definitions, repetitions) = match repeated {
            0 => (vec![defined, 0], vec![0, 0]),
            _ => (vec![defined, defined, 0], vec![0, repeated, 0]),
        };
        let count = definitions.iter().filter(|level| **level == defined).count();
        let number = values.iter().fold(0, |sum, byte| sum << 8 | i64::from(*byte));
        let fixed = values.iter().cycle().take(column.type_length().clamp(0, 64) as usize);
        let fixed = ByteArray::from(Vec::from_iter(fixed.copied()));
        let mut writer = group.next_column().ok()??;
        macro_rules! write {
            ($to:ident, $value:expr) => {
                $to.write_batch(&vec![$value; count], Some(&definitions), Some(&repetitions))
            };
        }
        let written = match writer.untyped() {
            ColumnWriter::BoolColumnWriter(to) => write!(to, number % 2 == 0),
            ColumnWriter::Int32ColumnWriter(to) => write!(to, number as i32),
            ColumnWriter::Int64ColumnWriter(to) => write!(to, number),
            ColumnWriter::Int96ColumnWriter(to) => write!(to, Int96::from(vec![number as u32; 3])),
            ColumnWriter::FloatColumnWriter(to) => write!(to, f32::from_bits(number as u32)),
            ColumnWriter::DoubleColumnWriter(to) => write!(to, f64::from_bits(number as u64)),
            ColumnWriter::ByteArrayColumnWriter(to) => write!(to, values.to_vec().into()),
            ColumnWriter::FixedLenByteArrayColumnWriter(to) => write!(to, fixed.into()),
        };
        written.and_then(|_| writer.close()).ok()?;
    }
    group.close().ok()?;
    file.into_inner().ok().filter(|_| !columns.is_empty())
}

fn check_parquet(options: u8, input: &[u8]) {
    let mut parts = input.splitn(3, |byte| *byte == 0);
    let [schema, values, damage] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let Ok(Some(mut file)) = catch_unwind(|| parquet(options, schema, values)) else { return };
    // Each piece is a place, and the bytes to write there.
    for piece in damage.split(|byte| *byte == b'\n') {
        let Some((place, bytes)) = piece.split_first_chunk() else { continue };
        let place = usize::from(u16::from_le_bytes(*place)) % file.len();
        file[place..].iter_mut().zip(bytes).for_each(|(old, new)| *old = *new);
    }
    let cases = cases_in("rows.parquet", &file, "a {{ row | tojson }}");
    assert!(!damage.is_empty() || cases.is_none_or(|cases| cases == PARQUET_ROWS));
}

libfuzzer_sys::fuzz_target!(init: hook::let_panics_unwind(), |input: &[u8]| {
    match input {
        [b'<', ..] => _ = cases_in("rows.xlsx", &workbook(input), "a {{ text }}"),
        [b'P', b'K', ..] => _ = cases_in("rows.xlsx", input, "a {{ code }}"),
        [options, rest @ ..] => check_parquet(*options, rest),
        [] => {}
    }
    if let Some((number, format)) = input.split_first_chunk() {
        proofmark_spec::fuzz_number(f64::from_le_bytes(*number), &String::from_utf8_lossy(format));
    }
});
