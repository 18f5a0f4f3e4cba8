//! Reads and copies the files of a tree, without going through their holes.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use proofmark_evidence::Digest;
use rayon::prelude::*;
use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;
use sha2::{Digest as _, Sha256};

use super::tree::{Entry, MAX_KEPT_FILE_BYTES, Tree, at, set_modified};

const BLOCK_BYTES: u64 = 64 << 10;

/// A digest by which two files of this length can be compared. For a file that the evidence could
/// keep, it is the SHA-256.
pub(super) fn digest(path: &Path, bytes: u64) -> io::Result<Digest> {
    if bytes <= MAX_KEPT_FILE_BYTES {
        return Ok(Digest::of_file(path).map_err(at(path))?.0);
    }
    let mut hasher = Sha256::new();
    let add = |offset: u64, block: &[u8]| {
        hasher.update(offset.to_le_bytes());
        hasher.update(block);
        Ok(())
    };
    File::open(path).and_then(|file| each_block(&file, add)).map_err(at(path))?;
    Ok(Digest::of(&hasher.finalize()))
}

/// Copies what a tree lists into an empty directory, with the times and modes that it states.
pub(super) fn copy(tree: &Tree, from: &Path, to: &Path) -> io::Result<()> {
    let mut directories = tree.iter().filter(|(_, entry)| entry.is_directory());
    directories.try_for_each(|(path, _)| fs_err::create_dir(to.join(path)))?;
    tree.par_iter().try_for_each(|(path, entry)| {
        let (from, to) = (from.join(path), to.join(path));
        match entry {
            Entry::File { mode, modified, .. } => copy_file(&from, &to)
                .and_then(|file| file.set_permissions(Permissions::from_mode(*mode)))
                .and_then(|()| set_modified(&to, *modified)),
            Entry::Link(target) => symlink(target, to),
            Entry::Directory { .. } | Entry::Special => Ok(()),
        }
        .map_err(at(&from))
    })?;
    // The deepest first, and last of all, since a mode may shut the directory.
    tree.iter().rev().try_for_each(|(path, entry)| match entry {
        Entry::Directory { mode: Some(mode) } => {
            fs_err::set_permissions(to.join(path), Permissions::from_mode(*mode))
        }
        _ => Ok(()),
    })
}

fn copy_file(from: &Path, to: &Path) -> io::Result<File> {
    let (mut source, mut target) = (File::open(from)?, File::create_new(to)?);
    let found = source.metadata()?;
    if has_holes(&found) {
        each_block(&source, |offset, block| target.write_all_at(block, offset))?;
        target.set_len(found.len())?;
    } else {
        io::copy(&mut source, &mut target)?;
    }
    Ok(target)
}

fn has_holes(file: &fs::Metadata) -> bool {
    file.blocks() * 512 + BLOCK_BYTES < file.len()
}

/// Visits each block that is not all zeros, whether the zeros are written out or not.
fn each_block(file: &File, mut visit: impl FnMut(u64, &[u8]) -> io::Result<()>) -> io::Result<()> {
    let (length, mut buffer) = (file.metadata()?.len(), vec![0; BLOCK_BYTES as usize]);
    let mut offset = 0;
    while offset < length {
        offset = match seek(file, SeekFrom::Data(offset)) {
            Ok(data) if data < length => data - data % BLOCK_BYTES,
            Ok(_) | Err(Errno::NXIO) => break,
            Err(error) => return Err(error.into()),
        };
        let block = &mut buffer[..BLOCK_BYTES.min(length - offset) as usize];
        file.read_exact_at(block, offset)?;
        if block.iter().any(|byte| *byte != 0) {
            visit(offset, block)?;
        }
        offset += BLOCK_BYTES;
    }
    Ok(())
}
