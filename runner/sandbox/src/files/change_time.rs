//! Finds whether a file system's change times show every write.
//!
//! No program can put a change time back. But some file systems, such as tmpfs, leave it alone when
//! a mapped page is written, and others count in whole seconds.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::Duration;

/// The longest that a file system's clock may stand still, in milliseconds.
const LONGEST_TICK: u32 = 30;

/// A change time, in seconds and nanoseconds.
pub(super) type ChangeTime = (i64, i64);

/// Tries each way of writing on a nameless file in this directory.
pub(super) fn shows_every_write(directory: &Path) -> bool {
    let attempt = || {
        let mut file = tempfile::tempfile_in(directory)?;
        file.write_all(b"0")?;
        let modified = file.metadata()?.modified()?;
        let backdate = |file: &File| file.write_all_at(b"1", 0).and(file.set_modified(modified));
        for write in [&backdate as &dyn Fn(&File) -> io::Result<()>, &write_mapped] {
            let before = of(&file)?;
            if !await_next_tick(directory)? {
                return Ok(false);
            }
            write(&file)?;
            if of(&file)? <= before {
                return Ok(false);
            }
        }
        Ok::<_, io::Error>(true)
    };
    attempt().unwrap_or(false)
}

/// Returns once a write would get a later change time than any so far. False if that takes too long.
pub(super) fn await_next_tick(directory: &Path) -> io::Result<bool> {
    let file = tempfile::tempfile_in(directory)?;
    // Linux gives a finer time to a file whose time has just been read, and never a coarser after it.
    let touch = || of(&file).and(file.write_all_at(b"0", 0)).and(of(&file));
    let first = touch()?;
    for _ in 0..LONGEST_TICK {
        if touch()? > first {
            return Ok(true);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(false)
}

fn of(file: &File) -> io::Result<ChangeTime> {
    file.metadata().map(|found| (found.ctime(), found.ctime_nsec()))
}

/// The page is read first, since only a fault tells the kernel of a write.
fn write_mapped(file: &File) -> io::Result<()> {
    let (rights, descriptor) = (libc::PROT_READ | libc::PROT_WRITE, file.as_raw_fd());
    // SAFETY: the file has one byte and no name, so nothing can shorten it while it is mapped.
    unsafe {
        let page = libc::mmap(std::ptr::null_mut(), 1, rights, libc::MAP_SHARED, descriptor, 0);
        if page == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let byte = page.cast::<u8>();
        byte.write_volatile(byte.read_volatile() ^ 1);
        libc::munmap(page, 1);
    }
    Ok(())
}
