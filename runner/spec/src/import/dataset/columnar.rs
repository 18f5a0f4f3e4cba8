//! Parquet.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;
use serde_json::{Map, Value};

use super::limits::{MAX_ROW_BYTES, MAX_ROW_VALUES, row_too_large, too_many_values};
use super::table::check_names;
use super::{Row, Visit, guarded, pages, unreadable};
use crate::json_ext::plain;
use crate::problem::Problem;

/// One page may hold all of a column in a row group, and is decompressed whole.
const MAX_CHUNK_BYTES: i64 = 1 << 30;
/// Room for the headers and the lengths around a row's values.
const FRAMING_BYTES: i64 = 8 << 20;
/// A decimal's places are written out one at a time.
const MAX_DECIMAL_PLACES: i32 = 1000;

pub(super) fn read(path: &Path, file: File, visit: Visit<'_>) -> Result<(), Problem> {
    let reader = guarded(path, || SerializedFileReader::new(file))?;
    let schema = reader.metadata().file_metadata().schema_descr_ptr();
    let columns = schema.root_schema().get_fields();
    check_names(path, 1, &Vec::from_iter(columns.iter().map(|column| column.name().to_owned())))?;
    let mut leaves = schema.columns().iter();
    if let Some(leaf) = leaves.find(|leaf| leaf.converted_type() == ConvertedType::INTERVAL) {
        let name = leaf.path().string();
        return Err(unreadable(
            path,
            format!("the column `{name}` holds intervals; write it as text"),
        ));
    }
    check_sizes(path, reader.metadata())?;
    // Each batch is held whole, and a row may be large.
    let mut rows = guarded(path, || reader.get_row_iter(None))?.with_batch_size(16);
    let mut line = 0;
    for (index, group) in reader.metadata().row_groups().iter().enumerate() {
        guarded(path, || pages::check(&*reader.get_row_group(index)?))?;
        for _ in 0..group.num_rows() {
            line += 1;
            // The row reader panics on a column type that it does not know.
            let next = catch_unwind(AssertUnwindSafe(|| rows.next())).map_err(|_| {
                unreadable(path, "it is damaged, or a column has a type that is not supported")
            })?;
            let Some(row) = next else { break };
            let row = row.map_err(|error| Problem::on_line(path, line, error))?;
            let mut values = Map::new();
            for ((name, field), column) in row.get_column_iter().zip(columns) {
                // It also panics on a date that no calendar has, such as DuckDB's `infinity`.
                let value =
                    catch_unwind(AssertUnwindSafe(|| value(field, column))).map_err(|_| {
                        let cause =
                            format!("`{name}` has a value that is out of range; write it as text");
                        Problem::on_line(path, line, cause)
                    })?;
                values.insert(name.clone(), value);
            }
            visit(Row::at(line, values))?;
        }
    }
    Ok(())
}

/// Refuses, before anything is decompressed, a group of rows in which one must be past a limit, or
/// which would take too much memory to look into.
fn check_sizes(path: &Path, file: &ParquetMetaData) -> Result<(), Problem> {
    let mut line = 1_usize;
    for group in file.row_groups() {
        let (rows, refuse) =
            (group.num_rows().max(1), |cause| Err(Problem::on_line(path, line, cause)));
        if group.num_rows() < 0 {
            return Err(unreadable(path, "it is damaged"));
        }
        for column in group.columns() {
            let bytes = column.uncompressed_size();
            if bytes / rows > MAX_ROW_BYTES as i64 + FRAMING_BYTES {
                return refuse(row_too_large());
            } else if column.num_values() / rows > MAX_ROW_VALUES as i64 {
                return refuse(too_many_values(MAX_ROW_VALUES));
            } else if bytes > MAX_CHUNK_BYTES {
                let (name, limit) = (column.column_path().string(), MAX_CHUNK_BYTES >> 20);
                return refuse(format!(
                    "the column `{name}` has more than the limit of {limit} MiB in this row group; write smaller row groups"
                ));
            } else if column.column_descr().type_scale() > MAX_DECIMAL_PLACES {
                let name = column.column_path().string();
                return refuse(format!(
                    "the column `{name}` has more than the limit of {MAX_DECIMAL_PLACES} decimal places"
                ));
            }
        }
        line = line.saturating_add(group.num_rows() as usize);
    }
    Ok(())
}

/// `declared` is the field's type, or that of a list or a group of one that holds it.
fn value(field: &Field, declared: &Type) -> Value {
    let declared = unwrapped(declared);
    let part = |index: usize| match declared.is_group() {
        true => declared.get_fields().get(index).map_or(declared, |part| &**part),
        false => declared,
    };
    match (field, declared.get_basic_info().logical_type_ref()) {
        // The row reader takes these for plain numbers, and older pandas writes no other times.
        (Field::Long(nanos), Some(LogicalType::Timestamp(time)))
            if time.unit == TimeUnit::NANOS =>
        {
            Field::TimestampMicros(nanos.div_euclid(1000)).to_json_value()
        }
        (Field::Long(nanos), Some(LogicalType::Time(time))) if time.unit == TimeUnit::NANOS => {
            Field::TimeMicros(nanos.div_euclid(1000)).to_json_value()
        }
        (Field::Bytes(bytes), Some(LogicalType::Uuid)) => uuid(bytes.data()).into(),
        (Field::Bytes(bytes), _) if let Ok(text) = bytes.as_utf8() => text.into(),
        // Widened as it is, 1.1 would become 1.100000023841858.
        (Field::Float(narrow), _) => narrow.to_string().parse::<f64>().ok().into(),
        // One with no decimal places is shown as `12.`.
        (Field::Decimal(_), _) => field.to_string().trim_end_matches('.').into(),
        (Field::Group(fields), _) => {
            let own = |index| if fields.len() == 1 { declared } else { part(index) };
            let fields = fields.get_column_iter().enumerate();
            fields.map(|(index, (name, field))| (name.clone(), value(field, own(index)))).collect()
        }
        (Field::ListInternal(list), _) => {
            list.elements().iter().map(|element| value(element, declared)).collect()
        }
        (Field::MapInternal(map), _) => {
            let entries = map.entries().iter();
            entries
                .map(|(key, field)| (plain(&value(key, part(0))), value(field, part(1))))
                .collect()
        }
        (other, _) => other.to_json_value(),
    }
}

/// The type inside any groups of one field, which is how writers variously spell lists and maps.
fn unwrapped(mut declared: &Type) -> &Type {
    while declared.is_group()
        && let [only] = declared.get_fields()
    {
        declared = only;
    }
    declared
}

fn uuid(bytes: &[u8]) -> String {
    let pair = |(index, byte): (usize, &u8)| {
        format!("{}{byte:02x}", if [4, 6, 8, 10].contains(&index) { "-" } else { "" })
    };
    bytes.iter().enumerate().map(pair).collect()
}
