//! Rows kept in a nameless file, so that a large dataset takes little memory, and a trial gets
//! the row that was validated whatever becomes of the dataset meanwhile.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

const BLOCK_BYTES: usize = 256 << 10;

/// A dataset's rows. The last ones stay in memory, so a small dataset needs no file.
#[derive(Debug)]
pub(crate) struct Spool {
    /// Where the file is made.
    directory: PathBuf,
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
    pub fn new(directory: &Path) -> Self {
        Self { directory: directory.to_owned(), file: None, in_file: 0, last: Vec::new() }
    }

    pub fn put(&mut self, row: &Map<String, Value>) -> io::Result<Slot> {
        let Self { directory, file, in_file, last } = self;
        let start = last.len();
        serde_json::to_writer(&mut *last, row)?;
        let bytes = (last.len() - start).try_into().map_err(io::Error::other)?;
        let slot = Slot { offset: *in_file + start as u64, bytes };
        if last.len() >= BLOCK_BYTES {
            let opened = file.take().map_or_else(|| tempfile::tempfile_in(directory), Ok)?;
            file.insert(opened).write_all(last)?;
            *in_file += std::mem::take(last).len() as u64;
        }
        Ok(slot)
    }

    pub fn get(&self, Slot { offset, bytes }: Slot) -> io::Result<Map<String, Value>> {
        let mut json = vec![0; bytes as usize];
        match self {
            Self { file: Some(file), in_file, .. } if offset < *in_file => {
                file.read_exact_at(&mut json, offset)?
            }
            Self { in_file, last, .. } => {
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
        let directory = tempfile::tempdir().unwrap();
        let mut spool = Spool::new(directory.path());
        let slots: Vec<Slot> = (0..1000).map(|n| spool.put(&row(n)).unwrap()).collect();
        assert!(matches!(&spool, Spool { in_file: 1.., last, .. } if !last.is_empty()));
        for (n, slot) in slots.into_iter().enumerate() {
            assert_eq!(spool.get(slot).unwrap(), row(n));
        }
    }
}
