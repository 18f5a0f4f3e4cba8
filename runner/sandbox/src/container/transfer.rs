//! Lists a tree, and carries its entries through a socket. Both ends use this.

use std::collections::BTreeMap;
use std::fs::{File, FileTimes, Metadata, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, lchown, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use super::wire::{Name, User, receive, receive_bytes, send, send_bytes};
use crate::files::{clear, place};

const MAX_ENTRIES: usize = 1_000_000;
const MAX_BYTES: u64 = 16 << 30;
const CHUNK_BYTES: usize = 128 << 10;

/// A tree's entries, by their paths in it.
pub(super) type Tree = BTreeMap<PathBuf, Stamp>;

/// A [`Tree`], as it is sent.
pub(super) type Listing = Vec<(Name, Stamp)>;

/// All that tells, without reading it, whether an entry is still the same.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub kind: Kind,
    pub mode: u32,
    pub bytes: u64,
    /// In nanoseconds, as the next is.
    pub modified: i64,
    /// No program can set this time.
    pub changed: i64,
    pub inode: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Kind {
    File,
    Directory,
    Link,
    Special,
}

/// One entry on its way. A file's content follows it in chunks, the last of them empty.
#[derive(Serialize, Deserialize)]
struct Item {
    path: Name,
    /// `None` for one that is gone.
    stamp: Option<Stamp>,
    target: Option<Name>,
}

/// Where entries are written.
#[derive(Clone, Copy)]
pub(super) enum Side<'a> {
    /// New entries go to this user, and others keep their owner.
    Container(&'a User),
    /// The runner must be able to read and replace each entry.
    Mirror,
}

impl Stamp {
    pub fn of(found: &Metadata) -> Self {
        let kind = match found.file_type() {
            kind if kind.is_file() => Kind::File,
            kind if kind.is_dir() => Kind::Directory,
            kind if kind.is_symlink() => Kind::Link,
            _ => Kind::Special,
        };
        let mode = found.mode() & 0o7777;
        // What a directory holds has stamps of its own.
        if kind == Kind::Directory {
            return Self { kind, mode, bytes: 0, modified: 0, changed: 0, inode: 0 };
        }
        let modified = nanoseconds(found.mtime(), found.mtime_nsec());
        Self {
            kind,
            mode,
            bytes: found.len(),
            modified,
            changed: change_time(found),
            inode: found.ino(),
        }
    }
}

pub(super) fn change_time(found: &Metadata) -> i64 {
    nanoseconds(found.ctime(), found.ctime_nsec())
}

pub(super) fn nanoseconds(seconds: i64, rest: i64) -> i64 {
    seconds.saturating_mul(1_000_000_000).saturating_add(rest)
}

/// All below a directory, or one file under an empty name. Only `root` itself may be a link that
/// is followed. Where nothing is, the tree is empty.
pub(super) fn list(root: &Path) -> io::Result<Tree> {
    let (mut tree, mut bytes, mut folders) = (Tree::new(), 0u64, vec![PathBuf::new()]);
    if let Some(found) = root.metadata().ok().filter(|found| !found.is_dir()) {
        return Ok(Tree::from([(PathBuf::new(), Stamp::of(&found))]));
    }
    while let Some(folder) = folders.pop() {
        let Some(entries) = if_there(fs_err::read_dir(root.join(&folder)))? else { continue };
        for entry in entries {
            let entry = entry?;
            let Some(found) = if_there(entry.metadata())? else { continue };
            let (path, stamp) = (folder.join(entry.file_name()), Stamp::of(&found));
            folders.extend((stamp.kind == Kind::Directory).then(|| path.clone()));
            bytes = bytes.saturating_add(stamp.bytes);
            tree.insert(path, stamp);
            if tree.len() > MAX_ENTRIES || bytes > MAX_BYTES {
                let limits = format!("{MAX_ENTRIES} entries or {} GiB", MAX_BYTES >> 30);
                return Err(io::Error::other(format!(
                    "{} is past the limit of {limits}",
                    root.display()
                )));
            }
        }
    }
    Ok(tree)
}

/// A running program may remove an entry at any moment.
fn if_there<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match result {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

/// Sends what is at each source, under its name. `mode_of` may change the mode that it is sent with.
pub(super) fn pack(
    entries: impl IntoIterator<Item = (PathBuf, PathBuf)>,
    mode_of: impl Fn(&Path, Stamp) -> u32,
    socket: impl Write,
) -> io::Result<()> {
    let (mut socket, mut chunk) = (io::BufWriter::new(socket), vec![0; CHUNK_BYTES]);
    for (source, name) in entries {
        let mut stamp = if_there(fs_err::symlink_metadata(&source))?.map(|found| Stamp::of(&found));
        let (mut target, mut file) = (None, None);
        match stamp.map(|stamp| stamp.kind) {
            Some(Kind::Link) => target = if_there(source.read_link())?.map(Name),
            Some(Kind::File) => {
                let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32;
                file = if_there(File::options().read(true).custom_flags(flags).open(&source))?;
                stamp = stamp.filter(|_| file.is_some());
            }
            _ => {}
        }
        let stamp = stamp.map(|stamp| Stamp { mode: mode_of(&name, stamp), ..stamp });
        send(&mut socket, &Some(Item { path: name.into(), stamp, target }))?;
        if let Some((file, stamp)) = file.zip(stamp) {
            let mut content = file.take(stamp.bytes);
            loop {
                let read = content.read(&mut chunk)?;
                send_bytes(&mut socket, &chunk[..read])?;
                if read == 0 {
                    break;
                }
            }
        }
    }
    send(&mut socket, &None::<Item>)?;
    socket.flush()
}

/// Writes what [`pack`] sent, and nothing outside `root`. Returns each path, with the stamp that it
/// had where it came from.
pub(super) fn unpack(
    socket: impl Read,
    root: &Path,
    side: Side<'_>,
) -> io::Result<Vec<(PathBuf, Option<Stamp>)>> {
    let (mut socket, mut written) = (io::BufReader::new(socket), Vec::new());
    while let Some(mut item) = receive::<Option<Item>>(&mut socket)? {
        // With `/` or `/.` at its end, a link's name would stand for what it leads to.
        item.path.0 = item.path.0.components().collect();
        let path = item.path.0.clone();
        if path.file_name().is_none()
            || !path.components().all(|part| matches!(part, Component::Normal(_)))
        {
            return Err(io::Error::other(format!("{} is no path in a directory", path.display())));
        }
        // Below a link or a file, something that is gone must stay as it is.
        let is_reachable = || {
            path.ancestors()
                .skip(1)
                .all(|above| root.join(above).symlink_metadata().is_ok_and(|found| found.is_dir()))
        };
        match item.stamp {
            Some(stamp) => write_entry(&mut socket, root, &item, stamp, side)?,
            None if is_reachable() => clear(root, &path)?,
            None => {}
        }
        written.push((path, item.stamp));
    }
    Ok(written)
}

fn write_entry(
    socket: &mut impl Read,
    root: &Path,
    item: &Item,
    stamp: Stamp,
    side: Side<'_>,
) -> io::Result<()> {
    let (path, whole) = (&item.path.0, root.join(&item.path.0));
    let is_direct =
        whole.parent().is_some_and(|above| above.canonicalize().is_ok_and(|real| real == above));
    let before = whole.symlink_metadata().ok().filter(|_| is_direct);
    match (stamp.kind, &item.target, side) {
        (Kind::Directory, ..) if before.as_ref().is_some_and(Metadata::is_dir) => {}
        (Kind::Directory, ..) => place(root, path, |at| std::fs::create_dir(at))?,
        (Kind::File, ..) => place(root, path, |at| write_file(socket, at, stamp))?,
        (Kind::Link, Some(target), _) => place(root, path, |at| symlink(&target.0, at))?,
        (Kind::Special, _, Side::Mirror) => place(root, path, stand_in_for_special)?,
        (Kind::Link | Kind::Special, ..) => return Ok(()),
    }
    let mode = match side {
        Side::Container(user) => {
            let (uid, gid) = before.map_or((user.uid, user.gid), |old| (old.uid(), old.gid()));
            lchown(&whole, Some(uid), Some(gid))?;
            stamp.mode
        }
        Side::Mirror if stamp.kind == Kind::Directory => stamp.mode & 0o1777 | 0o700,
        Side::Mirror => stamp.mode & 0o777 | 0o400,
    };
    match stamp.kind {
        Kind::Link => Ok(()),
        _ => fs_err::set_permissions(&whole, Permissions::from_mode(mode)),
    }
}

/// A chunk of zeros becomes a hole.
fn write_file(socket: &mut impl Read, path: &Path, stamp: Stamp) -> io::Result<()> {
    let mut file = File::create_new(path)?;
    loop {
        match receive_bytes(socket)? {
            last if last.is_empty() => break,
            zeros if zeros.iter().all(|byte| *byte == 0) => {
                file.seek_relative(zeros.len() as i64)?
            }
            chunk => file.write_all(&chunk)?,
        }
    }
    let length = file.stream_position()?;
    file.set_len(length)?;
    let modified = UNIX_EPOCH + Duration::from_nanos(stamp.modified.max(0) as u64);
    file.set_times(FileTimes::new().set_modified(modified))
}

/// A socket that nothing listens on, which is neither a file nor a way to anything.
fn stand_in_for_special(path: &Path) -> io::Result<()> {
    let short = path.with_file_name(format!(".{}", proofmark_evidence::random_hex::<8>()));
    crate::doors::by_short_path(&short, std::os::unix::net::UnixListener::bind)?;
    std::fs::rename(short, path)
}

/// Unpacks a stream of which each line is one message.
#[cfg(fuzzing)]
pub(super) fn fuzz_unpack(input: &[u8], root: &Path) {
    let mut stream = Vec::new();
    for message in input.split(|byte| *byte == b'\n') {
        let stamp = serde_json::from_slice::<Item>(message).ok().and_then(|item| item.stamp);
        // Its stand-in is a socket, and a fuzz target opens none.
        if stamp.is_none_or(|stamp| stamp.kind != Kind::Special) {
            send_bytes(&mut stream, message).unwrap();
        }
    }
    let _ = unpack(&stream[..], root, Side::Mirror);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn carry(entries: Vec<(PathBuf, &str)>, to: &Path) -> io::Result<usize> {
        let mut sent = Vec::new();
        pack(
            entries.into_iter().map(|(from, name)| (from, name.into())),
            |_, stamp| stamp.mode,
            &mut sent,
        )?;
        unpack(&sent[..], to, Side::Mirror).map(|written| written.len())
    }

    #[test]
    fn nothing_is_written_or_removed_outside_the_root() {
        let base = tempfile::tempdir().unwrap();
        let base = base.path().canonicalize().unwrap();
        let (root, outside, file) = (base.join("root"), base.join("outside"), base.join("file"));
        [&root, &outside].iter().for_each(|folder| std::fs::create_dir(folder).unwrap());
        std::fs::create_dir(outside.join("folder")).unwrap();
        std::fs::write(outside.join("canary"), "kept").unwrap();
        std::fs::write(&file, "new").unwrap();
        symlink(&outside, base.join("link")).unwrap();
        let mode = outside.join("folder").metadata().unwrap().mode();
        std::fs::set_permissions(&root, Permissions::from_mode(0o701)).unwrap();

        for name in ["../outside/canary", outside.join("canary").to_str().unwrap(), ""] {
            assert!(carry(vec![(file.clone(), name)], &root).is_err(), "{name}");
        }
        let (absent, outer_mode) = (base.join("absent"), outside.metadata().unwrap().mode());
        for (source, name) in [
            (&file, "a/canary"),
            (&absent, "a/canary"),
            (&root, "a/folder"),
            (&absent, "a/"),
            (&absent, "a/."),
            (&root, "a/."),
        ] {
            assert_eq!(
                carry(vec![(base.join("link"), "a"), (source.clone(), name)], &root).unwrap(),
                2
            );
        }
        assert_eq!(std::fs::read_to_string(outside.join("canary")).unwrap(), "kept");
        assert_eq!(outside.join("folder").metadata().unwrap().mode(), mode);
        assert_eq!(outside.metadata().unwrap().mode(), outer_mode);
    }

    #[test]
    fn a_file_keeps_its_holes_and_its_time_and_loses_setuid() {
        let base = tempfile::tempdir().unwrap();
        let (from, root) = (base.path().join("from"), base.path().canonicalize().unwrap());
        let file = File::create(&from).unwrap();
        file.set_len(8 << 20).unwrap();
        file.set_permissions(Permissions::from_mode(0o4755)).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_secs(7)).unwrap();
        carry(vec![(from, "to")], &root).unwrap();
        let copy = root.join("to").metadata().unwrap();
        assert_eq!(
            (copy.len(), copy.blocks(), copy.mtime(), copy.mode() & 0o7777),
            (8 << 20, 0, 7, 0o755)
        );
    }
}
