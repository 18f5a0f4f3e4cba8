//! Docker or Podman, through its own command.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use proofmark_spec::HostEnv;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};

use crate::clock::within;
use crate::error::Unavailable;
use crate::supervisor::{Line, Lines};

/// Names the engine's command, in place of the first of `docker` and `podman` that answers.
const VARIABLE: &str = "PROOFMARK_CONTAINER_ENGINE";

/// The limit on anything but a pull, a build or a commit.
pub(super) const PATIENCE: Duration = Duration::from_secs(120);

/// How much of a command's output explains its failure.
const LAST_LINES: usize = 12;
const MAX_LINE_BYTES: usize = 2000;

/// An engine that answers.
#[derive(Debug)]
pub struct Engine {
    /// Such as `podman 4.3.1`.
    pub title: String,
    pub is_rootless: bool,
    /// Whether it can hold a container to limits on CPU, memory and processes.
    pub applies_limits: bool,
    pub(super) is_podman: bool,
    pub(super) cpus: f64,
    program: PathBuf,
    host: HostEnv,
}

/// An engine's command. If it is dropped it is asked to stop, so that it can tidy up.
pub(super) struct Running(pub Child);

impl Engine {
    pub(crate) async fn find(host: &HostEnv) -> Result<Self, Unavailable> {
        let names = host.variable(VARIABLE).map_or(vec!["docker", "podman"], |name| vec![name]);
        let mut refusals = Vec::new();
        for program in names.iter().filter_map(|name| host.find_program(name)) {
            match Self::ask(program, host).await {
                Ok(engine) => return Ok(engine),
                Err(refusal) => refusals.push(refusal),
            }
        }
        let joined = |part: fn(&Unavailable) -> &str, word| {
            Vec::from_iter(refusals.iter().map(part)).join(word)
        };
        Err(match refusals.is_empty() {
            true => Unavailable {
                cause: format!("a container needs {} on PATH", names.join(" or ")),
                fix: "install Docker or Podman, as with `apt-get install podman`".into(),
            },
            false => Unavailable {
                cause: joined(|one| &one.cause, "; "),
                fix: joined(|one| &one.fix, "; or "),
            },
        })
    }

    async fn ask(program: PathBuf, host: &HostEnv) -> Result<Self, Unavailable> {
        let name = program.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let (title, host) = (name.clone(), host.clone());
        let unknown = Self {
            title,
            is_rootless: false,
            applies_limits: false,
            is_podman: false,
            cpus: 1.0,
            program,
            host,
        };
        let refusal = |cause: &str, fix: &str| Unavailable {
            cause: format!("{name} {cause}"),
            fix: fix.into(),
        };
        let silent = |said: &str| {
            let fix = match said.to_lowercase() {
                said if said.contains("permission denied") && name == "docker" => {
                    "join the group `docker`, or use rootless Docker or Podman".to_owned()
                }
                _ if name == "docker" => {
                    "start Docker, as with `sudo systemctl start docker`".into()
                }
                _ => format!("make `{name} info` work"),
            };
            refusal(&format!("does not answer: {said}"), &fix)
        };
        let info =
            unknown.json(["info", "--format", "{{json .}}"]).await.map_err(|said| silent(&said))?;
        if let Some(error) = info["ServerErrors"][0].as_str() {
            return Err(silent(error));
        }
        let address = unknown.host.variable("DOCKER_HOST").filter(|_| info["host"].is_null());
        if !cfg!(target_os = "linux")
            || info["OperatingSystem"] == "Docker Desktop"
            || address.is_some_and(|address| address.starts_with("ssh:"))
        {
            let cause =
                "runs its containers on another kernel, which shares no socket with this one";
            return Err(refusal(cause, "run Proofmark on the Linux machine that has the engine"));
        }
        Ok(unknown.described_by(&info))
    }

    fn described_by(self, info: &Value) -> Self {
        let has = |list: &Value, word: &str| {
            list.as_array().is_some_and(|list| list.iter().any(|item| item == word))
        };
        let (host, is_podman) = (&info["host"], info["host"].is_object());
        let is_rootless =
            host["security"]["rootless"] == true || has(&info["SecurityOptions"], "name=rootless");
        let is_delegated =
            !is_rootless || host["cgroupVersion"] == "v2" || info["CgroupVersion"] == "2";
        let (title, has_controllers) = match is_podman {
            true => (
                format!("podman {}", info["version"]["Version"].as_str().unwrap_or_default()),
                ["cpu", "memory", "pids"].iter().all(|name| has(&host["cgroupControllers"], name)),
            ),
            false => (
                format!("docker {}", info["ServerVersion"].as_str().unwrap_or_default()),
                ["CpuCfsQuota", "MemoryLimit", "PidsLimit"].iter().all(|key| info[key] == true),
            ),
        };
        let cpus = host["cpus"].as_f64().or(info["NCPU"].as_f64()).unwrap_or(1.0);
        Self {
            title,
            is_rootless,
            applies_limits: is_delegated && has_controllers,
            is_podman,
            cpus,
            ..self
        }
    }

    /// Starts a command, with the caller's environment and so with their registries and logins.
    pub(super) fn start<T: AsRef<OsStr>>(
        &self,
        words: impl IntoIterator<Item = T>,
    ) -> Result<Running, String> {
        let mut command = Command::new(&self.program);
        command.args(words).env_clear().envs(self.host.variables());
        // An attestation holds the time, and would give each build of Docker's a new digest.
        command.env("BUILDX_NO_DEFAULT_ATTESTATIONS", "1");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Its own group keeps a terminal's Ctrl-C away, so that stopping stays in our hands.
        let spawned = command.process_group(0).spawn();
        spawned
            .map(Running)
            .map_err(|error| format!("cannot start {}: {error}", self.program.display()))
    }

    /// Runs a command, and gives its output or its complaint.
    pub(super) async fn output<T: AsRef<OsStr>>(
        &self,
        words: impl IntoIterator<Item = T>,
        limit: Duration,
    ) -> Result<String, String> {
        let (mut running, mut said) = (self.start(words)?, String::new());
        let mut stdout = running.0.stdout.take().expect("it is piped");
        let both =
            async { tokio::join!(stdout.read_to_string(&mut said), running.finish(&|_| {})).1 };
        within(limit, both).await.unwrap_or_else(|| Err(format!("no answer in {limit:?}")))?;
        Ok(said.trim().to_owned())
    }

    pub(super) async fn json<T: AsRef<OsStr>>(
        &self,
        words: impl IntoIterator<Item = T>,
    ) -> Result<Value, String> {
        serde_json::from_str(&self.output(words, PATIENCE).await?)
            .map_err(|error| error.to_string())
    }
}

impl Running {
    /// Waits for it, and shows `watch` each line that it writes. The error is the last of those.
    pub async fn finish(&mut self, watch: &(dyn Fn(&str) + Sync)) -> Result<(), String> {
        let last = parking_lot::Mutex::new(VecDeque::new());
        let note = |line: String| {
            // Podman logs what it passes over.
            if !line.is_empty() && !line.contains("level=warning") {
                watch(&line);
                let mut last = last.lock();
                last.push_back(line);
                let surplus = last.len().saturating_sub(LAST_LINES);
                last.drain(..surplus);
            }
        };
        tokio::join!(
            each_line(self.0.stdout.take(), &note),
            each_line(self.0.stderr.take(), &note)
        );
        match self.0.wait().await.map_err(|error| error.to_string())? {
            status if status.success() => Ok(()),
            status if last.lock().is_empty() => Err(format!("the engine ended with {status}")),
            _ => Err(Vec::from(last.into_inner()).join("\n")),
        }
    }
}

async fn each_line(stream: Option<impl AsyncRead + Unpin>, note: &impl Fn(String)) {
    let Some(mut lines) = stream.map(|stream| Lines::new(stream, MAX_LINE_BYTES)) else { return };
    while let Some(line) = lines.next().await {
        if let Line::Whole(line) = line {
            note(String::from_utf8_lossy(&line).trim().to_owned());
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // A child that has not been reaped still has its id, so no other process can get the signal.
        if let Some(pid) = self.0.id().and_then(|id| Pid::from_raw(id as i32)) {
            // Podman alone would leave a build's step running.
            let _ = kill_process_group(pid, Signal::TERM);
        }
    }
}
