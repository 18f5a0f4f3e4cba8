//! Checks out a revision, with its submodules, as a full clone would.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fs_err as fs;
use parking_lot::Mutex;
use proofmark_sandbox::{Machine, Scratch};
use proofmark_spec::suite::Revision;

use super::command::{Git, fields, path_of};
use super::packs::Packs;
use super::repository::Repository;
use super::stage::Stage;

const MAX_SUBMODULE_DEPTH: usize = 4;

/// The clones of one run: one for each URL, however many revisions of it are wanted.
pub(crate) struct Remotes {
    machine: Arc<Machine>,
    clones: Mutex<HashMap<String, Arc<Mutex<Option<Scratch>>>>>,
    pub packs: Packs,
}

/// A repository, and the commit of it that is wanted.
struct Found {
    repository: Repository,
    commit: String,
    /// Where it was cloned from, if it is not on this machine.
    url: Option<String>,
}

/// Checks it out in `target`, whose repository only borrows its objects. Returns the commit's id.
pub(crate) fn check_out(
    git: &Git,
    remotes: &Remotes,
    Revision { git: source, rev }: &Revision,
    target: &Path,
) -> io::Result<String> {
    let found = remotes.find(git, source, rev, true)?;
    remotes.packs.place_cuts(git, source, &found.repository);
    place(git, remotes, &found, target, 0)?;
    Ok(found.commit)
}

impl Remotes {
    pub fn new(machine: Arc<Machine>) -> Self {
        Self { packs: Packs::new(machine.clone()), machine, clones: Mutex::default() }
    }

    /// A source that is not `trusted` was named by a remote repository, and may not be local.
    fn find(&self, git: &Git, source: &str, rev: &str, trusted: bool) -> io::Result<Found> {
        let unknown = || io::Error::other("it has no such commit, tag or branch");
        if trusted && Path::new(source).is_absolute() {
            let repository = Repository::named(Path::new(source)).ok_or_else(|| {
                io::Error::other(
                    "it is not the top of a repository; for a directory as it is, write `workspace: DIR`",
                )
            })?;
            let commit = resolve(git, &repository, rev)?.ok_or_else(unknown)?;
            return Ok(Found { repository, commit, url: None });
        }
        let reach = |directory: &Path| {
            git.as_caller(directory).env("GIT_PROTOCOL_FROM_USER", if trusted { "1" } else { "0" })
        };
        let slot = self.clones.lock().entry(source.to_owned()).or_default().clone();
        let mut slot = slot.lock();
        let top = match &*slot {
            Some(clone) => clone.workspace(),
            None => {
                let clone = self.machine.scratch();
                clone.make().map_err(io::Error::other)?;
                let options = ["--quiet", "--no-checkout", "--template=", "--origin=origin"];
                reach(&clone.workspace())
                    .args(["clone"])
                    .args(options)
                    .args(["--", source, "."])
                    .run()?;
                slot.insert(clone).workspace()
            }
        };
        let repository = Repository::at(&top).ok_or_else(unknown)?;
        let mut commit = resolve(git, &repository, rev)?;
        if commit.is_none() {
            // No branch need lead to it, as with the head of a pull request.
            let (name, steps) = rev.split_at(rev.find(['~', '^']).unwrap_or(rev.len()));
            let fetch = ["fetch", "--quiet", "--no-tags", "--recurse-submodules=no"];
            reach(&top).args(fetch).args(["--", "origin", name]).run()?;
            commit = repository.commit(git, &format!("FETCH_HEAD{steps}"))?;
        }
        Ok(Found { repository, commit: commit.ok_or_else(unknown)?, url: Some(source.to_owned()) })
    }
}

/// As `git checkout` reads it, for which a branch may be the remote's alone.
pub(super) fn resolve(git: &Git, repository: &Repository, rev: &str) -> io::Result<Option<String>> {
    match repository.commit(git, rev)? {
        None => repository.commit(git, &format!("origin/{rev}")),
        found => Ok(found),
    }
}

fn place(
    git: &Git,
    remotes: &Remotes,
    found: &Found,
    target: &Path,
    depth: usize,
) -> io::Result<()> {
    let directory = target.join(".git");
    let stage = Stage::new(git, &found.repository, found.commit.clone(), &directory)?;
    // The caller's filters apply, and one that keeps large files elsewhere asks for the origin.
    let origin = found.url.clone().unwrap_or_else(|| found.repository.top.display().to_string());
    git.as_caller(target)
        .env("GIT_DIR", &directory)
        .work_tree(target)
        .args(["-c", &format!("remote.origin.url={origin}"), "-c", "core.sparseCheckout=false"])
        .args(["read-tree", "--reset", "-u", "--no-recurse-submodules", "HEAD"])
        .run()?;
    for submodule in submodules(&stage, target)? {
        let name = submodule.path.display();
        let failed = |cause| io::Error::other(format!("the submodule {name}: {cause}"));
        if depth == MAX_SUBMODULE_DEPTH {
            let cause = format!("it is past the limit of {MAX_SUBMODULE_DEPTH} levels");
            return Err(failed(io::Error::other(cause)));
        }
        let inner = submodule.find(git, remotes, found).map_err(failed)?;
        place(git, remotes, &inner, &target.join(&submodule.path), depth + 1).map_err(failed)?;
    }
    Ok(())
}

struct Submodule {
    name: String,
    path: PathBuf,
    url: String,
    commit: String,
}

/// Those that `git submodule update --init` would check out.
fn submodules(stage: &Stage<'_>, top: &Path) -> io::Result<Vec<Submodule>> {
    if !fs::symlink_metadata(top.join(".gitmodules")).is_ok_and(|found| found.is_file()) {
        return Ok(Vec::new());
    }
    let list = ["config", "--no-includes", "--blob", "HEAD:.gitmodules", "--list", "-z"];
    let settings = stage.call().args(list).bytes()?;
    let entries = stage.call().args(["ls-tree", "-r", "-z", "--full-tree", "HEAD"]).bytes()?;
    Ok(submodules_in(&String::from_utf8_lossy(&settings), &entries))
}

fn submodules_in(settings: &str, entries: &[u8]) -> Vec<Submodule> {
    let settings: HashMap<&str, &str> =
        settings.split('\0').filter_map(|setting| setting.split_once('\n')).collect();
    let describe = |entry: &[u8]| {
        let entry = entry.strip_prefix(b"160000 commit ")?;
        let (commit, path) = entry.split_at(entry.iter().position(|byte| *byte == b'\t')?);
        let path = path_of(&path[1..]);
        let name = settings.iter().find_map(|(key, value)| {
            let name = key.strip_prefix("submodule.")?.strip_suffix(".path")?;
            (Path::new(value) == path).then_some(name)
        })?;
        let setting = |key: &str| settings.get(&*format!("submodule.{name}.{key}")).copied();
        let url = setting("url").filter(|_| setting("update") != Some("none"))?.to_owned();
        let commit = String::from_utf8_lossy(commit).into_owned();
        Some(Submodule { name: name.to_owned(), path, url, commit })
    };
    fields(entries).filter_map(describe).collect()
}

impl Submodule {
    /// In the clone of it that its parent has, or else at its URL.
    fn find(&self, git: &Git, remotes: &Remotes, parent: &Found) -> io::Result<Found> {
        let Repository { top, own, common } = &parent.repository;
        if parent.url.is_none() {
            let kept = [own, common].map(|directory| directory.join("modules").join(&self.name));
            let clones = Repository::at(&top.join(&self.path)).into_iter();
            for repository in clones.chain(kept.iter().filter_map(|path| Repository::named(path))) {
                if let Some(commit) = repository.commit(git, &self.commit)? {
                    return Ok(Found { repository, commit, url: None });
                }
            }
        }
        let origin = match &parent.url {
            Some(url) => Some(url.clone()),
            None => parent.repository.setting(git, "remote.origin.url")?,
        };
        let url = joined(&origin.unwrap_or_else(|| top.display().to_string()), &self.url);
        remotes.find(git, &url, &self.commit, parent.url.is_none())
    }
}

/// A submodule's URL, which may be relative to that of its parent.
fn joined(parent: &str, url: &str) -> String {
    if !url.starts_with("./") && !url.starts_with("../") {
        return url.to_owned();
    }
    let mut whole = format!("{}/", parent.trim_end_matches('/'));
    for part in url.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part == ".." {
            whole.pop();
            whole.truncate(whole.rfind(['/', ':']).map_or(0, |end| end + 1));
        } else {
            whole = format!("{whole}{part}/");
        }
    }
    whole.trim_end_matches('/').to_owned()
}

/// A step down and a step up lead back to the parent's URL.
#[cfg(fuzzing)]
pub(crate) fn fuzz_submodule(url: &str) {
    joined("https://a.test/app.git", url);
    assert_eq!(joined(url, "./a/.."), url.trim_end_matches('/'));
}

/// A submodule is one that its settings describe, and an ordinary file never is one.
#[cfg(fuzzing)]
pub(super) fn fuzz_submodules(bytes: &[u8]) {
    let settings = String::from_utf8_lossy(bytes);
    for Submodule { name, url, .. } in submodules_in(&settings, bytes) {
        assert!(settings.contains(&format!("submodule.{name}.url\n{url}")));
    }
    let files = fields(bytes).flat_map(|name| [b"100644 blob a\t", name, b"\0"].concat());
    assert!(submodules_in(&settings, &Vec::from_iter(files)).is_empty());
}

#[cfg(test)]
mod tests {
    use super::joined;

    #[test]
    fn a_relative_url_starts_from_the_parents() {
        for (parent, url, whole) in [
            ("https://host/team/app.git", "../lib.git", "https://host/team/lib.git"),
            ("https://host/team/app/", "../../other/lib", "https://host/other/lib"),
            ("git@host:app.git", "../lib.git", "git@host:lib.git"),
            ("/code/app", "./lib", "/code/app/lib"),
            ("/code/app", "https://host/lib", "https://host/lib"),
        ] {
            assert_eq!(joined(parent, url), whole);
        }
    }
}
