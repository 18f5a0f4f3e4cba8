//! Parquet.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use parquet::file::reader::SerializedFileReader;
use parquet::record::Field;
use serde_json::Value;

use super::{Row, Visit, unreadable};
use crate::problem::Problem;

pub(super) fn read(path: &Path, file: File, visit: Visit<'_>) -> Result<(), Problem> {
    let mut rows =
        SerializedFileReader::new(file).map_err(|error| unreadable(path, error))?.into_iter();
    for line in 1.. {
        // The row reader panics on a column type that it does not know.
        let next = catch_unwind(AssertUnwindSafe(|| rows.next()))
            .map_err(|_| unreadable(path, "a column has a type that is not supported"))?;
        let Some(row) = next else { break };
        let row = row.map_err(|error| Problem::on_line(path, line, error))?;
        let values = row.get_column_iter().map(|(name, field)| (name.clone(), value(field)));
        visit(Row { line, values: values.collect() })?;
    }
    Ok(())
}

fn value(field: &Field) -> Value {
    match field {
        // Widened as it is, 1.1 would become 1.100000023841858.
        Field::Float(narrow) => narrow.to_string().parse::<f64>().ok().into(),
        Field::Bytes(bytes) if let Ok(text) = bytes.as_utf8() => text.into(),
        other => other.to_json_value(),
    }
}
