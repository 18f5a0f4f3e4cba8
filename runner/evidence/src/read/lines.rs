//! Reads a log in parts. Lines are parsed and hashed on every core, and handed over in order.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::mpsc::{Receiver, sync_channel};

use super::skim;
use crate::error::Error;
use crate::format::blob::{BlobRef, Digest};
use crate::format::event::Event;

/// The writer sends large fields to blobs, so no line of ours comes near this.
const MAX_LINE_BYTES: usize = 16 << 20;
const PART_BYTES: usize = 128 << 10;
/// How far the parsing runs ahead of the reader, so that neither waits for the other.
const AHEAD_BYTES: usize = 1 << 20;

pub(crate) struct Line<'a> {
    pub event: Event<'a>,
    pub digest: Digest,
    pub blobs: Vec<BlobRef>,
}

/// A line, or what is wrong with it.
pub(crate) type Parsed<'a> = Result<Line<'a>, String>;

type Lines<'a> = Vec<Parsed<'a>>;

self_cell::self_cell!(
    /// Whole lines, and what they say.
    struct Part {
        owner: Vec<u8>,
        #[covariant]
        dependent: Lines,
    }
);

/// The parts that have been read and not yet handed over.
#[derive(Default)]
struct Ahead {
    parts: VecDeque<Receiver<Part>>,
    bytes: usize,
}

/// Reads until the file ends and `wait_for_more` says no. Returns the length of a torn tail.
pub(crate) fn read<E: From<Error>>(
    path: &Path,
    mut visit: impl FnMut(&Parsed<'_>) -> Result<(), E>,
    mut wait_for_more: impl FnMut() -> bool,
) -> Result<u64, E> {
    let file = File::open(path).map_err(Error::io(path))?;
    let (mut ahead, mut rest) = (Ahead::default(), Vec::new());
    loop {
        rest.reserve(PART_BYTES);
        let read =
            (&file).take(PART_BYTES as u64).read_to_end(&mut rest).map_err(Error::io(path))?;
        let (start, is_end) = (rest.len() - read, read < PART_BYTES);
        if let Some(last) = memchr::memrchr(b'\n', &rest[start..]) {
            let tail = rest.split_off(start + last + 1);
            ahead.push(std::mem::replace(&mut rest, tail), is_end);
        }
        let is_too_long = rest.len() >= MAX_LINE_BYTES;
        while let Some(part) = ahead.pop_past(if is_end || is_too_long { 0 } else { AHEAD_BYTES }) {
            part.borrow_dependent().iter().try_for_each(&mut visit)?;
        }
        if is_too_long {
            visit(&Err("the line is longer than any event".into()))?;
        }
        if read == 0 && !wait_for_more() {
            return Ok(rest.len() as u64);
        }
    }
}

impl Ahead {
    /// The last part is parsed on this thread, so a small log starts no other.
    fn push(&mut self, text: Vec<u8>, is_last: bool) {
        let (sender, part) = sync_channel(1);
        self.bytes += text.len();
        self.parts.push_back(part);
        let work = move || drop(sender.send(Part::new(text, |text| parse(text))));
        if is_last { work() } else { rayon::spawn_fifo(work) }
    }

    /// The first part, if more than this many bytes are waiting.
    fn pop_past(&mut self, bytes: usize) -> Option<Part> {
        let first = self.parts.pop_front_if(|_| self.bytes > bytes)?;
        let part = first.recv().expect("a part that is begun is sent");
        self.bytes -= part.borrow_owner().len();
        Some(part)
    }
}

fn parse(part: &[u8]) -> Lines<'_> {
    let (names_blobs, mut start) = (BlobRef::find_all(part).next().is_some(), 0);
    let parse_line = |end: usize| {
        let line = &part[std::mem::replace(&mut start, end + 1)..end];
        let text = str::from_utf8(line).map_err(|error| error.to_string())?;
        let event = skim::parse(text).map_err(|error| format!("not an event: {error}"))?;
        let blobs = if names_blobs {
            BlobRef::find_all(line).collect::<Result<_, _>>()?
        } else {
            Vec::new()
        };
        Ok(Line { event, digest: Digest::of(line), blobs })
    };
    let mut parsed = Vec::with_capacity(part.len() / 256);
    parsed.extend(memchr::memchr_iter(b'\n', part).map(parse_line));
    parsed
}
