//! The agent's work, as a judge is shown it.

use std::collections::{HashMap, HashSet};

use proofmark_evidence::payload::{FileState, FileType};
use proofmark_evidence::{Kind, Payload};
use proofmark_spec::suite::{Exhibit, Rubric};
use serde_json::{Map, Value, json};

use super::content::read;
use super::trajectory;
use crate::fault::Fault;
use crate::subject::Subject;
use crate::workspace::StartingFiles;

/// Cutting the work short could hide what fails it, so more than this is not judged.
const MAX_SHOWN_BYTES: usize = 1 << 20;

/// The work, as JSON, so that nothing in it can close its own quotation.
pub(super) async fn of(rubric: &Rubric, subject: Subject<'_>) -> Result<Value, Fault> {
    let mut files = Map::new();
    for path in &rubric.files {
        files.insert(path.clone(), read(path, subject).await?.map_or(Value::Null, Value::from));
    }
    let turns = subject.case.turns.iter().zip(subject.answers);
    let mut exchanges = Vec::from_iter(
        turns.filter_map(|(turn, answer)| Some((turn.prompt.clone()?, answer.clone()))),
    );
    let task = Vec::from_iter(exchanges.iter().map(|(prompt, _)| prompt.as_str())).join("\n\n");
    if subject.case.user.is_some() {
        exchanges = dialogue(subject).await?;
    }
    let mut exhibit = json!({"task": task, "answer": subject.last.answer, "files": files});
    if subject.answers.len().max(exchanges.len()) > 1 {
        let each = |(prompt, reply)| json!({"prompt": prompt, "reply": reply});
        exhibit["conversation"] = exchanges.into_iter().map(each).collect();
    }
    for wanted in &rubric.sees.0 {
        exhibit[wanted.as_str()] = match wanted {
            Exhibit::Calls => calls(subject).await?,
            Exhibit::Diff => diff(subject).await?,
        };
    }
    if subject.log.redactor().finds_doubtful(&exhibit) {
        return Err(Fault::machinery(
            "the work quotes what an agent wrote to its login's file, which a judge cannot be shown",
        ));
    }
    subject.log.redactor().value(&mut exhibit);
    if exhibit.to_string().len() > MAX_SHOWN_BYTES {
        return Err(too_much());
    }
    Ok(exhibit)
}

fn too_much() -> Fault {
    Fault::machinery(format!("more to judge than the limit of {} MiB", MAX_SHOWN_BYTES >> 20))
}

/// Each message with its reply, a simulated user's included.
async fn dialogue(subject: Subject<'_>) -> Result<Vec<(String, String)>, Fault> {
    let mut exchanges: Vec<(String, String)> = Vec::new();
    for payload in subject.kept(&[Kind::TurnStarted, Kind::TurnFinished]).await? {
        match (payload, exchanges.last_mut()) {
            (Payload::TurnStarted(turn), _) if subject.turn.is_some_and(|own| turn.turn > own) => {
                break;
            }
            (Payload::TurnStarted(turn), _) => exchanges.push((turn.prompt, String::new())),
            (Payload::TurnFinished(turn), Some((_, reply))) => *reply = turn.output,
            _ => {}
        }
    }
    Ok(exchanges)
}

/// A result is left out, since it has times and ids on which a replay would differ.
async fn calls(subject: Subject<'_>) -> Result<Value, Fault> {
    let mut worked = HashMap::new();
    for payload in subject.kept(&[Kind::ToolFinished]).await? {
        if let Payload::ToolFinished(end) = payload {
            worked.insert(end.id, end.ok);
        }
    }
    let calls = trajectory::calls(subject).await.map_err(Fault::machinery)?;
    Ok(calls.iter().map(|call| json!({"tool": call.name, "arguments": call.arguments, "worked": worked.get(&call.id)})).collect())
}

/// From the evidence, since hidden files and other checks have changed the workspace since.
async fn diff(subject: Subject<'_>) -> Result<Value, Fault> {
    let (start, log) = (StartingFiles::read(subject).await?, subject.log.log());
    let unreadable = |error| Fault::machinery(format!("cannot read the diff: {error}"));
    log.sync().await.map_err(unreadable)?;
    let text = |state: Option<&FileState>| match state.map(|state| (state.content, &state.target)) {
        None => Ok(Some(String::new())),
        Some((Some(content), _)) => {
            Ok(String::from_utf8(log.run().blobs().read(content).map_err(unreadable)?).ok())
        }
        Some((None, target)) => {
            Ok::<_, Fault>(target.as_ref().map(|target| format!("a link to {target}\n")))
        }
    };
    let counted: HashSet<&str> =
        subject.changes.iter().flat_map(|it| &it.files).map(|file| &*file.path).collect();
    let (mut files, mut room) = (Vec::new(), MAX_SHOWN_BYTES);
    for payload in subject.kept(&[Kind::WorkspaceChanged]).await? {
        let Payload::WorkspaceChanged(file) = payload else { continue };
        let (before, after) = (start.0.get(&file.path), file.after.as_ref());
        if !counted.contains(&*file.path)
            || after.or(before).is_some_and(|it| it.file_type == FileType::Directory)
        {
            continue;
        }
        let lines = text(before)?.zip(text(after)?).map_or(
            "(not text, or too large to keep)".into(),
            |(old, new)| {
                let patience = std::time::Duration::from_secs(10);
                similar::TextDiff::configure()
                    .timeout(patience)
                    .diff_lines(&old, &new)
                    .unified_diff()
                    .to_string()
            },
        );
        room = room.checked_sub(lines.len()).ok_or_else(too_much)?;
        files.push(json!({"path": file.path, "change": file.change, "lines": lines}));
    }
    Ok(files.into())
}
