//! The keeper of `run --detach`, which is the same command started again under another name.

use std::path::PathBuf;

use proofmark_evidence::{Error, KeptPost, RunDir};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio_util::sync::CancellationToken;

use super::messages::{Ending, Inbox, Order, line};
use super::process;
use crate::console;
use crate::exit::{Exit, Outcome, Stop};

const NAME: &str = "proofmark-keeper";

/// Whether this process was started by [`detach`].
pub fn is_run_keeper() -> bool {
    std::env::args_os().next().is_some_and(|name| name == NAME)
}

/// Starts a keeper, and prints its run's id. Until then the keeper has our stderr, so a run that is
/// refused says why, and ends with its own code.
pub async fn detach() -> Outcome {
    let mut command = process::command(&std::env::current_exe().map_err(Error::from)?);
    let mut keeper =
        command.arg0(NAME).args(std::env::args_os().skip(1)).spawn().map_err(Error::from)?;
    let mut said = BufReader::new(keeper.stdout.take().expect("it is piped")).lines();
    if let Ok(Some(id)) = said.next_line().await {
        console::result(&id);
        console::note(&format!("to follow it: proofmark attach {id}"));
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
}

impl RunKeeper {
    pub fn new(cancel: CancellationToken) -> Self {
        Self { cancel, post: None }
    }

    /// Takes calls for the run from now on, and lets the starter go. A run whose id nobody heard is stopped.
    pub fn begin(&mut self, run: &RunDir) {
        let post = process::take_post(run).and_then(|(post, listener)| {
            let cancel = self.cancel.clone();
            tokio::spawn(async move {
                loop {
                    let (mut caller, cancel) =
                        (Inbox::new(process::accept(&listener).await), cancel.clone());
                    tokio::spawn(async move {
                        if let Some(Order::Cancel) = caller.next().await {
                            cancel.cancel();
                        }
                    });
                }
            });
            Ok(process::report_and_let_go(run.id()).map(|()| post)?)
        });
        if self.post.insert(post).is_err() {
            self.cancel.cancel();
        }
    }

    /// Leaves word for `attach`. `result` is whether the run allows `unsupported` trials.
    pub fn end(self, result: Result<bool, Stop>, reports: PathBuf) -> Outcome {
        let Some(post) = self.post else { return result.map(|_| Exit::Evidence) };
        let mut ending = Ending { reports: Some(reports), ..Ending::default() };
        match result {
            Ok(allowed) => ending.allow_unsupported = allowed,
            Err(stop) => ending.failure = Some(stop.message),
        }
        Ok(post?.leave(&ending).map(|()| Exit::Success)?)
    }
}
