//! Names a source and sums its files, in a way on which two checkouts of a project agree.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use proofmark_evidence::Digest;
use proofmark_spec::PathSet;
use proofmark_spec::suite::{Layers, Revision, Workspace};

use super::source::Copy;
use super::tree::{Entry, Tree};

/// Its name, with any path written from `base`.
pub(super) fn name(
    workspace: Option<&Workspace>,
    include: &PathSet,
    layers: &Layers,
    base: &Path,
) -> String {
    let named = |source: &Workspace| match source {
        Workspace::Directory(root) => relative(root, base),
        Workspace::Revision(Revision { git, rev }) if Path::new(git).is_absolute() => {
            format!("{} at {rev}", relative(Path::new(git), base))
        }
        Workspace::Revision(Revision { git, rev }) => format!("{} at {rev}", without_user(git)),
    };
    let overlays = layers
        .each()
        .map(|it| format!("{} {}", named(&it.source), it.paths.join(" ")).trim_end().to_owned());
    let removed = (!layers.remove.is_empty()).then(|| format!("less {}", layers.remove.join(" ")));
    let place =
        Vec::from_iter(workspace.map(named).into_iter().chain(overlays).chain(removed)).join(" + ");
    match include.written() {
        [] => place,
        globs => format!("{place} with {}", globs.join(", ")),
    }
}

/// Of its links, and its files with their executable bits. What git ignores does not count, since each machine builds its own.
pub(super) fn digest(tree: &Tree, copy: &Copy) -> Digest {
    let mut listing = Vec::new();
    for (path, entry) in tree {
        let content = match entry {
            _ if copy.included.contains(path) || path.iter().any(|part| part == ".git") => continue,
            // What is kept has no secret in it.
            Entry::File { kept, digest, .. } => kept.map(|kept| kept.blob).or(*digest),
            Entry::Link(target) => Some(Digest::of(target.as_os_str().as_bytes())),
            Entry::Directory { .. } | Entry::Special => continue,
        };
        listing.extend(path.as_os_str().as_bytes());
        listing.push(0);
        listing.extend(content.unwrap_or_default().bytes());
        // The rest of a mode follows the umask of whoever checked it out.
        match entry {
            Entry::File { mode, .. } if mode & 0o100 != 0 => listing.extend(b"\0x"),
            Entry::Link(_) => listing.extend(b"\0l"),
            _ => {}
        }
    }
    Digest::of(&listing)
}

pub(super) fn relative(path: &Path, base: &Path) -> String {
    let shared = path.iter().zip(base).take_while(|(own, other)| own == other).count();
    let up = base.iter().skip(shared).map(|_| "..".as_ref());
    match PathBuf::from_iter(up.chain(path.iter().skip(shared))) {
        same if same.as_os_str().is_empty() => ".".into(),
        other => other.display().to_string(),
    }
}

/// A URL without the name and the password in it.
pub(crate) fn without_user(url: &str) -> String {
    match url.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1)))
    {
        Some((scheme, address)) => format!("{scheme}://{address}"),
        None => url.to_owned(),
    }
}
