//! Turns file rules into a Landlock ruleset.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, Scope, path_beneath_rules,
};

use crate::jail::rules::FileRules;

/// Before this version a file could be truncated without the right to write it.
const NEEDED: ABI = ABI::V3;

const DEVICES: [&str; 8] = [
    "/dev/full",
    "/dev/null",
    "/dev/ptmx",
    "/dev/pts",
    "/dev/random",
    "/dev/tty",
    "/dev/urandom",
    "/dev/zero",
];

/// Semaphores and shared memory are files here. They can be used, and not listed.
pub(super) const SHARED_MEMORY: &str = "/dev/shm";

/// Fails unless the kernel has every right that is asked for, so no part is ever left out.
fn strict() -> Result<Ruleset, RulesetError> {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(NEEDED))
}

/// Why this kernel cannot keep [`FileRules`], if it cannot.
pub(crate) fn gap() -> Option<&'static str> {
    strict().is_err().then_some("Landlock needs Linux 6.2 or later, with Landlock switched on")
}

/// Whether Landlock itself can keep signals inside, as it can from Linux 6.12.
pub(super) fn scopes_signals() -> bool {
    strict().and_then(|rules| rules.scope(Scope::Signal)).is_ok()
}

pub(super) fn ruleset(files: &FileRules, scope_signals: bool) -> io::Result<OwnedFd> {
    let mut hidden: Vec<&Path> = files.hidden.iter().map(Path::new).collect();
    hidden.sort();
    let mut listed: Vec<PathBuf> = files.listed.iter().map(PathBuf::from).collect();
    let [readable, writable] = [&files.readable, &files.writable].map(|roots| {
        let mut open = Vec::new();
        roots.iter().for_each(|root| split(root.into(), &hidden, &mut open, &mut listed));
        open
    });
    let build = || {
        let rules = if scope_signals { strict()?.scope(Scope::Signal)? } else { strict()? };
        let all = AccessFs::from_all(NEEDED) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
        let device = AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate;
        let memory = device | AccessFs::MakeReg | AccessFs::RemoveFile;
        rules
            .create()?
            .add_rules(path_beneath_rules(readable, AccessFs::from_read(NEEDED)))?
            .add_rules(path_beneath_rules(writable, all))?
            .add_rules(path_beneath_rules(listed, AccessFs::ReadDir))?
            .add_rules(path_beneath_rules(DEVICES, device))?
            .add_rules(path_beneath_rules([SHARED_MEMORY], memory))
    };
    let ruleset: Option<OwnedFd> = build().map_err(io::Error::other)?.into();
    ruleset.ok_or_else(|| io::Error::other("Landlock made no ruleset"))
}

/// Landlock cannot close a path beneath an open one. So a directory that holds a hidden path is only
/// `listed`, and its other entries are opened one by one. `hidden` is sorted.
fn split(path: PathBuf, hidden: &[&Path], open: &mut Vec<PathBuf>, listed: &mut Vec<PathBuf>) {
    let from_here = &hidden[hidden.partition_point(|secret| *secret < &*path)..];
    let beneath = &from_here[..from_here.partition_point(|secret| secret.starts_with(&path))];
    if beneath.is_empty() {
        open.push(path);
    } else if beneath[0] != path {
        for entry in path.read_dir().into_iter().flatten().flatten() {
            // A rule on a link would open whatever it leads to.
            if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
                split(entry.path(), beneath, open, listed);
            }
        }
        listed.push(path);
    }
}
