//! `show`.

use proofmark_evidence::{Error, History, Payload, Run, RunDir, each_history, follow};
use proofmark_gateway::Request;
use proofmark_report::render::figures::{self, CostBasis};
use proofmark_report::render::transcript;
use serde_json::Value;

use crate::api::context::Context;
use crate::api::stored::{find, find_trial};
use crate::args::{Format, ShowArgs};
use crate::console;
use crate::exit::{Exit, Outcome};
use crate::printing::print_stored_run;

/// Prints a run or one of its trials, or follows a live run.
pub fn show(args: &ShowArgs, context: &Context) -> Outcome {
    let ShowArgs { ref run, ref trial, follow, full, request, format } = *args;
    let directory = find(context, run, &mut console::warn)?;
    if follow {
        return tail(&directory, trial.as_deref(), full);
    }
    let run = Run::read(&directory)?;
    let Some(name) = trial else {
        print_stored_run(&proofmark_report::RunReport::of(run), format, full);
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
            if let Some(number) = request {
                console::json(&request_body(&history, number)?);
            } else if format == Format::Json {
                let event = |event: &proofmark_evidence::TrialEvent| serde_json::json!({"kind": event.payload.kind(), "source": event.source, "data": event.payload});
                let events: Vec<_> = history.events.iter().map(event).collect();
                console::json(
                    &serde_json::json!({"id": id, "started": history.trial.start, "events": events, "finished": history.trial.end, "cost_basis": CostBasis::of(&run)}),
                );
            } else {
                console::result(&transcript::transcript(&history, &directory.blobs(), full)?);
            }
            Ok::<_, Error>(())
        },
    )?;
    Ok(Exit::Success)
}

/// A request's body with its whole conversation. One that was translated is as its provider got it.
fn request_body(history: &History<'_>, number: u64) -> Result<Value, Error> {
    let Some(asked) = history.request(number) else {
        let count =
            history.payloads().filter(|it| matches!(it, Payload::ModelRequested(_))).count();
        return Err(Error::Usage(format!("the trial has no request {number}; it made {count}")));
    };
    let (sent, messages) = history.as_sent(asked);
    let how = if std::ptr::eq(sent, asked) { "" } else { ", as the gateway forwarded it" };
    console::note(&format!("{} request to {} at {}{how}", asked.purpose, sent.model, sent.path));
    let unknown = || Error::Usage(format!("the format `{}` is not known", sent.wire));
    let mut body = Request::stored(sent, messages).ok_or_else(unknown)?.body;
    body.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    Ok(body)
}

/// Prints events as they are written, until the run's writer is gone.
fn tail(directory: &RunDir, wanted: Option<&str>, full: bool) -> Outcome {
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
                .and_then(|payload| transcript::describe(payload, full))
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
