//! The keeper of `run --detach`, which is the same command started again under another name.

use proofmark_engine::Progress;
use proofmark_evidence::{Error, KeptPost, RunDir};
use proofmark_report::render::text::quoted;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixListener;
use tokio_util::sync::CancellationToken;

use super::messages::{Ending, Inbox, Order, line};
use super::process;
use crate::args::Format;
use crate::console;
use crate::exit::{Exit, Outcome, Stop};

const NAME: &str = "proofmark-keeper";

/// Whether this process was started by [`detach`].
pub fn is_run_keeper() -> bool {
    std::env::args_os().next().is_some_and(|name| name == NAME)
}

/// Starts a keeper, and prints its run's id. Until then the keeper has our stderr, so a run that is
/// refused says why, and ends with its own code.
pub async fn detach(format: Format) -> Outcome {
    let mut command = process::command(&std::env::current_exe().map_err(Error::from)?);
    let mut keeper =
        command.arg0(NAME).args(std::env::args_os().skip(1)).spawn().map_err(Error::from)?;
    let mut said = BufReader::new(keeper.stdout.take().expect("it is piped")).lines();
    if let Ok(Some(directory)) = said.next_line().await {
        let id = directory.rsplit('/').next().unwrap_or_default();
        match format {
            Format::Json => console::json(&serde_json::json!({"run": id, "evidence": directory})),
            _ => console::result(id),
        }
        console::note(&format!("to follow it: proofmark attach {}", quoted(&directory)));
        return Ok(Exit::Success);
    }
    Ok(match keeper.wait().await.map_err(Error::from)?.code() {
        Some(2) => Exit::Usage,
        Some(130) | None => Exit::Interrupted,
        Some(_) => Exit::Evidence,
    })
}

/// Asks the keeper of a run or of a session to stop.
pub async fn cancel(run: &RunDir) -> std::io::Result<()> {
    process::call(run)?.write_all((line(&Order::Cancel) + "\n").as_bytes()).await
}

/// This process, as the keeper of a run.
pub struct RunKeeper {
    cancel: CancellationToken,
    post: Option<Result<KeptPost, Error>>,
    /// The run's directory, until the starter has been told.
    unannounced: Option<String>,
}

impl RunKeeper {
    pub fn new(cancel: CancellationToken) -> Self {
        Self { cancel, post: None, unannounced: None }
    }

    /// The starter waits for what a run says before its first trial, such as what it may spend.
    pub fn follow(&mut self, step: Progress<'_>) {
        match step {
            Progress::RunStarted { run, .. } => self.begin(run),
            Progress::Spending(notice) => console::note(notice),
            Progress::Warning(message) => console::warn(message.into()),
            _ => self.let_go(),
        }
    }

    /// Takes calls for the run from now on.
    pub fn begin(&mut self, run: &RunDir) {
        let taken = process::take_post(run).map(|(post, listener)| {
            tokio::spawn(take_calls(listener, self.cancel.clone()));
            self.unannounced = Some(run.path().display().to_string());
            post
        });
        if self.post.insert(taken).is_err() {
            self.cancel.cancel();
        }
    }

    /// A run of which nobody heard is stopped.
    fn let_go(&mut self) {
        if self.unannounced.take().is_some_and(|it| process::report_and_let_go(&it).is_err()) {
            self.cancel.cancel();
        }
    }

    /// Leaves word for `attach`. `result` is whether the run allows `unsupported` trials.
    pub fn end(mut self, result: Result<bool, Stop>, mut ending: Ending) -> Outcome {
        self.let_go();
        let Some(post) = self.post else { return result.map(|_| Exit::Evidence) };
        match result {
            Ok(allowed) => ending.allow_unsupported = allowed,
            Err(stop) => ending.failure = Some(stop.message),
        }
        Ok(post?.leave(&ending).map(|()| Exit::Success)?)
    }
}

async fn take_calls(listener: UnixListener, cancel: CancellationToken) {
    loop {
        let (mut caller, cancel) = (Inbox::new(process::accept(&listener).await), cancel.clone());
        tokio::spawn(async move {
            if let Some(Order::Cancel) = caller.next().await {
                cancel.cancel();
            }
        });
    }
}
