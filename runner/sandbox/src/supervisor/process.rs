//! The runner's hold on one supervised program.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Read, Seek};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use rustix::process::Signal;
use tokio::net::unix::pipe;
use tokio::process::{ChildStderr, ChildStdout, Command};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::channel::{Ending, Exit, HELPER_ARGUMENT, Order, Passed, Report, Terms};
use super::handle::Helper;
use crate::container::{Link, Request, answer};
use crate::descriptors;
use crate::error::Error;
use crate::files::{HostPath, SandboxPath};
use crate::jail::Rules;

/// What holds a program, as a backend decided it.
pub enum Confinement {
    None,
    /// Rules that the helper holds the program to.
    Rules(Rules),
    /// A command that makes a sandbox, and starts the words that follow `argv` inside it.
    Wrapper {
        argv: Vec<OsString>,
        passed: Vec<Passed>,
        /// Where the helper is found in there.
        helper: SandboxPath,
        rules: Rules,
    },
    Container(Inside),
}

/// How a program starts in a container.
pub struct Inside {
    pub(crate) link: Link,
    /// The words that start the helper there.
    pub helper: Vec<String>,
    pub(crate) terms: Terms,
    pub rules: Option<Rules>,
    /// What it leaves running goes on.
    pub keeps: bool,
}

/// All that it takes to start a program.
pub(crate) struct Spawn<'a> {
    pub helper: &'a HostPath,
    pub confinement: Confinement,
    pub argv: Vec<String>,
    /// Its whole environment.
    pub variables: BTreeMap<String, OsString>,
    pub directory: HostPath,
    pub lingers: bool,
    /// Takes over the stopping of a process that is dropped while it runs.
    pub stopping: &'a TaskTracker,
    /// Given up once the program and its descendants are gone.
    pub occupancy: TaskTrackerToken,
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
    helper: Option<Helper>,
    status: UnixStream,
    exit: Option<Exit>,
    stopping: TaskTracker,
    occupancy: Option<TaskTrackerToken>,
}

impl Spawn<'_> {
    /// Starts a program whose standard input stays open.
    pub async fn interactive(self) -> Result<(Process, Pipes), Error> {
        let (reader, writer) = io::pipe()?;
        let stdin = pipe::Sender::from_owned_fd(writer.into())?;
        let (process, stdout, stderr) = self.start(Some(reader.into())).await?;
        Ok((process, Pipes { stdin, stdout, stderr }))
    }

    pub(crate) async fn start(
        self,
        input: Option<OwnedFd>,
    ) -> Result<(Process, ChildStdout, ChildStderr), Error> {
        let (status, helpers_end) = UnixStream::pair()?;
        if let Some(input) = &input {
            descriptors::send(status.as_fd(), input.as_fd())?;
        }
        let order = Order {
            has_input: input.is_some(),
            is_terminal: input.as_ref().is_some_and(io::IsTerminal::is_terminal),
            lingers: self.lingers,
            ..Order::default()
        };
        if let Confinement::Container(inside) = self.confinement {
            let (helper, stdout, stderr) =
                inside.start(order, self.argv, &status, helpers_end).await?;
            status.set_nonblocking(true)?;
            let (stopping, occupancy) = (self.stopping.clone(), Some(self.occupancy));
            return Ok((
                Process { helper: Some(helper), status, exit: None, stopping, occupancy },
                stdout,
                stderr,
            ));
        }
        let has_rules = !matches!(self.confinement, Confinement::None);
        if let Confinement::Rules(rules) | Confinement::Wrapper { rules, .. } = &self.confinement {
            descriptors::send(status.as_fd(), in_memory(rules)?.as_fd())?;
        }
        status.set_nonblocking(true)?;
        let parent = Some(std::process::id());
        let own = Order { has_rules, ..order };
        let mut command = Command::new(self.helper.as_os_str());
        match self.confinement {
            Confinement::Wrapper { argv, passed, helper, .. } => command
                .args(orders(Order { parent, wraps: true, passed, ..Order::default() }))
                .args(argv)
                .arg(helper.as_os_str())
                .args(orders(own)),
            _ => command.args(orders(Order { parent, ..own })),
        };
        command.args(self.argv).current_dir(&self.directory).env_clear().envs(self.variables);
        command.stdin(OwnedFd::from(helpers_end)).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Its own group keeps a terminal's Ctrl-C away, so that stopping stays in our hands.
        let spawned = command.process_group(0).spawn();
        let mut helper =
            spawned.map_err(|cause| Error::Helper { path: self.helper.to_path_buf(), cause })?;
        let (stdout, stderr) =
            helper.stdout.take().zip(helper.stderr.take()).expect("both are piped");
        let (stopping, occupancy) = (self.stopping.clone(), Some(self.occupancy));
        let helper = Some(Helper::Child(helper));
        Ok((Process { helper, status, exit: None, stopping, occupancy }, stdout, stderr))
    }
}

impl Inside {
    async fn start(
        self,
        order: Order,
        argv: Vec<String>,
        status: &UnixStream,
        helpers_end: UnixStream,
    ) -> Result<(Helper, ChildStdout, ChildStderr), Error> {
        descriptors::send(status.as_fd(), in_memory(&self.terms)?.as_fd())?;
        if let Some(rules) = &self.rules {
            descriptors::send(status.as_fd(), in_memory(rules)?.as_fd())?;
        }
        let order =
            Order { has_terms: true, has_rules: self.rules.is_some(), keeps: self.keeps, ..order };
        let argv = self.helper.into_iter().chain(orders(order)).chain(argv).collect();
        let ((stdout, out), (stderr, err)) = (io::pipe()?, io::pipe()?);
        let ask = move || {
            let mut socket = self.link.open(&Request::Start { argv, user: self.terms.user })?;
            for stream in [helpers_end.as_fd(), out.as_fd(), err.as_fd()] {
                descriptors::send(socket.as_fd(), stream)?;
            }
            answer::<()>(&mut socket)?;
            socket.set_nonblocking(true).map(|()| socket)
        };
        let asked = tokio::task::spawn_blocking(ask).await.map_err(io::Error::other).flatten();
        let socket =
            asked.map_err(|error| Error::Container(format!("no program starts: {error}")))?;
        Ok((
            Helper::Contained(tokio::net::UnixStream::from_std(socket)?, None),
            ChildStdout::from_std(OwnedFd::from(stdout).into())?,
            ChildStderr::from_std(OwnedFd::from(stderr).into())?,
        ))
    }
}

fn orders(order: Order) -> [String; 2] {
    [HELPER_ARGUMENT.to_owned(), serde_json::json!(order).to_string()]
}

/// A message as a file that has no name, and takes no room on a disk.
fn in_memory(message: &impl serde::Serialize) -> io::Result<std::fs::File> {
    #[cfg(target_os = "linux")]
    let mut file: std::fs::File =
        rustix::fs::memfd_create("rules", rustix::fs::MemfdFlags::CLOEXEC)?.into();
    #[cfg(not(target_os = "linux"))]
    let mut file = tempfile::tempfile()?;
    io::Write::write_all(&mut file, &serde_json::to_vec(message)?)?;
    file.rewind()?;
    Ok(file)
}

impl Process {
    /// Waits until the program and all its descendants are gone. Safe to cancel.
    pub async fn wait(&mut self) -> Exit {
        let status = self.helper().wait().await;
        if self.exit.is_none() {
            let exit = self.read_report(status);
            let occupancy = self.occupancy.take();
            // With no helper to end them, its descendants may live on.
            if matches!(exit.ending, Ending::SupervisorLost(_)) {
                std::mem::forget(occupancy);
            }
            self.exit = Some(exit);
        }
        self.exit.clone().expect("it was just set")
    }

    /// Sends the program SIGINT.
    pub fn interrupt(&mut self) {
        self.helper().signal(Signal::INT);
    }

    /// Sends the program SIGTERM, and a second later SIGKILL.
    pub async fn stop(&mut self) -> Exit {
        self.helper().stop().await;
        self.wait().await
    }

    fn helper(&mut self) -> &mut Helper {
        self.helper.as_mut().expect("taken only on drop")
    }

    /// Only a helper that ended in order is believed, and only about the program itself.
    fn read_report(&mut self, helper: Result<(), String>) -> Exit {
        let mut said = Vec::new();
        // The helper is gone, so whatever it wrote is here, and waiting would add nothing.
        let _ = (&self.status).take(1 << 20).read_to_end(&mut said);
        let reports = serde_json::Deserializer::from_slice(&said).into_iter::<Report>();
        let cause = match (helper, reports.map_while(Result::ok).next()) {
            (Err(cause), _) => cause,
            (Ok(()), Some(Report { of_wrapper: false, exit })) => return exit,
            (Ok(()), Some(Report { exit, .. })) => format!("the sandbox {}", exit.ending),
            (Ok(()), None) => "the helper gave no report; is it this version of Proofmark?".into(),
        };
        Ending::SupervisorLost(cause).into()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let running = self.helper.take().filter(Helper::is_running);
        if let (Some(mut helper), Ok(runtime)) = (running, tokio::runtime::Handle::try_current()) {
            let occupancy = self.occupancy.take();
            let stop = async move {
                helper.stop().await;
                drop(occupancy);
            };
            self.stopping.spawn_on(stop, &runtime);
        }
    }
}
