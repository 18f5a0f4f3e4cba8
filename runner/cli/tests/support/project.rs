//! A temporary project, in which the real binary sees nothing of the machine's own set-up.

#![allow(clippy::disallowed_methods, reason = "the tests find their own tools on the machine")]

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Display;
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::process::signal;
use super::{Outcome, wait_until};

/// All that is on a project's PATH, so that no installed coding client can be found.
const UTILITIES: &str = "sh cat chmod cp env head ln ls mkdir mkfifo mv rm sleep touch tr wc";

/// The sandboxes that are tested. Bubblewrap needs an install, so `.ci/env` asks for it.
pub fn sandboxes() -> &'static [&'static str] {
    match std::env::var_os("PROOFMARK_TEST_BUBBLEWRAP") {
        Some(_) => &["landlock", "bubblewrap"],
        None => &["landlock"],
    }
}

/// A path in this checkout.
pub fn repository(path: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path);
    path.canonicalize().unwrap_or_else(|error| panic!("{path:?}: {error}")).display().to_string()
}

/// The runtime entry for `fixtures/agents/NAME.sh`. The entry is named for the whole invocation,
/// whose further words are the agent's arguments.
pub fn agent(invocation: &str) -> Value {
    let mut words = invocation.split(' ');
    let script = repository(&format!("fixtures/agents/{}.sh", words.next().unwrap()));
    let command: Vec<&str> = ["sh", &script].into_iter().chain(words).collect();
    let env = json!({"AGENT_TOOL": agent_tool()});
    json!({"name": invocation.replace(' ', "-"), "backend": "acp", "config": {"command": command, "env": env}})
}

/// Built here and not as an example, which `cargo test --test NAME` would leave out.
fn agent_tool() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let version = hasher.hash_one(include_str!("agent_tool.rs"));
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let program = folder.join(format!("agent-tool-{version:x}"));
        if !program.exists() {
            let staging = TempDir::new_in(folder).unwrap();
            let staged = staging.path().join("agent-tool");
            let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
            rustc.arg(repository("runner/cli/tests/support/agent_tool.rs"));
            assert!(rustc.args(["--edition=2024", "-o"]).arg(&staged).status().unwrap().success());
            fs::rename(staged, &program).unwrap();
        }
        program
    })
}

pub struct Project {
    root: Arc<TempDir>,
    directory: PathBuf,
    binary: PathBuf,
    environment: BTreeMap<String, OsString>,
    is_bare: bool,
}

impl Project {
    /// Beside the project's own directory are `../home`, `../tmp`, `../cache` and `../bin`.
    pub fn new() -> Self {
        let root = TempDir::new().unwrap();
        let folder = |name: &str| {
            let path = root.path().canonicalize().unwrap().join(name);
            fs::create_dir(&path).unwrap();
            path
        };
        let folders =
            [("HOME", "home"), ("TMPDIR", "tmp"), ("PROOFMARK_HOME", "cache"), ("PATH", "bin")];
        let environment = folders.map(|(name, place)| (name.into(), folder(place).into())).into();
        let binary = env!("CARGO_BIN_EXE_proofmark").into();
        let project = Self {
            directory: folder("project"),
            binary,
            environment,
            root: Arc::new(root),
            is_bare: false,
        };
        UTILITIES.split(' ').fold(project, Self::with_program)
    }

    /// Makes `auto` this one of [`sandboxes`], in a regrade too.
    pub fn under(self, sandbox: &str) -> Self {
        if sandbox == "bubblewrap" { self.with_program("bwrap") } else { self }
    }

    /// Puts one more of the machine's programs on the project's PATH.
    pub fn with_program(self, name: &str) -> Self {
        let path = std::env::var_os("PATH").unwrap();
        let mut places = std::env::split_paths(&path)
            .filter(|bin| !bin.ends_with("shims"))
            .map(|bin| bin.join(name));
        symlink(places.find(|place| place.is_file()).expect(name), self.path("../bin").join(name))
            .unwrap();
        self
    }

    /// Passes `--sandbox none`, for a test whose agents reach outside or that is about running bare.
    pub fn bare(self) -> Self {
        Self { is_bare: true, ..self }
    }

    /// Runs another build of `proofmark` in place of this checkout's.
    pub fn with_binary(self, binary: impl Into<PathBuf>) -> Self {
        Self { binary: binary.into(), ..self }
    }

    /// Sets a variable of the caller's.
    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.environment.insert(name.into(), value.into());
        self
    }

    pub fn path(&self, path: &str) -> PathBuf {
        match path.strip_prefix("../") {
            Some(beside) => self.directory.with_file_name(beside),
            None => self.directory.join(path),
        }
    }

    pub fn write(&self, path: &str, content: impl Display) -> &Self {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content.to_string()).unwrap();
        self
    }

    /// Copies the contents of a directory to `path`, beside whatever is there.
    pub fn copy(&self, directory: &str, path: &str) {
        fs::create_dir_all(self.path(path)).unwrap();
        let mut copy = Command::new("cp");
        copy.arg("-R").arg(format!("{directory}/.")).arg(self.path(path));
        assert!(copy.status().unwrap().success(), "{copy:?}");
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    /// Writes YAML text, or a JSON value, as `suite.yaml`, and runs it.
    pub fn run(&self, suite: impl Display) -> Outcome {
        self.run_with(suite, &[])
    }

    pub fn run_with(&self, suite: impl Display, options: &[&str]) -> Outcome {
        self.write("suite.yaml", suite).proofmark(&[&["run", "suite.yaml"], options].concat())
    }

    pub fn proofmark(&self, arguments: &[&str]) -> Outcome {
        self.start(arguments).finish()
    }

    pub fn start(&self, arguments: &[&str]) -> Running {
        self.start_as(Command::new(&self.binary), arguments)
    }

    /// Runs the binary as the last argument of `wrapper`, a line for `sh` that sets its limits.
    pub fn proofmark_under(&self, wrapper: &str, arguments: &[&str]) -> Outcome {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &format!("{wrapper} \"$@\""), "sh"]).arg(&self.binary);
        self.start_as(shell, arguments).finish()
    }

    fn start_as(&self, mut command: Command, arguments: &[&str]) -> Running {
        // Files, unlike pipes, neither fill up nor stay open for a stray child.
        let streams = TempDir::new().unwrap();
        let file = |name: &str| File::create(streams.path().join(name)).unwrap();

        command.args(arguments).current_dir(&self.directory).env_clear().envs(&self.environment);
        let takes_sandbox = matches!(
            arguments.first(),
            Some(&("run" | "regrade" | "doctor" | "explain" | "probe"))
        );
        if self.is_bare && takes_sandbox && !arguments.contains(&"--resume") {
            command.args(["--sandbox", "none"]);
        }
        command.stdin(Stdio::null()).stdout(file("stdout")).stderr(file("stderr"));
        let option = |name: &str, default: &str| {
            let given = arguments.windows(2).find(|pair| pair[0] == name);
            self.path(given.map_or(default, |pair| pair[1]))
        };
        Running {
            child: command.spawn().unwrap(),
            streams,
            root: self.root.clone(),
            store: option("--store", ".proofmark"),
            out: option("--out", ".proofmark/reports"),
        }
    }
}

pub struct Running {
    child: Child,
    streams: TempDir,
    root: Arc<TempDir>,
    store: PathBuf,
    out: PathBuf,
}

impl Running {
    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        fs::read_to_string(self.streams.path().join("stdout")).unwrap()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(self.streams.path().join("stderr")).unwrap()
    }

    pub fn signal(&self, number: i32) {
        assert!(signal(self.child.id() as i32, number));
    }

    pub fn finish(mut self) -> Outcome {
        wait_until("proofmark exits", || self.child.try_wait().unwrap().is_some());
        let text = |name: &str| fs::read_to_string(self.streams.path().join(name)).unwrap();
        let summary = fs::read(self.out.join("summary.json"));
        Outcome {
            code: self.child.wait().unwrap().code(),
            stdout: text("stdout"),
            stderr: text("stderr"),
            summary: summary.map_or(Value::Null, |bytes| serde_json::from_slice(&bytes).unwrap()),
            store: self.store.clone(),
            out: self.out.clone(),
            _root: self.root.clone(),
        }
    }
}

impl Drop for Running {
    /// A failed test leaves no process behind.
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
