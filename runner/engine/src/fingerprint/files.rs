//! Digests of files and trees, each taken once a run.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use parking_lot::Mutex;
use proofmark_evidence::{Digest, Redactor};
use proofmark_sandbox::content_digest;
use proofmark_spec::HostEnv;
use rayon::prelude::*;
use serde::Serialize;
use sha2::{Digest as _, Sha256};
use tokio::sync::OnceCell;
use walkdir::{DirEntry, WalkDir};

use super::beside::Beside;
use super::program::Programs;

/// A named directory or a mount may be a whole toolchain. Past these it counts as unknown.
const NAMED_LIMIT: Limit = Limit { entries: 10_000, bytes: 256 << 20 };
const WHOLE_LIMIT: Limit = Limit { entries: 1_000_000, bytes: u64::MAX };

/// What running a script leaves beside it.
const LITTER: [&str; 4] = [".git", ".proofmark", "__pycache__", ".pytest_cache"];

/// Something on this machine that a trial rests on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Input {
    /// A file or a directory, all of which counts.
    Whole(PathBuf),
    /// The run's copy of a workspace; or its source, less what is private, if no copy could be made.
    Workspace(PathBuf),
    /// What a command names, from a suite in this directory.
    Named { path: PathBuf, suite: PathBuf },
    /// What a sandbox is shown.
    Mount(PathBuf),
    /// The commit that a revision names in a local repository.
    Commit { repository: PathBuf, revision: String },
    /// An executable, and the directory of its managed install.
    Program { path: PathBuf, install: Option<PathBuf> },
    /// An executable by itself.
    Executable(PathBuf),
}

/// What was found at an [`Input`].
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub(super) enum Content {
    Absent,
    /// It cannot be read, or is too large.
    Unknown,
    /// For a file of up to 1 GiB with no secret in it, the digest is its SHA-256.
    Read {
        digest: Digest,
        executable: bool,
    },
}

/// The contents that have been read.
pub(super) struct Hashes {
    pub beside: Beside,
    programs: Programs,
    found: Mutex<HashMap<Input, Arc<OnceCell<Content>>>>,
}

impl Hashes {
    pub fn new(host: &HostEnv) -> Self {
        Self { beside: Beside::new(host), programs: Programs::new(host), found: Mutex::default() }
    }

    pub async fn read(
        &self,
        input: Input,
        private: &BTreeSet<PathBuf>,
        redactor: &Redactor,
    ) -> Content {
        let cell = self.found.lock().entry(input.clone()).or_default().clone();
        let read = || async {
            let private = match &input {
                Input::Workspace(root) | Input::Named { path: root, .. } | Input::Mount(root) => {
                    let below = private.range(root.clone()..);
                    below.take_while(|path| path.starts_with(root)).cloned().collect()
                }
                _ => BTreeSet::new(),
            };
            let (reader, programs) =
                (Reader { private, redactor: redactor.clone() }, self.programs.clone());
            match tokio::task::spawn_blocking(move || reader.read(&input, &programs)).await {
                Ok(Ok(content)) => content,
                Ok(Err(_)) | Err(_) => Content::Unknown,
            }
        };
        *cell.get_or_init(|| Box::pin(read())).await
    }
}

#[derive(Clone, Copy)]
struct Limit {
    entries: usize,
    bytes: u64,
}

struct Reader {
    private: BTreeSet<PathBuf>,
    redactor: Redactor,
}

impl Reader {
    fn read(&self, input: &Input, programs: &Programs) -> io::Result<Content> {
        let plain = |digest| Content::Read { digest, executable: false };
        let (path, limit) = match input {
            Input::Commit { repository, revision } => {
                return commit(repository, revision).map(plain);
            }
            Input::Program { path, install } => {
                return programs
                    .digest(path, install.as_deref(), |file| self.file(file))
                    .map(plain);
            }
            Input::Executable(path) => {
                return programs.content(path, |it| self.file(it)).map(plain);
            }
            Input::Whole(path) | Input::Workspace(path) => (path, WHOLE_LIMIT),
            Input::Named { path, .. } | Input::Mount(path) => (path, NAMED_LIMIT),
        };
        let found = match fs::metadata(path) {
            Ok(found) => found,
            Err(error) => {
                return match error.kind() {
                    ErrorKind::NotFound
                    | ErrorKind::NotADirectory
                    | ErrorKind::InvalidFilename
                    | ErrorKind::InvalidInput => Ok(Content::Absent),
                    _ => Err(error),
                };
            }
        };
        if found.is_file() && found.len() <= limit.bytes {
            return Ok(Content::Read {
                digest: self.file(path)?,
                executable: is_executable(&found),
            });
        } else if !found.is_dir() {
            return Ok(Content::Unknown);
        }
        let is_litter = |path: &Path| LITTER.iter().any(|name| path.ends_with(name));
        let digest = match input {
            // One that holds the suite, or is elsewhere on the machine, holds much that is no input.
            Input::Named { suite, .. }
                if suite.parent().is_none()
                    || !path.starts_with(suite)
                    || suite.starts_with(path.canonicalize()?) =>
            {
                return Ok(Content::Unknown);
            }
            Input::Named { .. } => self.tree(path, limit, is_litter),
            Input::Mount(_) => {
                self.tree(path, limit, |path| is_litter(path) || self.private.contains(path))
            }
            _ => self.tree(path, limit, |path| self.private.contains(path)),
        };
        digest.map(plain)
    }

    /// Of each entry's path, kind and content. Of a mode, only the executable bit counts, since
    /// the rest follows the umask of whoever checked it out.
    fn tree(
        &self,
        root: &Path,
        limit: Limit,
        left_out: impl Fn(&Path) -> bool,
    ) -> io::Result<Digest> {
        let (mut entries, mut bytes) = (Vec::new(), 0_u64);
        let mut walk = WalkDir::new(root).min_depth(1).sort_by_file_name().into_iter();
        while let Some(entry) = walk.next().transpose()? {
            let is_wanted = !left_out(entry.path());
            if entry.file_type().is_dir() && (!is_wanted || entry.file_name() == ".git") {
                walk.skip_current_dir();
            }
            if is_wanted {
                bytes = bytes.saturating_add(entry.metadata()?.len());
                entries.push(entry);
            }
            if entries.len() > limit.entries || bytes > limit.bytes {
                return Err(ErrorKind::FileTooLarge.into());
            }
        }
        let lines = entries.par_iter().map(|entry| {
            let path = entry.path().strip_prefix(root).map_err(io::Error::other)?;
            let path = self.redactor.bytes(path.as_os_str().as_bytes());
            Ok([&path[..], b"\0", self.describe(entry)?.as_bytes(), b"\0"].concat())
        });
        Ok(Digest::of(&lines.collect::<io::Result<Vec<_>>>()?.concat()))
    }

    fn describe(&self, entry: &DirEntry) -> io::Result<String> {
        let (path, kind) = (entry.path(), entry.file_type());
        Ok(if kind.is_file() {
            format!("file {} {}", is_executable(&entry.metadata()?), self.file(path)?)
        } else if kind.is_symlink() {
            format!("link {}", self.redactor.text(&fs::read_link(path)?.to_string_lossy()))
        } else if !kind.is_dir() {
            "special".into()
        } else if entry.file_name() == ".git" {
            format!("repository {}", head(path))
        } else {
            "directory".into()
        })
    }

    /// The SHA-256 of a file as the evidence would hold it, in bounded memory.
    fn file(&self, path: &Path) -> io::Result<Digest> {
        const CHUNK: u64 = 1 << 20;
        const LONGEST_LINE: u64 = 64 << 20;
        // It may be all holes, and too long to read through.
        const LARGEST: u64 = 1 << 30;
        if fs::metadata(path)?.len() > LARGEST {
            return content_digest(path);
        } else if self.redactor.is_empty() {
            return Ok(Digest::of_file(path)?.0);
        }
        let (mut file, mut hasher) = (BufReader::new(File::open(path)?), Sha256::new());
        let mut chunk = Vec::new();
        while file.by_ref().take(CHUNK).read_to_end(&mut chunk)? > 0 {
            // Each line of a secret is redacted by itself, so a chunk may end where a line does.
            file.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut chunk)?;
            hasher.update(self.redactor.bytes(&chunk));
            chunk.clear();
        }
        let hex: String = hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(serde_json::from_value(hex.into())?)
    }
}

fn is_executable(file: &fs::Metadata) -> bool {
    file.permissions().mode() & 0o100 != 0
}

/// The branch and the commit that are checked out. The rest of `.git` differs between two clones,
/// and changes with every `git status`.
fn head(git: &Path) -> String {
    let read = |name: &str| fs::read_to_string(git.join(name)).unwrap_or_default();
    let head = read("HEAD");
    let Some(branch) = head.trim().strip_prefix("ref: ") else { return head };
    let (loose, packed) = (read(branch), read("packed-refs"));
    let packed = packed.lines().filter_map(|line| line.strip_suffix(branch)?.strip_suffix(' '));
    format!("{branch} {}", loose.lines().chain(packed).next().unwrap_or_default())
}

fn commit(repository: &Path, revision: &str) -> io::Result<Digest> {
    if [40, 64].contains(&revision.len()) && revision.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(Digest::of(format!("{revision}\n").as_bytes()));
    }
    let mut git = Command::new("git");
    git.args(["rev-parse", "--verify", &format!("{revision}^{{commit}}")]);
    // A git hook sets these, and they would point the command at its repository.
    for name in ["GIT_DIR", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"] {
        git.env_remove(name);
    }
    let output = git.current_dir(repository).stdin(Stdio::null()).output()?;
    if !output.status.success() {
        return Err(ErrorKind::NotFound.into());
    }
    Ok(Digest::of(&output.stdout))
}
