//! `show`.

use proofmark_evidence::{Error, Run, RunDir, StoredTrial, each_history, follow};
use proofmark_report::render::figures::{self, CostBasis};
use proofmark_report::render::transcript;

use crate::api::context::Context;
use crate::args::Format;
use crate::console;
use crate::exit::{Exit, Outcome, Stop};
use crate::printing::print_stored_run;

/// Prints a run or one of its trials, or follows a live run.
pub fn show(
    context: &Context,
    name: &str,
    trial: Option<&str>,
    follows: bool,
    format: Format,
) -> Outcome {
    let directory = context.store().find(name)?;
    if follows {
        return tail(&directory, trial);
    }
    let run = Run::read(&directory)?;
    let Some(name) = trial else {
        print_stored_run(&proofmark_report::RunReport::of(run), format);
        return Ok(Exit::Success);
    };
    run.caveat().into_iter().for_each(console::warn);
    let id = &find_trial(&run, name)?.id;
    figures::cost_note(&run).into_iter().for_each(console::note);
    each_history(
        &directory,
        &run,
        |trial| trial.id == *id,
        |history| {
            if format == Format::Json {
                let event = |event: &proofmark_evidence::TrialEvent| serde_json::json!({"kind": event.payload.kind(), "source": event.source, "data": event.payload});
                let events: Vec<_> = history.events.iter().map(event).collect();
                console::json(
                    &serde_json::json!({"id": id, "started": history.trial.start, "events": events, "finished": history.trial.end, "cost_basis": CostBasis::of(&run)}),
                );
            } else {
                console::result(&transcript::transcript(&history, &directory.blobs())?);
            }
            Ok::<_, Error>(())
        },
    )?;
    Ok(Exit::Success)
}

/// By its id, or else its case's, or else any part of its id.
fn find_trial<'a>(run: &'a Run, name: &str) -> Result<&'a StoredTrial, Stop> {
    let ways: [fn(&StoredTrial, &str) -> bool; 3] = [
        |trial, name| trial.id == name,
        |trial, name| trial.start.case == name,
        |trial, name| trial.id.contains(name),
    ];
    let mut each = ways
        .iter()
        .map(|fits| run.trials.iter().filter(|trial| fits(trial, name)).collect::<Vec<_>>());
    let some = |trials: &mut dyn Iterator<Item = &StoredTrial>| {
        trials.take(20).map(|trial| format!("\n  {}", trial.id)).collect::<String>()
    };
    match each.find(|found| !found.is_empty()).as_deref() {
        Some([only]) => Ok(only),
        Some(several) => Err(Stop::usage(format!(
            "`{name}` fits {} trials, such as:{}",
            several.len(),
            some(&mut several.iter().copied())
        ))),
        None => Err(Stop::usage(format!(
            "run {} has no trial `{name}`; it has:{}",
            run.id,
            some(&mut run.trials.iter())
        ))),
    }
}

/// Prints events as they are written, until the run's writer is gone.
fn tail(directory: &RunDir, wanted: Option<&str>) -> Outcome {
    let (blobs, mut speaker) = (directory.blobs(), None);
    follow(
        directory,
        || directory.is_being_written(),
        |event| {
            // The first event is read whatever is wanted, since a run is damaged if it cannot be.
            let is_wanted = event.seq == 0
                || wanted.is_none_or(|name| event.trial().is_some_and(|id| id.contains(name)));
            let Some(line) = is_wanted
                .then(|| event.payload(&blobs))
                .transpose()?
                .flatten()
                .as_ref()
                .and_then(transcript::describe)
            else {
                return Ok(());
            };
            if speaker.as_deref() != event.trial() {
                speaker = event.trial().map(str::to_owned);
                console::result(&format!("\n{}", event.trial().unwrap_or(directory.id())));
            }
            console::result(&line);
            Ok::<_, Error>(())
        },
    )?;
    Ok(Exit::Success)
}
