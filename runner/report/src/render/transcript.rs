//! One trial, told for a person.

use proofmark_evidence::payload::{
    Change, FileState, Purpose, ResponseOutcome, TurnOutcome, WorkspaceChanged,
};
use proofmark_evidence::{Blobs, Error, History, Payload, StoredTrial, TrialEvent, Usage};

use super::text::{clip, clip_middle, without_colours};
use crate::stats::grouped;

const SHOWN_BYTES: usize = 4000;
const DIFFED_BYTES: u64 = 1 << 20;
/// Past this, a diff is still right, and no longer the shortest.
const DIFF_PATIENCE: std::time::Duration = std::time::Duration::from_secs(1);

/// One event in a few lines; `None` for one that is only detail.
pub fn describe(payload: &Payload, is_full: bool) -> Option<String> {
    tell(payload).map(|(label, text)| labelled(label, &text, is_full))
}

/// Who or what it was, and what was said.
pub(crate) fn tell(payload: &Payload) -> Option<(&'static str, String)> {
    Some(match payload {
        Payload::TrialStarted(start) => ("trial", format!("started, attempt {}", start.attempt)),
        Payload::TrialFinished(end) => {
            ("trial", format!("{} {}", end.status, end.reason.as_deref().unwrap_or_default()))
        }
        Payload::RunResumed(_) => ("run", "resumed".into()),
        Payload::RunFinished(end) => ("run", end.totals.to_string()),
        Payload::TurnStarted(turn) if !turn.prompt.is_empty() => ("user", turn.prompt.clone()),
        Payload::TurnFinished(turn) if turn.outcome != TurnOutcome::Completed => {
            ("turn", format!("{} {}", turn.outcome, turn.reason.as_deref().unwrap_or_default()))
        }
        Payload::SkillInstalled(skill) => ("skill", format!("{} is at {}", skill.name, skill.path)),
        Payload::SessionControlled(control) => {
            ("session", format!("{} {}", control.operation, control.detail).replace(" null", ""))
        }
        Payload::MessageCompleted(message) => ("agent", message.text.clone()),
        Payload::ToolCalled(call) => {
            ("tool", format!("{} ({}) {}", call.name, call.kind, call.arguments))
        }
        Payload::ToolFinished(end) => {
            (if end.ok { "result" } else { "failed" }, end.output.clone())
        }
        Payload::ApprovalRequested(call) => {
            ("asks", format!("to use {} {}", call.name, call.arguments))
        }
        Payload::ApprovalDecided(decision) => {
            (if decision.allowed { "allowed" } else { "denied" }, format!("by {}", decision.by))
        }
        Payload::QuestionAsked(question) => ("asks", question.text.clone()),
        Payload::QuestionAnswered(reply) => {
            ("user", reply.answer.clone().unwrap_or("(declined)".into()))
        }
        Payload::SubagentStarted(subagent) => ("subagent", subagent.name.clone()),
        Payload::ModelResponded(reply) if reply.outcome != ResponseOutcome::Complete => (
            "wire",
            format!(
                "request {} {} {}",
                reply.request,
                reply.outcome,
                reply.error.as_deref().unwrap_or_default()
            ),
        ),
        Payload::NetworkRequested(asked) => {
            let reason = asked.reason.as_ref().map(|reason| format!(": {reason}"));
            let (target, reason) = (asked.target(), reason.unwrap_or_default());
            ("network", format!("{} to {target}, {}{reason}", asked.by, asked.outcome))
        }
        Payload::WorkspaceChanged(changed) => (changed.change.as_str(), changed.path.clone()),
        Payload::ContainerChanged(changed) if changed.count > 0 => {
            let first = changed.paths.join(", ");
            ("container", format!("{} changed outside the workspace: {first}", changed.count))
        }
        Payload::ArtifactCollected(artifact) => (
            "artifact",
            format!("{} of {}, {} bytes", artifact.path, artifact.service, artifact.file.bytes),
        ),
        Payload::PolicyViolated(violation) => {
            ("violated", format!("{}: {}", violation.field, violation.message))
        }
        Payload::CheckFinished(check) => (
            "check",
            format!(
                "{} {}: expected {}; got {}",
                check.status, check.check, check.expected, check.actual
            ),
        ),
        Payload::Warning(warning) => ("warning", warning.message.clone()),
        _ => return None,
    })
}

pub(crate) fn in_step(step: Option<&str>, text: String) -> String {
    match step {
        Some(step) => format!("[{step}] {text}"),
        None => text,
    }
}

/// A long text loses its middle, since a command's verdict comes last.
fn labelled(label: &str, text: &str, is_full: bool) -> String {
    let text = without_colours(text);
    let text = text.trim_end();
    let shown =
        if is_full { text.into() } else { clip_middle(text, SHOWN_BYTES, "; --full shows all") };
    format!("{label:>8}  {}", shown.replace('\n', "\n          "))
}

/// One trial: what was said and done, the diff, and the checks. Unless it `is_full`, long texts are cut.
pub fn transcript(history: &History<'_>, blobs: &Blobs, is_full: bool) -> Result<String, Error> {
    let labelled = |label: &str, text: &str| labelled(label, text, is_full);
    let (trial, end) = (history.trial, &history.trial.end);
    let version = end.runtime_version.as_deref().unwrap_or("(version unknown)");
    let mut lines = vec![format!(
        "{}\n{} {version}, {}, attempt {}, {}\n",
        trial.id,
        trial.start.backend,
        model_in_words(trial),
        end.attempt,
        tokens(end.agent_usage())
    )];
    lines.extend(
        trial.start.reused_from.iter().map(|run| labelled("reused", &format!("from run {run}"))),
    );
    let before = history.starting_files(blobs)?;
    for TrialEvent { step, payload, .. } in &history.events {
        lines.extend(
            tell(payload).map(|(label, text)| labelled(label, &in_step(step.as_deref(), text))),
        );
        if let Payload::WorkspaceChanged(changed) = payload {
            lines.extend(
                file_diff(changed, before.get(&changed.path), blobs, is_full)?
                    .map(|diff| labelled("", &diff)),
            );
        }
    }
    lines.extend(
        disagreements(history).iter().map(|disagreement| labelled("differs", disagreement)),
    );
    lines.extend(
        (!end.scores.is_empty()).then(|| labelled("scores", &crate::wording::scores(&end.scores))),
    );
    lines.push(labelled(end.status.as_str(), end.reason.as_deref().unwrap_or_default()));
    Ok(lines.join("\n"))
}

/// The model that a trial ran on, or that none was seen.
pub(crate) fn model_in_words(trial: &StoredTrial) -> String {
    trial.model().map_or("no model request seen".into(), |model| format!("model {model}"))
}

fn tokens(usage: Usage) -> String {
    usage
        .input_tokens
        .zip(usage.output_tokens)
        .map_or("tokens unknown".into(), |(input, output)| {
            format!("{input} tokens in and {output} out")
        })
}

pub(crate) fn file_diff(
    changed: &WorkspaceChanged,
    before: Option<&FileState>,
    blobs: &Blobs,
    is_full: bool,
) -> Result<Option<String>, Error> {
    let text = |state: Option<&FileState>| match state.map(|state| state.content) {
        None => Ok::<_, Error>(Some(String::new())),
        Some(Some(content)) if is_full || content.bytes <= DIFFED_BYTES => {
            Ok(String::from_utf8(blobs.read(content)?).ok())
        }
        Some(_) => Ok(None),
    };
    if changed.change == Change::Skipped {
        return Ok(None);
    }
    let texts = text(before)?.zip(text(changed.after.as_ref())?);
    Ok(texts
        .map(|(old, new)| {
            similar::TextDiff::configure()
                .timeout(DIFF_PATIENCE)
                .diff_lines(&old, &new)
                .unified_diff()
                .to_string()
        })
        .filter(|diff| !diff.is_empty()))
}

/// Where the runtime's account differs from the wire's, turn by turn.
fn disagreements(history: &History<'_>) -> Vec<String> {
    let mut found = Vec::new();
    let steps = grouped(&history.events, |moment| &moment.step);
    for turn in steps.iter().flat_map(|moments| {
        moments.split_inclusive(|moment| matches!(moment.payload, Payload::TurnFinished(_)))
    }) {
        let Some(Payload::TurnFinished(said)) = turn.last().map(|moment| &moment.payload) else {
            continue;
        };
        let replies = turn.iter().filter_map(|moment| match &moment.payload {
            Payload::ModelResponded(reply) => history
                .request(reply.request)
                .filter(|request| request.purpose == Purpose::Main)
                .map(|_| reply),
            _ => None,
        });
        let Some(last) = replies.clone().next_back() else { continue };
        let complete = replies.filter(|reply| reply.outcome == ResponseOutcome::Complete);
        let mut differ = |runtime: String, wire: String| {
            found.push(format!(
                "turn {}: the runtime says {runtime}; the wire shows {wire}",
                said.turn
            ))
        };
        if said.outcome == TurnOutcome::Completed && last.outcome != ResponseOutcome::Complete {
            differ("that it completed".into(), format!("a last request that was {}", last.outcome));
        }
        let made: usize = complete.clone().map(|reply| reply.tool_calls.len()).sum();
        let reported =
            turn.iter().filter(|moment| matches!(moment.payload, Payload::ToolCalled(_))).count();
        if made != reported {
            differ(format!("{reported} tool calls"), made.to_string());
        }
        let served = Usage::total(complete.map(|reply| reply.usage));
        if said.usage.is_known() && tokens(served) != tokens(said.usage) {
            differ(tokens(said.usage), tokens(served));
        }
        if last.outcome == ResponseOutcome::Complete && !said.output.contains(last.text.trim()) {
            differ(
                format!("{:?}", clip(&said.output, 200)),
                format!("{:?}", clip(&last.text, 200)),
            );
        }
    }
    found
}
