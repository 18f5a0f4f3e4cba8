//! How a keeper is started and cut loose, and who may call it.

use std::io::{self, Write};
use std::path::Path;
use std::process::Stdio;

use proofmark_evidence::{Error, KeptPost, RunDir};
use tokio::net::{UnixListener, UnixStream};
use tokio::process::Command;

/// A command in a session of its own, which no signal to its starter's group or terminal reaches.
/// Its first word comes on stdout.
pub(super) fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::null()).stdout(Stdio::piped());
    // SAFETY: `setsid` allocates nothing and takes no lock.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    command
}

/// Gives the starter its one line, and lets go of its pipes. It fails if the starter is gone.
pub(super) fn report_and_let_go(line: &str) -> io::Result<()> {
    let told = writeln!(io::stdout(), "{line}").and_then(|()| io::stdout().flush());
    let nowhere = std::fs::File::options().write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdout(&nowhere)?;
    rustix::stdio::dup2_stderr(&nowhere)?;
    told
}

/// Makes this process the run's keeper.
pub(super) fn take_post(run: &RunDir) -> Result<(KeptPost, UnixListener), Error> {
    let (post, listener) = run.post().take()?;
    listener.set_nonblocking(true)?;
    Ok((post, UnixListener::from_std(listener)?))
}

/// The next caller that is this user.
pub(super) async fn accept(listener: &UnixListener) -> UnixStream {
    let own = rustix::process::geteuid().as_raw();
    loop {
        match listener.accept().await {
            Ok((caller, _)) if caller.peer_cred().is_ok_and(|it| it.uid() == own) => return caller,
            Ok(_) => {}
            Err(_) => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
        }
    }
}

/// Calls a run's keeper.
pub(super) fn call(run: &RunDir) -> io::Result<UnixStream> {
    let stream = run.post().connect()?;
    stream.set_nonblocking(true)?;
    UnixStream::from_std(stream)
}
