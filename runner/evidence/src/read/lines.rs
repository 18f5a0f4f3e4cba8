//! Reads a log in blocks. Lines are parsed and hashed on every core, and handed over in order.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::mpsc::sync_channel;

use super::skim;
use crate::error::Error;
use crate::format::blob::{BlobRef, Digest};
use crate::format::event::Event;

/// The writer sends large fields to blobs, so no line of ours comes near this.
const MAX_LINE_BYTES: usize = 16 << 20;
const BLOCK_BYTES: usize = 2 << 20;
const PART_BYTES: usize = 128 << 10;

pub(crate) struct Line<'a> {
    pub event: Event<'a>,
    pub digest: Digest,
    pub blobs: Vec<BlobRef>,
}

/// A line, or what is wrong with it.
pub(crate) type Parsed<'a> = Result<Line<'a>, String>;

/// Reads until the file ends and `wait_for_more` says no. Returns the length of a torn tail.
pub(crate) fn read<E: From<Error>>(
    path: &Path,
    mut visit: impl FnMut(&Parsed<'_>) -> Result<(), E>,
    mut wait_for_more: impl FnMut() -> bool,
) -> Result<u64, E> {
    let (file, mut block) = (File::open(path).map_err(Error::io(path))?, Vec::new());
    loop {
        block.reserve(BLOCK_BYTES.min(file.metadata().map_or(0, |file| file.len() as usize)));
        let read =
            (&file).take(BLOCK_BYTES as u64).read_to_end(&mut block).map_err(Error::io(path))?;
        let whole = memchr::memrchr(b'\n', &block).map_or(0, |last| last + 1);
        visit_block(&block[..whole], &mut visit)?;
        block.drain(..whole);
        if block.len() >= MAX_LINE_BYTES {
            visit(&Err("the line is longer than any event".into()))?;
        }
        if read == 0 && !wait_for_more() {
            return Ok(block.len() as u64);
        }
    }
}

fn visit_block<E>(
    mut block: &[u8],
    visit: &mut impl FnMut(&Parsed<'_>) -> Result<(), E>,
) -> Result<(), E> {
    if block.len() <= PART_BYTES {
        return parse(block).iter().try_for_each(visit);
    }
    rayon::in_place_scope_fifo(|scope| {
        let mut parts = Vec::new();
        while !block.is_empty() {
            let least = PART_BYTES.min(block.len()) - 1;
            let end =
                least + memchr::memchr(b'\n', &block[least..]).expect("a block ends a line") + 1;
            let (part, (sender, parsed)) =
                (block.split_off(..end).expect("it is in range"), sync_channel(1));
            scope.spawn_fifo(move |_| drop(sender.send(parse(part))));
            parts.push(parsed);
        }
        parts.into_iter().try_for_each(|parsed| {
            parsed.recv().unwrap_or_default().iter().try_for_each(&mut *visit)
        })
    })
}

fn parse(part: &[u8]) -> Vec<Parsed<'_>> {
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
