//! A JSON list of objects, or objects one after another as in JSON Lines.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use serde::Deserializer as _;
use serde::de::{Error as _, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Deserializer, Map, Value};

use super::{MAX_ROW_BYTES, NOT_UTF8, Row, Visit, row_too_large, unreadable};
use crate::problem::Problem;

pub(super) fn read(path: &Path, text: impl Read, visit: Visit<'_>) -> Result<(), Problem> {
    let mut text = BufReader::new(text);
    let opening = text.fill_buf().map_err(|error| unreadable(path, error))?;
    let is_list = opening.trim_ascii_start().starts_with(b"[");
    let place = Place { newlines: Cell::new(0), row: Cell::new(None), is_list };
    let mut parser = Deserializer::from_reader(Counting { text, place: &place });
    let mut rows = Rows { path, place: &place, visit, refusal: None };
    let parsed = match is_list {
        true => parser.deserialize_seq(&mut rows).and_then(|()| parser.end()),
        false => parser.into_iter().try_for_each(|row: Result<Box<RawValue>, _>| rows.take(&row?)),
    };
    parsed.map_err(|error| {
        rows.refusal.unwrap_or_else(|| Problem::on_line(path, place.line(), cause(&error)))
    })
}

fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    match message {
        _ if error.is_io() => message,
        _ if message.starts_with("invalid unicode") => NOT_UTF8.into(),
        _ => format!("this row is not JSON: {message}"),
    }
}

/// How far the parser has come. It reads a byte at a time, so this is exact.
struct Place {
    newlines: Cell<usize>,
    /// The line on which the current row began, and its bytes so far.
    row: Cell<Option<(usize, usize)>>,
    is_list: bool,
}

impl Place {
    fn line(&self) -> usize {
        self.row.get().map_or(self.newlines.get() + 1, |(line, _)| line)
    }

    fn pass(&self, byte: u8) -> io::Result<()> {
        let is_between_rows =
            byte.is_ascii_whitespace() || (self.is_list && b"[,]".contains(&byte));
        match self.row.get() {
            Some((_, MAX_ROW_BYTES)) => return Err(io::Error::other(row_too_large())),
            Some((line, bytes)) => self.row.set(Some((line, bytes + 1))),
            None if is_between_rows => {}
            None => self.row.set(Some((self.line(), 1))),
        }
        self.newlines.set(self.newlines.get() + usize::from(byte == b'\n'));
        Ok(())
    }
}

struct Counting<'a, R> {
    text: BufReader<R>,
    place: &'a Place,
}

impl<R: Read> Read for Counting<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.text.read(buffer)?;
        buffer[..read].iter().try_for_each(|byte| self.place.pass(*byte)).map(|()| read)
    }
}

struct Rows<'a, 'v> {
    path: &'a Path,
    place: &'a Place,
    visit: Visit<'v>,
    /// Why a well-formed row was not taken, which the parser's own error cannot carry.
    refusal: Option<Problem>,
}

impl Rows<'_, '_> {
    fn take<E: serde::de::Error>(&mut self, json: &RawValue) -> Result<(), E> {
        let line = self.place.line();
        self.place.row.set(None);
        let values = columns(json.get()).map_err(|error| {
            Problem::on_line(self.path, line, format!("a row is a JSON object of columns: {error}"))
        });
        values.and_then(|values| (self.visit)(Row { line, values })).map_err(|problem| {
            self.refusal = Some(problem);
            E::custom("refused")
        })
    }
}

impl<'de> Visitor<'de> for &mut Rows<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a list of rows")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while let Some(row) = list.next_element::<Box<RawValue>>()? {
            self.take::<A::Error>(&row)?;
        }
        Ok(())
    }
}

/// A number that would be written back differently, as `1.10` would, is kept as its text.
fn columns(json: &str) -> serde_json::Result<Map<String, Value>> {
    let Value::Object(mut values) = serde_json::from_str(json)? else {
        return Err(serde_json::Error::custom("this is not one"));
    };
    if values.values().any(Value::is_f64) {
        let written: std::collections::HashMap<String, &RawValue> = serde_json::from_str(json)?;
        for (name, value) in values.iter_mut().filter(|(_, value)| value.is_f64()) {
            let (as_typed, as_read) = (written[name].get(), value.to_string());
            if as_typed != as_read {
                *value = as_typed.into();
            }
        }
    }
    Ok(values)
}
