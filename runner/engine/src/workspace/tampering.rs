//! Tells what an agent did to a repository from what git writes there in ordinary use.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use proofmark_evidence::payload::Change;

use super::compare::Difference;
use super::tree::{Entry, Tree};

/// Without one of these, it is no repository.
const VITAL: [&str; 4] = ["", "HEAD", "objects", "refs"];
/// These decide what git runs, or where it reads.
const STEERING: [&str; 4] =
    ["config.worktree", "commondir", "info/attributes", "objects/info/alternates"];
/// Sections of the configuration that ordinary commands write, and that start no program.
const HARMLESS: [&str; 3] = ["[user]", "[branch \"", "[submodule \""];

/// Splits a path into a `.git` directory and what is below it.
pub(super) fn in_repository(path: &Path) -> Option<(&Path, &Path)> {
    let directory = path.ancestors().filter(|holder| holder.ends_with(".git")).last()?;
    Some((directory, path.strip_prefix(directory).ok()?))
}

/// The changed paths in a `.git` that count as changes, but for its configuration.
pub(super) fn tampered(before: &Tree, differences: &[Difference]) -> BTreeSet<PathBuf> {
    let own = || differences.iter().filter_map(|one| Some((one, in_repository(&one.path)?)));
    let is_pack = |inside: &Path| inside.extension().is_some_and(|kind| kind == "pack");
    let packed = |change| -> BTreeSet<&Path> {
        let packs = own().filter(|(one, (_, inside))| one.change == change && is_pack(inside));
        packs.map(|(_, (directory, _))| directory).collect()
    };
    // `git gc` deletes a pack too, but writes another.
    let mut whole: BTreeSet<&Path> = &packed(Change::Deleted) - &packed(Change::Added);
    whole.extend(packed(Change::Modified));
    for (one, (directory, inside)) in own() {
        let is_lost = match (before.get(&one.path), &one.after) {
            (Some(Entry::File { .. }), Some(Entry::File { .. })) | (None, _) => false,
            _ => VITAL.iter().any(|name| inside == Path::new(name)),
        };
        // Only at the root is a new repository ordinary. Elsewhere it could hide any file.
        if is_lost || (!before.contains_key(directory) && directory != Path::new(".git")) {
            whole.insert(directory);
        }
    }
    let counts = |(one, (directory, inside)): &(&Difference, (&Path, &Path))| {
        let is_hook = inside.starts_with("hooks")
            && inside.extension().is_none_or(|kind| kind != "sample")
            && !one.after.as_ref().is_some_and(Entry::is_directory);
        whole.contains(directory)
            || is_hook
            || STEERING.iter().any(|name| *inside == Path::new(name))
    };
    own().filter(counts).map(|(one, _)| one.path.clone()).collect()
}

/// Whether two configurations differ in more than a name, an upstream or a submodule's URL.
pub(super) fn is_reconfigured(before: &[u8], after: &[u8]) -> bool {
    let lines = |config: &[u8]| {
        let mut is_harmless = false;
        let text = String::from_utf8_lossy(config);
        let weighty = text.lines().map(str::trim).filter(|line| {
            if line.starts_with('[') {
                // A second section may follow on the same line.
                is_harmless = HARMLESS.iter().any(|start| line.starts_with(start))
                    && line.find(']') == Some(line.len() - 1);
            }
            !is_harmless || line.contains('!')
        });
        weighty.map(str::to_owned).collect::<Vec<_>>()
    };
    lines(before) != lines(after)
}

/// Nothing in a configuration hides a new section that runs a program. A new name is no change.
#[cfg(fuzzing)]
pub(crate) fn fuzz_configuration(bytes: &[u8]) {
    let with = |more: &str| [bytes, b"\n", more.as_bytes()].concat();
    assert!(is_reconfigured(&with(""), &with("[core]\nhooksPath = a\n")));
    assert!(!is_reconfigured(&with(""), &with("[user]\nname = a\n")));
}
