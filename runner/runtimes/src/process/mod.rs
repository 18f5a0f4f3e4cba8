//! The supervisor's hold on processes: every one is started through a helper that outlives it,
//! and that leaves none of its descendants behind.

mod bubblewrap;
mod helper;
mod landlock;
mod lines;
mod relay;
mod surroundings;

use std::process::Stdio;
use std::time::Duration;

pub use bubblewrap::{Bubblewrap, FixedPaths, View};
pub use helper::{HELPER_ARGUMENT, LEFT_BEHIND, helper_main};
pub(crate) use landlock::{Landlock, landlock_gap};
pub(crate) use lines::{Line, Lines};
use proofmark_evidence::Redactor;
pub use surroundings::{Confinement, Surroundings, minimal_environment};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};
use tokio_util::task::TaskTracker;

/// The helper needs at most its own grace and a sweep; past this it is stuck.
const HELPER_PATIENCE: Duration = Duration::from_secs(3);

/// The most of a command's output that is held.
const MAX_OUTPUT_BYTES: u64 = 4 << 20;

/// A supervised process. Dropping it stops it, in the background.
pub(crate) struct Process {
    helper: Option<Child>,
    stopping: TaskTracker,
}

impl Process {
    fn spawn(mut command: Command, stopping: &TaskTracker) -> Result<Self, String> {
        // Its own group keeps a terminal's Ctrl-C away, so that stopping stays in our hands.
        let spawned =
            command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let program = command.as_std().get_program().to_string_lossy();
        let helper = spawned.map_err(|error| format!("cannot start {program}: {error}"))?;
        Ok(Self { helper: Some(helper), stopping: stopping.clone() })
    }

    pub fn child(&mut self) -> &mut Child {
        self.helper.as_mut().expect("taken only on drop")
    }

    /// The exit code, once the process and all its descendants are gone.
    pub async fn wait(&mut self) -> Option<i32> {
        self.child().wait().await.ok()?.code()
    }

    pub fn interrupt(&mut self) {
        signal(self.child(), libc::SIGINT);
    }

    pub async fn stop(&mut self) -> Option<i32> {
        stop(self.child()).await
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

async fn stop(helper: &mut Child) -> Option<i32> {
    signal(helper, libc::SIGTERM);
    // An agent may have stopped its parent.
    signal(helper, libc::SIGCONT);
    if tokio::time::timeout(HELPER_PATIENCE, helper.wait()).await.is_err() {
        let _ = helper.start_kill();
    }
    helper.wait().await.ok()?.code()
}

fn signal(helper: &Child, signal: libc::c_int) {
    if let Some(pid) = helper.id() {
        // SAFETY: no memory is passed. The child is not yet reaped, so the id is still its own.
        unsafe { libc::kill(pid as libc::pid_t, signal) };
    }
}

/// How a command that was run to its end went.
#[derive(Debug)]
pub struct Finished {
    /// `None` if it ran out of time.
    pub code: Option<i32>,
    /// Its stdout, and then its stderr.
    pub output: Vec<u8>,
    /// Whether it wrote more than is held.
    pub cut: bool,
}

impl Finished {
    /// The end of its output, with no secret in it.
    pub fn tail(&self, redactor: &Redactor, bytes: usize) -> String {
        let whole =
            if self.cut { redactor.without_partial_secret(&self.output) } else { &self.output };
        redactor.tail(String::from_utf8_lossy(whole).trim(), bytes)
    }

    /// By the shell's convention, which the helper follows too.
    pub fn could_not_start(&self) -> bool {
        matches!(self.code, Some(126 | 127))
    }
}

async fn run(mut process: Process, limit: Duration) -> Finished {
    async fn gather(pipe: Option<impl AsyncReadExt + Unpin>, kept: &mut Vec<u8>) {
        let Some(mut pipe) = pipe else { return };
        let _ = (&mut pipe).take(MAX_OUTPUT_BYTES).read_to_end(kept).await;
        let _ = tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await;
    }
    let (stdout, stderr) = (process.child().stdout.take(), process.child().stderr.take());
    let (mut output, mut errors) = (Vec::new(), Vec::new());
    let work = async {
        tokio::join!(process.wait(), gather(stdout, &mut output), gather(stderr, &mut errors)).0
    };
    let code = match tokio::time::timeout(limit, work).await {
        Ok(code) => Some(code.unwrap_or(-1)),
        Err(_) => process.stop().await.and(None),
    };
    let cut = output.len().max(errors.len()) as u64 >= MAX_OUTPUT_BYTES;
    if output.len() as u64 >= MAX_OUTPUT_BYTES {
        errors.clear();
    }
    output.append(&mut errors);
    Finished { code, output, cut }
}
