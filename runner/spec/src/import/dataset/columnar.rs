//! Parquet.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use parquet::basic::{LogicalType, TimeUnit};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use serde_json::Value;

use super::{Row, Visit, unreadable};
use crate::json_ext::plain;
use crate::problem::Problem;

pub(super) fn read(path: &Path, file: File, visit: Visit<'_>) -> Result<(), Problem> {
    let reader = SerializedFileReader::new(file).map_err(|error| unreadable(path, error))?;
    // The row reader takes such a time for a plain number, and older pandas writes no other.
    let columns = reader.metadata().file_metadata().schema().get_fields().iter();
    let in_nanoseconds: Vec<bool> = columns
        .map(|column| {
            matches!(column.get_basic_info().logical_type_ref(), Some(LogicalType::Timestamp(time)) if time.unit == TimeUnit::NANOS)
        })
        .collect();
    let mut rows = reader.into_iter();
    for line in 1.. {
        // The row reader panics on a column type that it does not know.
        let next = catch_unwind(AssertUnwindSafe(|| rows.next()))
            .map_err(|_| unreadable(path, "a column has a type that is not supported"))?;
        let Some(row) = next else { break };
        let row = row.map_err(|error| Problem::on_line(path, line, error))?;
        let values =
            row.get_column_iter().zip(&in_nanoseconds).map(
                |((name, field), is_time)| match field {
                    Field::Long(time) if *is_time => {
                        (name.clone(), value(&Field::TimestampMicros(time.div_euclid(1000))))
                    }
                    _ => (name.clone(), value(field)),
                },
            );
        visit(Row::at(line, values.collect()))?;
    }
    Ok(())
}

fn value(field: &Field) -> Value {
    match field {
        // Widened as it is, 1.1 would become 1.100000023841858.
        Field::Float(narrow) => narrow.to_string().parse::<f64>().ok().into(),
        Field::Bytes(bytes) if let Ok(text) = bytes.as_utf8() => text.into(),
        Field::Group(fields) => {
            fields.get_column_iter().map(|(name, field)| (name.clone(), value(field))).collect()
        }
        Field::ListInternal(list) => list.elements().iter().map(value).collect(),
        Field::MapInternal(map) => {
            map.entries().iter().map(|(key, field)| (plain(&value(key)), value(field))).collect()
        }
        other => other.to_json_value(),
    }
}
