//! Rows kept in a nameless file, so that a large dataset takes little memory, and a trial gets
//! the row that was validated whatever becomes of the dataset meanwhile.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use parking_lot::Mutex;
use serde_json::{Map, Value};

const BLOCK_BYTES: usize = 256 << 10;

#[derive(Debug, Default)]
pub(crate) struct Spool(Mutex<Rows>);

/// The last rows stay in memory, so a small dataset needs no file.
#[derive(Debug, Default)]
struct Rows {
    file: Option<File>,
    in_file: u64,
    last: Vec<u8>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Slot {
    offset: u64,
    bytes: u32,
}

impl Spool {
    pub fn put(&self, row: &Map<String, Value>) -> io::Result<Slot> {
        let Rows { file, in_file, last } = &mut *self.0.lock();
        let start = last.len();
        serde_json::to_writer(&mut *last, row)?;
        let bytes = (last.len() - start).try_into().map_err(io::Error::other)?;
        let slot = Slot { offset: *in_file + start as u64, bytes };
        if last.len() >= BLOCK_BYTES {
            let opened = file.take().map_or_else(tempfile::tempfile, Ok)?;
            file.insert(opened).write_all(last)?;
            *in_file += std::mem::take(last).len() as u64;
        }
        Ok(slot)
    }

    pub fn get(&self, Slot { offset, bytes }: Slot) -> io::Result<Map<String, Value>> {
        let mut json = vec![0; bytes as usize];
        match &*self.0.lock() {
            Rows { file: Some(file), in_file, .. } if offset < *in_file => {
                file.read_exact_at(&mut json, offset)?
            }
            Rows { in_file, last, .. } => {
                json.copy_from_slice(&last[(offset - in_file) as usize..][..bytes as usize])
            }
        }
        Ok(serde_json::from_slice(&json)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_come_back_from_the_file_and_from_memory() {
        let row = |n: usize| Map::from_iter([("text".to_owned(), n.to_string().repeat(n).into())]);
        let spool = Spool::default();
        let slots: Vec<Slot> = (0..1000).map(|n| spool.put(&row(n)).unwrap()).collect();
        assert!(matches!(&*spool.0.lock(), Rows { in_file: 1.., last, .. } if !last.is_empty()));
        for (n, slot) in slots.into_iter().enumerate() {
            assert_eq!(spool.get(slot).unwrap(), row(n));
        }
    }
}
