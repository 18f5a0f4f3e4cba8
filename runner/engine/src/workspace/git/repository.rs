//! A repository of the caller's, which is only ever read.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use fs_err as fs;

use super::command::{Call, Git, fields, path_of};

/// Where a repository's parts are.
#[derive(Debug, Clone)]
pub(crate) struct Repository {
    /// The top of its working tree; for a bare one, its own directory.
    pub top: PathBuf,
    /// What is this worktree's own, such as `HEAD`.
    pub own: PathBuf,
    /// What all its worktrees share, such as the objects.
    pub common: PathBuf,
}

impl Repository {
    /// The one whose working tree begins here. A worktree and a submodule have a pointer to theirs.
    pub fn at(top: &Path) -> Option<Self> {
        let mark = top.join(".git");
        let own = match mark.is_file() {
            true => top.join(fs::read_to_string(&mark).ok()?.strip_prefix("gitdir:")?.trim()),
            false => mark,
        };
        Self::of_parts(top, &own)
    }

    /// The one that `git clone` would find at this path, which may be bare or a `.git`.
    pub fn named(path: &Path) -> Option<Self> {
        let holder = path.parent().filter(|_| path.ends_with(".git"));
        Self::at(holder.unwrap_or(path)).or_else(|| Self::of_parts(path, path))
    }

    fn of_parts(top: &Path, own: &Path) -> Option<Self> {
        let own = own.canonicalize().ok()?;
        let common = match fs::read_to_string(own.join("commondir")) {
            Ok(path) => own.join(path.trim()).canonicalize().ok()?,
            Err(_) => own.clone(),
        };
        let is_whole = own.join("HEAD").is_file() && common.join("objects").is_dir();
        is_whole.then(|| Self { top: top.to_owned(), own, common })
    }

    /// A command that only reads. Naming the directory lets git read another user's repository,
    /// which is safe since it may reach no remote and runs no hook.
    pub(super) fn read<'a>(&self, git: &'a Git) -> Call<'a> {
        let call = git.as_caller(&self.top).env("GIT_DIR", &self.own);
        call.env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "none")
    }

    /// Whether the caller owns it, and so its configuration may choose commands to run.
    pub(super) fn is_callers(&self) -> bool {
        let caller = rustix::process::geteuid().as_raw();
        fs::metadata(&self.common).is_ok_and(|found| found.uid() == caller)
    }

    /// The commit that a revision names, if any.
    pub fn commit(&self, git: &Git, revision: &str) -> io::Result<Option<String>> {
        let verify =
            |name: &str| self.read(git).args(["rev-parse", "-q", "--verify", name]).answer();
        // In two steps, since a suffix would become part of a revision such as `:/words`.
        match verify(revision)? {
            Some(object) => verify(&format!("{object}^{{commit}}")),
            None => Ok(None),
        }
    }

    /// The branch that is checked out, if any.
    pub fn branch(&self, git: &Git) -> io::Result<Option<String>> {
        let head = self.read(git).args(["symbolic-ref", "-q", "HEAD"]).answer()?;
        Ok(head.and_then(|name| name.strip_prefix("refs/heads/").map(str::to_owned)))
    }

    pub(super) fn setting(&self, git: &Git, key: &str) -> io::Result<Option<String>> {
        self.read(git).args(["config", "--get", key]).answer()
    }

    /// The tracked and the unignored paths below `inside`, from there. A repository within this one
    /// is a single path. `None` if the directory is itself ignored.
    pub fn files(&self, git: &Git, inside: &Path) -> io::Result<Option<Vec<PathBuf>>> {
        let read = || self.read(git).work_tree(&self.top);
        let is_top = inside.as_os_str().is_empty();
        let here = Path::new(".").join(inside).join("");
        let listed = read()
            .args(["--literal-pathspecs", "ls-files", "-z", "--cached", "--others"])
            .args(["--exclude-standard", "--"])
            .args([&here])
            .bytes()?;
        if listed.is_empty()
            && !is_top
            && read().args(["check-ignore", "--"]).args([&here]).answer()?.is_some()
        {
            return Ok(None);
        }
        let below = |field| Some(path_of(field).strip_prefix(inside).ok()?.to_owned());
        Ok(Some(fields(&listed).filter_map(below).collect()))
    }

    /// Where its submodules are, whether or not they are checked out.
    pub fn submodules(&self, git: &Git) -> io::Result<Vec<PathBuf>> {
        if !self.top.join(".gitmodules").exists() {
            return Ok(Vec::new());
        }
        let listed = self.read(git).work_tree(&self.top).args(["ls-files", "-z", "-s"]).bytes()?;
        let links = fields(&listed).filter(|entry| entry.starts_with(b"160000 "));
        Ok(links
            .filter_map(|entry| entry.splitn(2, |byte| *byte == b'\t').nth(1))
            .map(path_of)
            .collect())
    }

    /// The tracked paths that a sparse checkout keeps off the disk.
    pub fn sparse_files(&self, git: &Git) -> io::Result<Vec<PathBuf>> {
        if !self.own.join("info/sparse-checkout").exists() {
            return Ok(Vec::new());
        }
        let listed = self.read(git).work_tree(&self.top).args(["ls-files", "-z", "-t"]).bytes()?;
        let skipped = fields(&listed).filter_map(|field| field.strip_prefix(b"S ")).map(path_of);
        Ok(skipped.filter(|path| self.top.join(path).symlink_metadata().is_err()).collect())
    }
}
