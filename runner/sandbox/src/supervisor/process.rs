//! The runner's hold on one supervised program.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Read, Seek};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tokio::net::unix::pipe;
use tokio::process::{Child, ChildStderr, ChildStdout, Command};
use tokio_util::task::TaskTracker;

use super::channel::{Ending, Exit, HELPER_ARGUMENT, Order, Report};
use crate::descriptors;
use crate::error::Error;
use crate::files::{HostPath, SandboxPath};
use crate::jail::Rules;

/// The helper needs at most its own grace and a sweep; past this it is stuck.
const HELPER_PATIENCE: Duration = Duration::from_secs(3);

/// What holds a program, as a backend decided it.
pub enum Confinement {
    None,
    /// Rules that the helper holds the program to.
    Rules(Rules),
    /// A command that makes a sandbox, and starts the words that follow `argv` inside it.
    Wrapper {
        argv: Vec<OsString>,
        /// Where the helper is found in there.
        helper: SandboxPath,
        rules: Rules,
    },
}

/// All that it takes to start a program.
pub(crate) struct Spawn<'a> {
    pub helper: &'a HostPath,
    pub confinement: Confinement,
    pub argv: &'a [String],
    /// Its whole environment.
    pub variables: BTreeMap<String, OsString>,
    pub directory: HostPath,
    pub lingers: bool,
    /// Takes over the stopping of a process that is dropped while it runs.
    pub stopping: &'a TaskTracker,
}

/// The standard streams of a program that takes input.
pub struct Pipes {
    pub stdin: pipe::Sender,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

/// A supervised program. Dropping it stops it, in the background.
pub struct Process {
    /// Taken only on drop.
    helper: Option<Child>,
    status: UnixStream,
    exit: Option<Exit>,
    stopping: TaskTracker,
}

impl Spawn<'_> {
    /// Starts a program whose standard input stays open.
    pub fn interactive(self) -> Result<(Process, Pipes), Error> {
        let (reader, writer) = io::pipe()?;
        let stdin = pipe::Sender::from_owned_fd(writer.into())?;
        let (process, stdout, stderr) = self.start(Some(reader.into()))?;
        Ok((process, Pipes { stdin, stdout, stderr }))
    }

    pub(super) fn start(
        self,
        input: Option<OwnedFd>,
    ) -> Result<(Process, ChildStdout, ChildStderr), Error> {
        let (status, helpers_end) = UnixStream::pair()?;
        if let Some(input) = &input {
            descriptors::send(status.as_fd(), input.as_fd())?;
        }
        let has_rules = !matches!(self.confinement, Confinement::None);
        if let Confinement::Rules(rules) | Confinement::Wrapper { rules, .. } = &self.confinement {
            descriptors::send(status.as_fd(), in_memory(rules)?.as_fd())?;
        }
        status.set_nonblocking(true)?;
        let parent = Some(std::process::id());
        let own = Order {
            has_input: input.is_some(),
            has_rules,
            lingers: self.lingers,
            ..Order::default()
        };
        let orders =
            |order: Order| [HELPER_ARGUMENT.to_owned(), serde_json::json!(order).to_string()];
        let mut command = Command::new(self.helper.as_os_str());
        match self.confinement {
            Confinement::None | Confinement::Rules(_) => {
                command.args(orders(Order { parent, ..own }))
            }
            Confinement::Wrapper { argv, helper, .. } => command
                .args(orders(Order { parent, wraps: true, ..Order::default() }))
                .args(argv)
                .arg(helper.as_os_str())
                .args(orders(own)),
        };
        command.args(self.argv).current_dir(&self.directory).env_clear().envs(self.variables);
        command.stdin(OwnedFd::from(helpers_end)).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Its own group keeps a terminal's Ctrl-C away, so that stopping stays in our hands.
        let spawned = command.process_group(0).spawn();
        let mut helper =
            spawned.map_err(|cause| Error::Helper { path: self.helper.to_path_buf(), cause })?;
        let (stdout, stderr) =
            helper.stdout.take().zip(helper.stderr.take()).expect("both are piped");
        let stopping = self.stopping.clone();
        Ok((Process { helper: Some(helper), status, exit: None, stopping }, stdout, stderr))
    }
}

/// The rules as a file that has no name, and takes no room on a disk.
fn in_memory(rules: &Rules) -> io::Result<std::fs::File> {
    #[cfg(target_os = "linux")]
    let mut file: std::fs::File =
        rustix::fs::memfd_create("rules", rustix::fs::MemfdFlags::CLOEXEC)?.into();
    #[cfg(not(target_os = "linux"))]
    let mut file = tempfile::tempfile()?;
    io::Write::write_all(&mut file, &serde_json::to_vec(rules)?)?;
    file.rewind()?;
    Ok(file)
}

impl Process {
    /// Waits until the program and all its descendants are gone. Safe to cancel.
    pub async fn wait(&mut self) -> Exit {
        let status = self.helper().wait().await;
        if self.exit.is_none() {
            self.exit = Some(self.read_report(status));
        }
        self.exit.clone().expect("it was just set")
    }

    /// Sends the program SIGINT.
    pub fn interrupt(&mut self) {
        signal(self.helper(), Signal::INT);
    }

    /// Sends the program SIGTERM, and a second later SIGKILL.
    pub async fn stop(&mut self) -> Exit {
        stop(self.helper()).await;
        self.wait().await
    }

    fn helper(&mut self) -> &mut Child {
        self.helper.as_mut().expect("taken only on drop")
    }

    /// Only a helper that ended in order is believed, and only about the program itself.
    fn read_report(&mut self, helper: io::Result<ExitStatus>) -> Exit {
        let mut said = Vec::new();
        // The helper is gone, so whatever it wrote is here, and waiting would add nothing.
        let _ = (&self.status).take(1 << 20).read_to_end(&mut said);
        let reports = serde_json::Deserializer::from_slice(&said).into_iter::<Report>();
        let cause = match (helper, reports.map_while(Result::ok).next()) {
            (Err(error), _) => format!("the helper cannot be waited for: {error}"),
            (Ok(status), _) if !status.success() => format!("the helper ended with {status}"),
            (Ok(_), Some(Report { of_wrapper: false, exit })) => return exit,
            (Ok(_), Some(Report { exit, .. })) => format!("the sandbox {}", exit.ending),
            (Ok(_), None) => "the helper gave no report; is it this version of Proofmark?".into(),
        };
        Ending::SupervisorLost(cause).into()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let running = self.helper.take().filter(|helper| helper.id().is_some());
        if let (Some(mut helper), Ok(runtime)) = (running, tokio::runtime::Handle::try_current()) {
            self.stopping.spawn_on(async move { stop(&mut helper).await }, &runtime);
        }
    }
}

async fn stop(helper: &mut Child) {
    signal(helper, Signal::TERM);
    // An agent may have stopped its parent.
    signal(helper, Signal::CONT);
    if tokio::time::timeout(HELPER_PATIENCE, helper.wait()).await.is_err() {
        let _ = helper.kill().await;
    }
}

/// A child that has not been reaped still has its id, so no other process can get the signal.
fn signal(helper: &Child, signal: Signal) {
    if let Some(pid) = helper.id().and_then(|id| Pid::from_raw(id as i32)) {
        let _ = kill_process(pid, signal);
    }
}
