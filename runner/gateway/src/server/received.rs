//! The bytes of a response, of which only the start waits in memory.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;

/// Few replies are longer, and a provider may send sixty times as much before it is stopped.
const IN_MEMORY_BYTES: usize = 1 << 20;

/// A body so far. Where no temporary file can be written, all of it is held in memory.
#[derive(Default)]
pub(super) struct Received {
    head: Vec<u8>,
    /// What follows the head, and the length of that.
    middle: Option<(File, u64)>,
    tail: Vec<u8>,
    is_stuck: bool,
}

impl Received {
    pub fn add(&mut self, bytes: &[u8]) {
        if self.head.len() < IN_MEMORY_BYTES {
            return self.head.extend_from_slice(bytes);
        }
        self.tail.extend_from_slice(bytes);
        if self.tail.len() >= IN_MEMORY_BYTES && !self.is_stuck {
            self.is_stuck = self.move_tail().is_err();
        }
    }

    /// About its first mebibyte.
    pub fn head(&self) -> &[u8] {
        &self.head
    }

    pub fn whole(self) -> std::io::Result<Vec<u8>> {
        let mut body = self.head;
        if let Some((file, length)) = self.middle {
            let start = body.len();
            body.reserve_exact(length as usize + self.tail.len());
            body.resize(start + length as usize, 0);
            file.read_exact_at(&mut body[start..], 0)?;
        }
        body.extend(self.tail);
        Ok(body)
    }

    fn move_tail(&mut self) -> std::io::Result<()> {
        let (file, length) = match &mut self.middle {
            Some(middle) => middle,
            none => none.insert((tempfile::tempfile()?, 0)),
        };
        file.write_all(&self.tail)?;
        *length += self.tail.len() as u64;
        self.tail.clear();
        Ok(())
    }
}
