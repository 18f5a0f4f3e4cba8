//! Runs git, from a thread that may block.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;

use proofmark_evidence::Redactor;
use proofmark_spec::HostEnv;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::runtime::Handle;
use tokio_util::sync::{CancellationToken, DropGuard};

const PATIENCE: Duration = Duration::from_secs(600);

/// A git hook sets some of these, and they would point every command at its repository.
const UNSET: [&str; 12] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_NAMESPACE",
    "GIT_SHALLOW_FILE",
    "GIT_GRAFT_FILE",
    "GIT_GLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_LITERAL_PATHSPECS",
];

/// No command of a repository's choosing runs, and nothing is left running.
const SETTINGS: [&str; 5] = [
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
    "core.autocrlf=false",
    "gc.auto=0",
    "maintenance.auto=false",
];

/// The caller's git.
#[derive(Clone)]
pub(crate) struct Git {
    program: PathBuf,
    runtime: Handle,
    stop: CancellationToken,
}

/// One command, before it runs.
pub(crate) struct Call<'a> {
    git: &'a Git,
    command: Command,
    input: Vec<u8>,
}

impl Git {
    /// The one on PATH. `stop` kills whichever command is running.
    pub fn find(host: &HostEnv, stop: CancellationToken) -> Option<Self> {
        Some(Self { program: host.find_program("git")?, runtime: Handle::current(), stop })
    }

    pub fn required(git: Option<&Self>) -> io::Result<&Self> {
        git.ok_or_else(|| io::Error::other("git is not on PATH"))
    }

    /// The same git, for work that stops when the guard is dropped.
    pub fn guarded(git: Option<&Self>) -> (Option<Self>, DropGuard) {
        let stop = CancellationToken::new();
        (git.map(|git| Self { stop: stop.clone(), ..git.clone() }), stop.drop_guard())
    }

    /// With the caller's settings and credentials, which a private repository needs.
    pub(crate) fn as_caller(&self, directory: &Path) -> Call<'_> {
        let mut command = Command::new(&self.program);
        command.current_dir(directory).kill_on_drop(true);
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        for name in UNSET {
            command.env_remove(name);
        }
        command.envs([
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
        ]);
        Call { git: self, command, input: Vec::new() }
    }

    /// In a repository of our own making, which the caller's settings must not shape.
    pub(crate) fn within(&self, git_directory: &Path) -> Call<'_> {
        let mut call = self.as_caller(git_directory).env("GIT_DIR", git_directory);
        call.command.env_remove("GIT_CONFIG_COUNT").env_remove("GIT_CONFIG_PARAMETERS");
        call.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1")
    }
}

impl Call<'_> {
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn work_tree(mut self, directory: &Path) -> Self {
        self.command.current_dir(directory);
        self.env("GIT_WORK_TREE", directory)
    }

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    /// What it prints. Its failure is an error, in git's own words.
    pub fn bytes(self) -> io::Result<Vec<u8>> {
        let output = self.output()?;
        if output.status.success() { Ok(output.stdout) } else { Err(complaint(&output)) }
    }

    pub fn run(self) -> io::Result<()> {
        self.bytes().map(drop)
    }

    pub fn text(self) -> io::Result<String> {
        self.bytes().map(|bytes| trimmed(&bytes))
    }

    /// The answer to a question, or `None` where git exits 1 to say that there is none.
    pub fn answer(self) -> io::Result<Option<String>> {
        let output = self.output()?;
        match output.status.code() {
            Some(0) => Ok(Some(trimmed(&output.stdout))),
            Some(1) => Ok(None),
            _ => Err(complaint(&output)),
        }
    }

    /// Whether what it prints has a secret in it. That may be too much to hold at once.
    pub fn prints_secret(self, redactor: &Redactor) -> io::Result<bool> {
        const PIECE_BYTES: u64 = 1 << 20;
        let Self { git, mut command, .. } = self;
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let search = async {
            let mut child = command.spawn()?;
            let (mut stdout, mut unread) = (child.stdout.take().expect("it is piped"), Vec::new());
            while (&mut stdout).take(PIECE_BYTES).read_to_end(&mut unread).await? > 0 {
                if redactor.finds(&unread) {
                    return Ok(true);
                }
                unread.drain(..redactor.without_partial_secret(&unread).len());
            }
            match child.wait().await? {
                status if status.success() => Ok(false),
                status => Err(io::Error::other(format!("git ended with {status}"))),
            }
        };
        let run = async { tokio::time::timeout(PATIENCE, search).await? };
        let ended = git.runtime.block_on(git.stop.run_until_cancelled(run));
        ended.unwrap_or_else(|| Err(io::ErrorKind::Interrupted.into()))
    }

    fn output(self) -> io::Result<Output> {
        let Self { git, mut command, input } = self;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let run = async {
            let mut child = command
                .spawn()
                .map_err(|error| io::Error::other(format!("cannot start git: {error}")))?;
            let mut stdin = child.stdin.take().expect("it is piped");
            // A command that stops reading says why itself.
            let feed = async move { drop(stdin.write_all(&input).await) };
            let ended = async { tokio::join!(feed, child.wait_with_output()).1 };
            let late = |_| io::Error::other(format!("git took more than {PATIENCE:?}"));
            tokio::time::timeout(PATIENCE, ended).await.map_err(late)?
        };
        let ended = git.runtime.block_on(git.stop.run_until_cancelled(run));
        ended.unwrap_or_else(|| Err(io::ErrorKind::Interrupted.into()))
    }
}

/// The fields of what a command prints under `-z`.
pub(super) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|field| !field.is_empty())
}

pub(super) fn path_of(bytes: &[u8]) -> PathBuf {
    Path::new(OsStr::from_bytes(bytes)).components().collect()
}

fn trimmed(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim().to_owned()
}

fn complaint(output: &Output) -> io::Error {
    match trimmed(&output.stderr) {
        said if said.is_empty() => io::Error::other(format!("git ended with {}", output.status)),
        said => io::Error::other(said),
    }
}
