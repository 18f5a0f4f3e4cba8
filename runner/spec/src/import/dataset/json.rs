//! A JSON list of objects, an object that holds such a list, or objects one after another as in
//! JSON Lines.

use std::cell::Cell;
use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use serde::Deserializer as _;
use serde::de::{SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Deserializer, Map, Value};

use super::limits::{MAX_ROW_VALUES, too_many_values};
use super::{FENCE, MAX_ROW_BYTES, NOT_UTF8, Row, Visit, row_too_large, unreadable};
use crate::json_text::AsTyped;
use crate::problem::{Problem, nearest_hint};
use crate::template::Wanted;

/// For an object that may hold all the rows.
const MAX_HOLDER_VALUES: usize = 4 * MAX_ROW_VALUES;

/// How to find the rows in an object such as `{"examples": […]}`.
#[derive(Clone, Copy)]
pub(super) struct Wrapping<'a> {
    pub field: Option<&'a str>,
    pub wanted: &'a Wanted,
}

pub(super) fn read(
    path: &Path,
    text: impl Read,
    wrapping: Option<Wrapping<'_>>,
    visit: Visit<'_>,
) -> Result<(), Problem> {
    let mut text = BufReader::new(AsTyped::new(BufReader::new(text)));
    let opening = text.fill_buf().map_err(|error| unreadable(path, error))?;
    let is_list = opening.trim_ascii_start().starts_with(b"[");
    if is_list && wrapping.is_some_and(|wrapping| wrapping.field.is_some()) {
        return Err(Problem::in_file(path, "is a list, and so has no `field`"));
    }
    let place = Place { is_list, ..Place::default() };
    let mut parser = Deserializer::from_reader(Counting { text, place: &place });
    let wrapping = wrapping.filter(|_| !is_list);
    let mut rows = Rows { path, place: &place, wrapping, visit, refusal: None };
    let parsed = match is_list {
        true => parser.deserialize_seq(&mut rows).and_then(|()| parser.end()),
        false => parser.into_iter().try_for_each(|row: Result<Box<RawValue>, _>| rows.take(&row?)),
    };
    parsed.map_err(|error| {
        let line =
            if slip(&error, &place).is_some() { place.newlines.get() + 1 } else { place.line() };
        rows.refusal.unwrap_or_else(|| Problem::on_line(path, line, cause(&error, &place)))
    })
}

fn cause(error: &serde_json::Error, place: &Place) -> String {
    let message = error.to_string();
    match slip(error, place) {
        Some(slip) => slip.into(),
        None if error.is_io() => message,
        None if message.starts_with("invalid unicode") => NOT_UTF8.into(),
        None => format!("this row is not JSON: {message}"),
    }
}

/// A usual way in which JSON is mistyped, if the parser stopped at one.
fn slip(error: &serde_json::Error, place: &Place) -> Option<&'static str> {
    let message = error.to_string();
    if !error.is_syntax() || message.starts_with("invalid") || message.starts_with("control") {
        return None;
    }
    Some(match place.last_bytes.get() {
        [_, b'`'] => FENCE,
        [_, b'/' | b'#'] => "this is a comment, which JSON does not have; remove it",
        [b',', b']' | b'}'] => {
            "a trailing comma comes before this bracket, and JSON allows none; remove it"
        }
        [b'}', b','] if !place.is_list && message.starts_with("expected value") => {
            "a trailing comma follows this row; remove it, or put `[` and `]` around all the rows"
        }
        [_, b'\''] => "JSON takes double quotes, and this is a single one",
        [b':' | b',' | b'[', b'T' | b'F' | b'N'] => {
            "JSON spells them true, false and null, in lower case"
        }
        [_, 0xc2 | 0xe2 | 0xef] => {
            "this line has a no-break space, a curly quote or a byte-order mark outside a string; remove or retype it"
        }
        _ => return None,
    })
}

/// How far the parser has come. It reads a byte at a time, so this is exact.
#[derive(Default)]
struct Place {
    newlines: Cell<usize>,
    /// The line on which the current row began, and its bytes so far.
    row: Cell<Option<(usize, usize)>>,
    /// The last two that are not white space.
    last_bytes: Cell<[u8; 2]>,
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
        if !byte.is_ascii_whitespace() {
            self.last_bytes.set([self.last_bytes.get()[1], byte]);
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
    wrapping: Option<Wrapping<'a>>,
    visit: Visit<'v>,
    /// Why a well-formed row was not taken, which the parser's own error cannot carry.
    refusal: Option<Problem>,
}

impl Rows<'_, '_> {
    fn take<E: serde::de::Error>(&mut self, json: &RawValue) -> Result<(), E> {
        let line = self.place.line();
        self.place.row.set(None);
        self.hand_over(json.get(), line).map_err(|problem| {
            self.refusal = Some(problem);
            E::custom("refused")
        })
    }

    /// Hands over the row that begins on this line, or each row of the list that it wraps.
    fn hand_over(&mut self, json: &str, mut line: usize) -> Result<(), Problem> {
        let path = self.path;
        let at = |line: usize| move |cause: String| Problem::on_line(path, line, cause);
        let most = if self.wrapping.is_some() { MAX_HOLDER_VALUES } else { MAX_ROW_VALUES };
        if has_more_values(json, most) {
            return Err(at(line)(too_many_values(most)));
        }
        let values = columns(json).map_err(at(line))?;
        let field = self.wrapping.map(|wrapping| wrapping.field_of(&values)).transpose();
        let Some(field) = field.map_err(at(line))?.flatten() else {
            return match self.wrapping.and_then(|_| transposed(&values)) {
                Some(rows) => rows.into_iter().try_for_each(|row| (self.visit)(Row::at(line, row))),
                None => (self.visit)(Row::at(line, values)),
            };
        };
        let rows = serde_json::from_str::<HashMap<String, &RawValue>>(json)
            .and_then(|fields| serde_json::from_str::<Vec<&RawValue>>(fields[field].get()))
            .map_err(|_| at(line)(format!("`{field}` is not a list of rows")))?;
        let mut counted = 0;
        for row in rows {
            let start = row.get().as_ptr().addr() - json.as_ptr().addr();
            line += json[counted..start].matches('\n').count();
            counted = start;
            (self.visit)(Row::at(line, columns(row.get()).map_err(at(line))?))?;
        }
        Ok(())
    }
}

impl Wrapping<'_> {
    /// The field that is named, or else the list whose rows have more of the columns that the
    /// templates use than the object itself has.
    fn field_of(self, object: &Map<String, Value>) -> Result<Option<&String>, String> {
        if let Some(field) = self.field {
            let hint = || nearest_hint(field, object.keys().map(String::as_str));
            let found = object.keys().find(|key| *key == field);
            return found
                .map(Some)
                .ok_or_else(|| format!("there is no field `{field}`; {}", hint()));
        }
        let count = |row: &Map<String, Value>| {
            self.wanted.count_in(&row.keys().cloned().collect::<Vec<_>>())
        };
        let lists =
            object.iter().filter_map(|(key, list)| Some((count(list.get(0)?.as_object()?), key)));
        let mut better: Vec<_> = lists.filter(|(found, _)| *found > count(object)).collect();
        better.sort();
        match better[..] {
            [.., (fewer, one), (most, other)] if fewer == most => Err(format!(
                "both `{one}` and `{other}` are lists of rows; name a `field`, as in dataset: {{path: FILE, field: {one}}}"
            )),
            _ => Ok(better.pop().map(|(_, key)| key)),
        }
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

/// The rows of an object of columns, as pandas writes a table by default. `None` unless there are
/// several columns, and each is a list of the same length or a mapping with the same keys.
fn transposed(object: &Map<String, Value>) -> Option<Vec<Map<String, Value>>> {
    let first = object.values().next().filter(|_| object.len() > 1)?;
    let length = first.as_array().map(Vec::len).or(first.as_object().map(Map::len))?;
    let mut rows = vec![Map::new(); length];
    for (name, column) in object {
        let cells: Vec<&Value> = match (first, column) {
            (Value::Array(_), Value::Array(cells)) => cells.iter().collect(),
            (Value::Object(index), Value::Object(cells)) if index.keys().eq(cells.keys()) => {
                cells.values().collect()
            }
            _ => return None,
        };
        if cells.len() != length {
            return None;
        }
        for (row, cell) in rows.iter_mut().zip(cells) {
            row.insert(name.clone(), cell.clone());
        }
    }
    Some(rows)
}

fn columns(json: &str) -> Result<Map<String, Value>, String> {
    match serde_json::from_str(json) {
        Ok(Value::Object(values)) => Ok(values),
        Ok(_) => Err("a row is a JSON object of columns, and this is not one".into()),
        Err(error) => Err(format!("a row is a JSON object of columns: {error}")),
    }
}

/// Counts without parsing, since the values are what would take the memory. A list or an object
/// takes as much as several numbers, and counts too.
fn has_more_values(json: &str, most: usize) -> bool {
    let (mut in_string, mut is_escaped) = (false, false);
    let begins_value = |byte: &u8| {
        let is_bare = !in_string;
        in_string ^= *byte == b'"' && !is_escaped;
        is_escaped = !is_escaped && *byte == b'\\';
        is_bare && b",[{".contains(byte)
    };
    json.len() > most && json.bytes().filter(begins_value).nth(most).is_some()
}
