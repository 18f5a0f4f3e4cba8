//! The machine's files that one program is shown, beside its trial's own directories.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::interface::Request;
use crate::error::Error;
use crate::files::Scratch;
use crate::rights::Phase;
use crate::view;

/// A file, or a directory with all that is beneath it.
pub(super) struct Part {
    /// As the program names it.
    pub path: PathBuf,
    /// With no link in it.
    pub real: PathBuf,
    pub writable: bool,
}

/// What a backend is to show, each part at its own path.
pub(super) struct Shown {
    pub system: Vec<Part>,
    /// The program's own files, the toolchains and the suite's mounts.
    pub callers: Vec<Part>,
    /// Real paths in those parts that stay closed. A part that lies beneath one is still shown.
    pub hidden: Vec<PathBuf>,
    /// Directories above those parts whose names can be listed.
    pub listed: BTreeSet<PathBuf>,
}

impl Shown {
    pub fn to(request: &Request<'_>) -> Result<Self, Error> {
        let Request { program, scratch, layout, host, toolchains, .. } = *request;
        let if_there =
            |path: PathBuf| Some(Part { real: path.canonicalize().ok()?, path, writable: false });
        let system: Vec<Part> = view::system().filter_map(if_there).collect();

        // `setup` is the user's own command, and may apply a patch that the agent must not see.
        let private = layout.concealed.iter().filter(|_| program.phase != Phase::Setup);
        let mut secrets: BTreeSet<PathBuf> = private.map(|path| path.to_path_buf()).collect();
        let needed = view::needed_by(program, host);
        let credentials = toolchains.concealed.iter().chain(&needed.concealed);
        secrets.extend(credentials.filter_map(|path| path.canonicalize().ok()));
        let is_secret = |part: &Part| part.real.ancestors().any(|path| secrets.contains(path));
        let mut callers: Vec<Part> =
            toolchains.readable.iter().cloned().filter_map(if_there).collect();
        // A check's script may import from among the hidden files, and an agent's may not.
        let (mut opened, mut inferred) = (needed.named, needed.inferred);
        if program.phase == Phase::Check {
            opened.append(&mut inferred);
        }
        callers.extend(inferred.into_iter().filter_map(if_there));
        callers.retain(|part| !is_secret(part));

        for path in opened {
            if !path.starts_with(scratch.root()) {
                let real = real_path(&path)?;
                // A check may name its own script, which is among the hidden files.
                secrets.remove(&real);
                callers.push(Part { path, real, writable: false });
            }
        }
        for mount in &layout.mounts {
            let (path, real) = (mount.source.to_path_buf(), real_path(&mount.source)?);
            // The program's own home is its own under any name.
            let writable = mount.writable || real == *scratch.home();
            callers.push(Part { real, path, writable });
        }

        let roots: BTreeSet<&Path> =
            system.iter().chain(&callers).map(|part| &*part.real).collect();
        secrets.extend(other_trials(scratch, &roots));
        secrets.retain(|path| path.ancestors().any(|root| roots.contains(root)) && path.exists());
        close_whole_folders(&mut secrets, &roots, &callers);
        Ok(Self { system, callers, hidden: secrets.into_iter().collect(), listed: needed.listed })
    }
}

/// Hides a folder in place of its many entries, where all are hidden, as those of a dataset's rows
/// are. Each hidden path costs every command a mount or a rule.
fn close_whole_folders(hidden: &mut BTreeSet<PathBuf>, roots: &BTreeSet<&Path>, callers: &[Part]) {
    const MANY: usize = 32;
    let mut counts = HashMap::<PathBuf, usize>::new();
    for folder in hidden.iter().filter_map(|path| path.parent()) {
        *counts.entry(folder.to_owned()).or_default() += 1;
    }
    for (folder, _) in counts.into_iter().filter(|(_, count)| *count >= MANY) {
        let is_closed = |path: PathBuf| hidden.contains(&path) || roots.contains(&*path);
        let has_nothing_else = folder.read_dir().is_ok_and(|mut entries| {
            entries.all(|entry| entry.is_ok_and(|entry| is_closed(entry.path())))
        });
        // A program may mean to make something there, or a part lies there under another name.
        let is_needed = callers.iter().any(|part| {
            (part.writable && folder.starts_with(&part.real))
                || (part.real.starts_with(&folder) && part.path != part.real)
        });
        if has_nothing_else && !is_needed && !roots.contains(&*folder) {
            // One that is also a part must stay hidden.
            hidden.retain(|path| path.parent() != Some(&folder) || roots.contains(&**path));
            hidden.insert(folder);
        }
    }
}

/// Where the other trials' directories are. If the directory that holds them is itself asked for,
/// only those that exist now can be named.
fn other_trials(scratch: &Scratch, roots: &BTreeSet<&Path>) -> Vec<PathBuf> {
    let is_trials = |path: &Path| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"proofmark-"))
    };
    let trial = scratch.root().ancestors().find(|path| is_trials(path));
    match trial.and_then(Path::parent) {
        Some(parent) if roots.contains(parent) => {
            let entries = parent.read_dir().into_iter().flatten().flatten();
            entries.map(|entry| entry.path()).filter(|path| is_trials(path)).collect()
        }
        parent => parent.map(Path::to_owned).into_iter().collect(),
    }
}

pub(crate) fn real_path(path: &Path) -> Result<PathBuf, Error> {
    path.canonicalize().map_err(|cause| Error::Mount { path: path.into(), cause })
}
