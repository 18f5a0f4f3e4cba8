//! Reads only the parts of a file that hold data, since a file of any length can be made at once.

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use proofmark_evidence::Digest;
use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;

/// Up to this length, which is the most that evidence keeps, a file's digest is its SHA-256.
const PLAIN_DIGEST_BYTES: u64 = 64 << 20;
const BLOCK_BYTES: u64 = 1 << 20;

/// The stretches of a file that are not holes, in order. It moves the file's position.
pub(super) fn extents(file: &File, found: &Metadata) -> io::Result<Vec<Range<u64>>> {
    let length = found.len();
    let whole = || std::iter::once(0..length).collect();
    if length <= BLOCK_BYTES && found.blocks() * 512 >= length {
        return Ok(whole());
    }
    let (mut extents, mut position) = (Vec::new(), 0);
    while position < length {
        let start = match seek(file, SeekFrom::Data(position)) {
            Ok(start) => start,
            Err(Errno::NXIO) => break,
            // This file system cannot tell.
            Err(Errno::INVAL | Errno::NOTSUP) => return Ok(whole()),
            Err(error) => return Err(error.into()),
        };
        position = seek(file, SeekFrom::Hole(start))?.max(start + 1);
        extents.push(start.min(length)..position.min(length));
    }
    Ok(extents)
}

/// Visits each block that holds data, by its offset, with up to `overlap` bytes of the next.
pub(super) fn each_block(
    file: &File,
    overlap: u64,
    mut visit: impl FnMut(u64, &[u8]),
) -> io::Result<()> {
    let (found, mut buffer, mut next) = (file.metadata()?, Vec::new(), 0);
    for extent in extents(file, &found)? {
        next = next.max(extent.start - extent.start % BLOCK_BYTES);
        while next < extent.end {
            buffer.resize((BLOCK_BYTES + overlap).min(found.len() - next) as usize, 0);
            file.read_exact_at(&mut buffer, next)?;
            visit(next, &buffer);
            next += BLOCK_BYTES;
        }
    }
    Ok(())
}

/// A digest by which two files can be compared, in a time that holes do not add to. It does not
/// depend on whether zeros are written or are holes. For up to 64 MiB it is the SHA-256.
pub fn content_digest(path: &Path) -> io::Result<Digest> {
    let length = path.metadata()?.len();
    if length <= PLAIN_DIGEST_BYTES {
        return Ok(Digest::of_file(path)?.0);
    }
    let mut blocks = length.to_le_bytes().to_vec();
    each_block(&File::open(path)?, 0, |offset, block| list_block(&mut blocks, offset, block))?;
    Ok(Digest::of(&blocks))
}

/// The [`content_digest`] that a file of these bytes would have.
pub fn digest_of_content(content: &[u8]) -> Digest {
    let length = content.len() as u64;
    if length <= PLAIN_DIGEST_BYTES {
        return Digest::of(content);
    }
    let (mut blocks, size) = (length.to_le_bytes().to_vec(), BLOCK_BYTES as usize);
    let each = (0..).step_by(size).zip(content.chunks(size));
    each.for_each(|(offset, block)| list_block(&mut blocks, offset, block));
    Digest::of(&blocks)
}

fn list_block(blocks: &mut Vec<u8>, offset: u64, block: &[u8]) {
    // It is all zeros if it begins with one and each byte equals the next.
    if block[0] != 0 || block[1..] != block[..block.len() - 1] {
        blocks.extend(offset.to_le_bytes());
        blocks.extend(Digest::of(block).bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_follows_the_content_and_not_the_holes() {
        let folder = tempfile::tempdir().unwrap();
        let digest = |length: u64, writes: &[(u64, &[u8])]| {
            let path = folder.path().join("file");
            let file = File::create(&path).unwrap();
            file.set_len(length).unwrap();
            writes.iter().for_each(|(offset, bytes)| file.write_all_at(bytes, *offset).unwrap());
            content_digest(&path).unwrap()
        };
        let (length, far) = (50 << 30, 40 << 30);
        let first = digest(length, &[(far, b"x")]);
        assert_eq!(first, digest(length, &[(far, b"x"), (5 << 30, &[0; 9000])]));
        assert_ne!(first, digest(length, &[(far, b"y")]));
        assert_ne!(first, digest(length, &[(far + BLOCK_BYTES, b"x")]));
        assert_ne!(first, digest(length + 1, &[(far, b"x")]));
        let mut content = vec![0; PLAIN_DIGEST_BYTES as usize + 1];
        content[5] = b'x';
        assert_eq!(digest(content.len() as u64, &[(5, b"x")]), digest_of_content(&content));
        assert_eq!(digest(3, &[(1, b"x")]), Digest::of(b"\0x\0"));
    }
}
