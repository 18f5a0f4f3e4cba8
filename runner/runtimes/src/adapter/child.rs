//! An agent's process, with its start, its stderr and its end in the evidence.

use std::sync::Arc;
use std::time::Duration;

use proofmark_evidence::payload::{RuntimeExited, RuntimeStarted};
use proofmark_evidence::{Payload, Source};
use proofmark_sandbox::{Ending, Exit, Pipes, Process, Program};
use tokio::net::unix::pipe;
use tokio::process::ChildStdout;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use crate::session::Failure;
use crate::trial::Context;

pub(super) struct Child {
    pub process: Process,
    context: Arc<Context>,
    stderr: AbortOnDropHandle<()>,
}

impl Child {
    pub async fn start(
        context: &Arc<Context>,
        program: &Program,
    ) -> Result<(Self, pipe::Sender, ChildStdout), Failure> {
        let (process, Pipes { stdin, stdout, stderr }) = context.sandbox.spawn(program).await?;
        let started = RuntimeStarted {
            command: program.argv.clone(),
            enforcement: context.binding.enforcement(),
        };
        context.recorder.log.emit(Source::Runner, Payload::RuntimeStarted(started)).await;
        let stderr = tokio::spawn(context.recorder.clone().log_stderr(stderr, String::new()));
        Ok((
            Self { process, context: context.clone(), stderr: AbortOnDropHandle::new(stderr) },
            stdin,
            stdout,
        ))
    }

    /// Waits for it until the deadline, and then stops it. Also returns whether it had to be stopped.
    pub async fn end_by(&mut self, deadline: Instant) -> (Exit, bool) {
        match timeout_at(deadline, self.process.wait()).await {
            Ok(exit) => (exit, false),
            Err(_) => (self.process.stop().await, true),
        }
    }

    /// Records its end, once its output has been taken in.
    pub async fn record_end(&mut self, (exit, stopped): (Exit, bool)) -> Ending {
        if !self.stderr.is_finished() {
            let _ = timeout(Duration::from_millis(500), &mut self.stderr).await;
        }
        let recorder = &self.context.recorder;
        recorder.look_at_login();
        recorder.note_left_behind(&exit.left_behind).await;
        let exited = RuntimeExited { code: exit.ending.shell_code(), stopped };
        recorder.log.emit(Source::Runner, Payload::RuntimeExited(exited)).await;
        exit.ending
    }
}
