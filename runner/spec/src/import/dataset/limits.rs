//! How much a dataset and one of its rows may hold.

use std::cell::Cell;
use std::io::{self, Read};

use serde_json::{Map, Value};

pub(super) const MAX_ROW_BYTES: usize = 32 << 20;
/// A value takes up to forty times more memory than text.
pub(super) const MAX_ROW_VALUES: usize = 1_000_000;
const MAX_TEXT_BYTES: u64 = 4 << 30;
/// Room for the largest row, after as much again of blank ones.
const MAX_BYTES_TO_NEXT_ROW: u64 = 2 * MAX_ROW_BYTES as u64;

/// How much of one file's text has been read.
#[derive(Default)]
pub(super) struct Meter {
    total: Cell<u64>,
    since_row: Cell<u64>,
}

/// Text that fails once its [`Meter`] passes a limit.
pub(super) struct Metered<'a, R>(pub R, pub &'a Meter);

impl Meter {
    pub fn note_row(&self) {
        self.since_row.set(0);
    }

    pub fn add(&self, bytes: usize) -> io::Result<()> {
        [&self.total, &self.since_row].iter().for_each(|sum| sum.set(sum.get() + bytes as u64));
        let cause = if self.total.get() > MAX_TEXT_BYTES {
            format!("it is larger than the limit of {} GiB", MAX_TEXT_BYTES >> 30)
        } else if self.since_row.get() > MAX_BYTES_TO_NEXT_ROW {
            format!("it has no row within the limit of {} MiB", MAX_BYTES_TO_NEXT_ROW >> 20)
        } else {
            return Ok(());
        };
        Err(io::Error::other(cause))
    }
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer)?;
        self.1.add(read).map(|()| read)
    }
}

pub(super) fn row_too_large() -> String {
    format!("this row is larger than the limit of {} MiB", MAX_ROW_BYTES >> 20)
}

pub(super) fn too_many_values(limit: usize) -> String {
    format!("this row has more than the limit of {limit} values")
}

/// Refuses a row that is past a limit. Returns the bytes of its texts.
pub(super) fn weigh(row: &Map<String, Value>) -> Result<usize, String> {
    let (mut bytes, mut values, mut waiting) = (0, 0, Vec::from_iter(row.values()));
    while let Some(value) = waiting.pop() {
        values += 1;
        match value {
            Value::Array(items) => waiting.extend(items),
            Value::Object(fields) => waiting.extend(fields.values()),
            leaf => bytes += leaf.as_str().map_or(0, str::len),
        }
    }
    if values > MAX_ROW_VALUES {
        Err(too_many_values(MAX_ROW_VALUES))
    } else if bytes > MAX_ROW_BYTES {
        Err(row_too_large())
    } else {
        Ok(bytes)
    }
}
