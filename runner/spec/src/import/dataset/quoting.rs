//! Refuses the quoting that the csv crate would read without a word, and wrongly: it drops the
//! quotes of `"a" b`, and takes every row after an unclosed quote for one value.

use std::collections::VecDeque;
use std::fmt;
use std::io::{self, Read};

use super::{MAX_ROW_BYTES, row_too_large};

#[derive(Debug)]
pub(super) struct Breach {
    pub line: usize,
    cause: String,
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Breach {}

#[derive(Clone, Copy, PartialEq)]
enum At {
    RowStart,
    FieldStart,
    Plain,
    Quoted,
    AfterQuote,
}

/// Passes text through, and notes the line on which each row begins.
pub(super) struct Strict<R> {
    text: R,
    separator: u8,
    /// The spaces after a separator are no part of the value.
    is_spaced: bool,
    at: At,
    previous: u8,
    line: usize,
    row_line: usize,
    row_bytes: usize,
    unread_row_lines: VecDeque<usize>,
}

impl<R> Strict<R> {
    pub fn new(text: R, separator: u8, is_spaced: bool, line: usize) -> Self {
        let unread_row_lines = VecDeque::new();
        Self {
            text,
            separator,
            is_spaced,
            at: At::RowStart,
            previous: 0,
            line,
            row_line: line,
            row_bytes: 0,
            unread_row_lines,
        }
    }

    pub fn next_row_line(&mut self) -> usize {
        self.unread_row_lines.pop_front().unwrap_or(self.line)
    }

    fn breach(&self, cause: impl Into<String>) -> io::Error {
        io::Error::other(Breach { line: self.row_line, cause: cause.into() })
    }

    fn pass(&mut self, byte: u8) -> io::Result<()> {
        let ends_row = b"\r\n".contains(&byte);
        if self.at == At::RowStart && !ends_row {
            (self.row_line, self.row_bytes) = (self.line, 0);
            self.unread_row_lines.push_back(self.line);
        }
        self.at = match (self.at, byte) {
            (At::Quoted, b'"') => At::AfterQuote,
            (At::Quoted, _) | (At::RowStart | At::FieldStart | At::AfterQuote, b'"') => At::Quoted,
            _ if ends_row => At::RowStart,
            _ if byte == self.separator => At::FieldStart,
            (At::AfterQuote, _) => {
                return Err(self.breach("text follows a closing quote; quote the whole value, and double each quote inside it"));
            }
            _ => At::Plain,
        };
        self.line += usize::from(ends_line(self.previous, byte));
        self.previous = byte;
        self.row_bytes += usize::from(self.at != At::RowStart);
        if self.row_bytes > MAX_ROW_BYTES { Err(self.breach(row_too_large())) } else { Ok(()) }
    }
}

impl<R: Read> Read for Strict<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = self.text.read(buffer)?;
            if read == 0 && self.at == At::Quoted {
                return Err(self.breach("a quote in this row is never closed"));
            }
            let mut kept = 0;
            for index in 0..read {
                let byte = buffer[index];
                if !(self.is_spaced && self.at == At::FieldStart && byte == b' ') {
                    self.pass(byte)?;
                    buffer[kept] = byte;
                    kept += 1;
                }
            }
            if kept > 0 || read == 0 {
                return Ok(kept);
            }
        }
    }
}

fn ends_line(previous: u8, byte: u8) -> bool {
    byte == b'\r' || (byte == b'\n' && previous != b'\r')
}

pub(super) fn line_ends(text: &[u8]) -> usize {
    let previous = [0].iter().chain(text);
    previous.zip(text).filter(|(previous, byte)| ends_line(**previous, **byte)).count()
}
