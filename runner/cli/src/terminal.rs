//! Joins the user's own streams to a program in a sandbox.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::OwnedFd;

use proofmark_sandbox::{Ending, Pipes, Process, Program, Sandbox};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Runs the program to its end, and returns its exit code. At a terminal it gets one of its own,
/// so that it can neither type into the user's nor read from that once it has ended.
pub async fn attach(
    sandbox: &Sandbox,
    program: &Program,
    cancel: &CancellationToken,
) -> Result<i32, String> {
    let ending = match io::stdin().is_terminal() && io::stdout().is_terminal() {
        true => on_terminal(sandbox, program, cancel).await,
        false => on_pipes(sandbox, program, cancel).await,
    };
    let ending = ending.map_err(|error| error.to_string())?;
    ending.shell_code().ok_or_else(|| format!("`{}` {ending}", program.argv[0]))
}

async fn on_pipes(
    sandbox: &Sandbox,
    program: &Program,
    cancel: &CancellationToken,
) -> io::Result<Ending> {
    let (mut process, Pipes { mut stdin, mut stdout, mut stderr }) =
        sandbox.spawn(program).await.map_err(io::Error::other)?;
    tokio::spawn(async move { tokio::io::copy(&mut tokio::io::stdin(), &mut stdin).await });
    let output = async move { tokio::io::copy(&mut stdout, &mut tokio::io::stdout()).await };
    let errors = async move { tokio::io::copy(&mut stderr, &mut tokio::io::stderr()).await };
    Ok(tokio::join!(end_of(&mut process, cancel), output, errors).0)
}

async fn on_terminal(
    sandbox: &Sandbox,
    program: &Program,
    cancel: &CancellationToken,
) -> io::Result<Ending> {
    let (ours, theirs) = pseudo_terminal()?;
    tcsetwinsize(&ours, tcgetwinsize(io::stdin())?)?;
    let (mut process, mut stderr) =
        sandbox.spawn_on(program, theirs).await.map_err(io::Error::other)?;
    let _raw = RawMode::enter()?;
    let (keys, screen) = (ours.try_clone()?, ours.try_clone()?);
    std::thread::spawn(move || relay(io::stdin(), keys));
    let shown = tokio::task::spawn_blocking(move || relay(screen, io::stdout()));
    tokio::spawn(async move { tokio::io::copy(&mut stderr, &mut tokio::io::stderr()).await });
    let mut resized = signal(SignalKind::window_change())?;
    tokio::spawn(async move {
        while resized.recv().await.is_some() {
            let _ = tcgetwinsize(io::stdin()).and_then(|size| tcsetwinsize(&ours, size));
        }
    });
    let ending = end_of(&mut process, cancel).await;
    // In a container, what it left running may hold the terminal open.
    let _ = tokio::time::timeout(std::time::Duration::from_secs(1), shown).await;
    Ok(ending)
}

async fn end_of(process: &mut Process, cancel: &CancellationToken) -> Ending {
    match cancel.run_until_cancelled(process.wait()).await {
        Some(exit) => exit.ending,
        None => process.stop().await.ending,
    }
}

/// Our end, and the program's.
fn pseudo_terminal() -> io::Result<(File, OwnedFd)> {
    let ours = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&ours, rustix::io::FdFlags::CLOEXEC)?;
    grantpt(&ours).and_then(|()| unlockpt(&ours))?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let theirs = rustix::fs::open(ptsname(&ours, Vec::new())?, flags, Mode::empty())?;
    Ok((ours.into(), theirs))
}

/// Passes on each piece at once, until either side ends.
fn relay(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut piece = [0; 4096];
    while let length @ 1.. = from.read(&mut piece)? {
        to.write_all(&piece[..length]).and_then(|()| to.flush())?;
    }
    Ok(())
}

/// The user's terminal passes every key on, Ctrl-C too, for as long as this lives.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> io::Result<Self> {
        let usual = tcgetattr(io::stdin())?;
        let mut raw = usual.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(usual))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}
