//! `attach` and `cancel`.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::time::Duration;

use proofmark_evidence::{Error, Kind, Payload, RunDir, Status, follow};

use crate::api::context::Context;
use crate::api::execute::Finished;
use crate::args::Format;
use crate::console;
use crate::exit::{Exit, Outcome, Stop};
use crate::keeper::{self, Ending};
use crate::printing::conclude_in;
use crate::progress::finish_line;

/// Follows a run's log, and then prints what `run` would have. A signal ends only this command.
pub fn attach(name: &str, format: Format, context: &Context) -> Outcome {
    let directory = context.store().find(name)?;
    let (id, post) = (directory.id().to_owned(), directory.post());
    if !post.was_ever_kept() {
        return Err(Stop::usage(format!(
            "run {id} is not detached; see it with `proofmark show {id}`"
        )));
    } else if is_live(&directory) {
        show_progress(&directory)?;
    }
    let broken = |message| Err(Stop { exit: Exit::Evidence, message });
    let ending = match post.ending() {
        Some(Ending { failure: Some(message), .. }) => return broken(message),
        Some(ending) => ending,
        None if directory.seal_path().exists() => {
            return broken(format!(
                "the keeper was killed before it wrote the reports; `proofmark run --resume {id}` writes them"
            ));
        }
        None => {
            console::warn("the keeper was killed".into());
            Ending::default()
        }
    };
    let outputs = [&ending.reports, &ending.sign_key].map(Option::as_deref);
    conclude_in(&Finished::left_by_keeper(directory, &ending)?, format, outputs, &context.env)
}

/// Stops a kept run in order, so that it can be resumed.
pub async fn cancel(name: &str, context: &Context) -> Outcome {
    let directory = context.store().find(name)?;
    let (id, post) = (directory.id(), directory.post());
    if !post.is_kept() && directory.is_being_written() {
        return Err(Stop::usage(format!(
            "run {id} is not detached; stop the command that runs it"
        )));
    } else if !post.is_kept() {
        console::note(&format!("run {id} is not running"));
        return Ok(Exit::Success);
    }
    if let Err(cause) = keeper::cancel(&directory).await
        && directory.is_being_written()
    {
        return Err(Stop {
            exit: Exit::Evidence,
            message: format!("cannot reach the keeper of run {id}: {cause}"),
        });
    }
    while post.is_kept() {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let how = if directory.seal_path().exists() { "had just finished" } else { "is cancelled" };
    console::note(&format!("run {id} {how}"));
    Ok(Exit::Success)
}

/// A keeper outlasts its log by the time that the reports take.
fn is_live(run: &RunDir) -> bool {
    run.is_being_written() || run.post().is_kept()
}

/// Says how far the run is, and then each attempt that ends.
fn show_progress(run: &RunDir) -> Result<(), Error> {
    let (blobs, ended, is_caught_up) =
        (run.blobs(), RefCell::new(HashSet::new()), Cell::new(false));
    let planned = run.started()?.trials;
    // This is first asked when the reader has come to the end of the log.
    let goes_on = || {
        if !is_caught_up.replace(true) {
            console::note(&format!(
                "run {}: {} of {planned} trials have ended",
                run.id(),
                ended.borrow().len()
            ));
        }
        is_live(run)
    };
    let followed = follow(run, goes_on, |event| {
        let payload = match event.known_kind() {
            Some(Kind::TrialFinished | Kind::Warning) => event.payload(&blobs)?,
            _ => None,
        };
        match (payload, event.trial()) {
            (Some(Payload::TrialFinished(end)), Some(id)) if end.status != Status::Cancelled => {
                ended.borrow_mut().insert(id.to_owned());
                let done = ended.borrow().len() as u64;
                if is_caught_up.get() {
                    console::note(&finish_line((done, planned.max(done)), id, &end));
                }
            }
            (Some(Payload::Warning(warning)), None) => console::warn(warning.message),
            _ => {}
        }
        Ok::<_, Error>(())
    });
    followed.map(drop)
}
