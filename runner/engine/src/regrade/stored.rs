//! What a stored trial brings to its new run: its events, its answers and its changes.

use std::sync::Arc;

use proofmark_evidence::payload::{Change, Purpose};
use proofmark_evidence::{
    Blobs, Error, History, Payload, Redactor, Source, Status, TrialEvent, TrialLog,
};
use proofmark_gateway::Request;
use proofmark_spec::Case;

use crate::trial::Transcript;
use crate::verdict::Verdict;
use crate::workspace::protection_broken_by;

/// Copies what happened, and not how it was judged, so that the new run stands by itself.
pub(super) async fn carry_over(
    history: &History<'_>,
    old_blobs: &Blobs,
    log: &TrialLog,
) -> Result<(), Error> {
    let mut references = history.trial.start.workspace.clone();
    for manifest in &history.trial.start.workspace {
        references.extend(old_blobs.listed_in(*manifest)?);
    }
    for payload in history.payloads() {
        match payload {
            Payload::TurnStarted(turn) => references.extend(&turn.images),
            Payload::WorkspaceChanged(changed) => {
                references.extend(changed.after.as_ref().and_then(|state| state.content))
            }
            _ => {}
        }
    }
    for reference in references
        .into_iter()
        .filter(|reference| !log.log().run().blobs().path(reference.blob).exists())
    {
        log.log().copy_blob(old_blobs, reference).await?;
    }
    let mut started = history.trial.start.clone();
    started.runtime = history.trial.requested_runtime.clone().unwrap_or(started.runtime);
    log.emit(Source::Runner, Payload::TrialStarted(started)).await;
    for moment in &history.events {
        let is_judges = |number| {
            history.request(number).is_some_and(|request| request.purpose == Purpose::Judge)
        };
        let judged_anew = match &moment.payload {
            Payload::CheckFinished(_) => true,
            Payload::PolicyViolated(violation) => violation.field == "protected",
            Payload::ModelRequested(request) => request.purpose == Purpose::Judge,
            Payload::ModelResponded(response) => is_judges(response.request),
            _ => false,
        };
        if !judged_anew {
            log.for_step(moment.step.as_deref()).emit(moment.source, moment.payload.clone()).await;
        }
    }
    Ok(())
}

/// The changed paths, unless the policy or the case's `protected` forbids one.
pub(super) async fn weigh_changes(
    history: &History<'_>,
    case: &Case,
    log: &TrialLog,
) -> Result<Vec<String>, Verdict> {
    let (mut changed, mut skipped) = (Vec::new(), Vec::new());
    for payload in history.payloads() {
        match payload {
            Payload::PolicyViolated(violated) if violated.field != "protected" => {
                return Err(Verdict::new(Status::Fail, violated.to_string()));
            }
            Payload::WorkspaceChanged(event) if event.change == Change::Skipped => {
                skipped.push(event.path.as_str())
            }
            Payload::WorkspaceChanged(event) => changed.push(event),
            _ => {}
        }
    }
    let protected = changed
        .iter()
        .filter(|event| case.protected.as_ref().is_some_and(|globs| globs.matches(&event.path)));
    let protected: Vec<String> =
        protected.map(|event| format!("{} {}", event.change, event.path)).collect();
    if let Some(violated) = protection_broken_by(&protected) {
        let verdict = Verdict::new(Status::Fail, violated.to_string());
        log.emit(Source::Runner, Payload::PolicyViolated(violated)).await;
        return Err(verdict);
    }
    if !skipped.is_empty() {
        log.warn(
            "not_rebuilt",
            format!(
                "the diff skipped these, so their changes are not rebuilt: {}",
                skipped.join(", ")
            ),
        )
        .await;
    }
    Ok(changed.into_iter().map(|event| event.path.clone()).collect())
}

/// Each stored turn, if the case still asks the same things.
pub(super) fn transcripts(
    history: &History<'_>,
    case: &Case,
    redactor: &Redactor,
) -> Result<Vec<Transcript>, Verdict> {
    let (mut prompts, mut turns, mut last_request) = (Vec::new(), Vec::new(), None);
    for TrialEvent { step, payload, .. } in &history.events {
        match payload {
            Payload::TurnStarted(_) | Payload::TurnFinished(_) if step.is_some() => {}
            Payload::TurnStarted(turn) if turn.follow_up > 0 => drop(turns.pop()),
            Payload::TurnStarted(turn) => prompts.push(turn.prompt.as_str()),
            Payload::ModelRequested(request) if request.purpose == Purpose::Main => {
                last_request = Some(request)
            }
            Payload::TurnFinished(turn) => {
                let mut transcript =
                    Transcript { answer: turn.output.clone(), ..Transcript::default() };
                transcript.turn.wire.last_request = last_request
                    .take()
                    .and_then(|request| Request::stored(request, history.conversation(request)))
                    .map(Arc::new);
                turns.push(transcript);
            }
            _ => {}
        }
    }
    let asked =
        case.turns.iter().map(|turn| redactor.text(turn.prompt.as_deref().unwrap_or_default()));
    match asked.eq(prompts) && turns.len() == case.turns.len() {
        true => Ok(turns),
        false => {
            Err(Verdict::error("the case's prompt is not the one that the stored trial was given"))
        }
    }
}
