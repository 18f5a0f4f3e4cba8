//! Rows kept in a nameless file, so that a large dataset takes little memory, and a trial gets
//! the row that was validated whatever becomes of the dataset meanwhile.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use serde_json::{Map, Value};

#[derive(Debug)]
pub(crate) struct Spool(File);

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Slot {
    offset: u64,
    bytes: u32,
}

impl Spool {
    pub fn new() -> io::Result<Self> {
        tempfile::tempfile().map(Self)
    }

    pub fn put_after(&self, previous: Slot, row: &Map<String, Value>) -> io::Result<Slot> {
        let json = serde_json::to_vec(row)?;
        let offset = previous.offset + u64::from(previous.bytes);
        self.0.write_all_at(&json, offset)?;
        Ok(Slot { offset, bytes: json.len().try_into().map_err(io::Error::other)? })
    }

    pub fn get(&self, slot: Slot) -> io::Result<Map<String, Value>> {
        let mut json = vec![0; slot.bytes as usize];
        self.0.read_exact_at(&mut json, slot.offset)?;
        Ok(serde_json::from_slice(&json)?)
    }
}
