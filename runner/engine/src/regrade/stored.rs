//! What a stored trial brings to its new run: its events, its answers and its changes.

use std::path::Path;
use std::sync::Arc;

use proofmark_evidence::payload::{
    Change, CheckFinished, FileType, NetworkRequested, Purpose, Requester, TrialFinished,
    TrialStarted, TurnFinished, TurnOutcome, WorkspaceChanged,
};
use proofmark_evidence::{
    BlobRef, Error, History, Payload, Redactor, Source, TrialEvent, TrialLog,
};
use proofmark_gateway::Request;
use proofmark_grade::{
    Changes, Fault, FaultKind, FileChange, Gap, GapKind, OUTPUT_SCHEMA, TurnRecord, misfit,
    misfit_fault,
};
use proofmark_spec::suite::Price;
use proofmark_spec::{Case, Harness, Suite};

use super::blobs::Carrier;
use crate::workspace::DiffRules;

/// Copies what happened, so that the new run stands by itself, and how that was judged only if it
/// `keeps_verdict`. Returns the manifests of the starting workspace, as the new run has them.
pub(super) async fn carry_over(
    history: &History<'_>,
    (mut started, keeps_verdict): (TrialStarted, bool),
    carrier: &Carrier,
    log: &TrialLog,
) -> Result<Vec<BlobRef>, Error> {
    for manifest in &mut started.workspace {
        *manifest = carrier.manifest(*manifest).await?;
    }
    let manifests = started.workspace.clone();
    log.emit(Source::Runner, Payload::TrialStarted(started)).await;
    for moment in &history.events {
        let is_judges = |number| {
            history.request(number).is_some_and(|request| request.purpose == Purpose::Judge)
        };
        let judged_anew = match &moment.payload {
            Payload::CheckFinished(_) => true,
            Payload::Warning(warning) => {
                ["harness_check", "setup_repeated"].contains(&&*warning.code)
            }
            Payload::PolicyViolated(violation) => violation.field == "protected",
            Payload::NetworkRequested(request) => request.by == Requester::Check,
            Payload::ModelRequested(request) | Payload::ModelForwarded(request) => {
                request.purpose == Purpose::Judge
            }
            Payload::ModelResponded(response) => is_judges(response.request),
            _ => false,
        };
        if judged_anew && !keeps_verdict {
            continue;
        }
        let mut payload = moment.payload.clone();
        match &mut payload {
            Payload::TurnStarted(turn) => {
                for image in &mut turn.images {
                    *image = carrier.file(*image).await?;
                }
            }
            Payload::ArtifactCollected(artifact) => {
                if let Some(content) = &mut artifact.file.content {
                    *content = carrier.file(*content).await?;
                }
            }
            Payload::WorkspaceChanged(changed) => carrier.change(changed).await?,
            _ => {}
        }
        log.for_step(moment.step.as_deref()).emit(moment.source, payload).await;
    }
    Ok(manifests)
}

/// The breaches of the policy, which no other suite can undo. `protected` is weighed anew.
pub(super) fn violations<'a>(history: &'a History<'_>) -> impl Iterator<Item = String> + 'a {
    history.payloads().filter_map(|payload| match payload {
        Payload::PolicyViolated(violation) if violation.field != "protected" => {
            Some(violation.to_string())
        }
        _ => None,
    })
}

/// What its agents asked of the network.
pub(super) fn connections<'a>(history: &'a History<'_>) -> Vec<&'a NetworkRequested> {
    let each = history.payloads().filter_map(|payload| match payload {
        Payload::NetworkRequested(request) if request.by == Requester::Agent => Some(request),
        _ => None,
    });
    each.collect()
}

/// The results of its checks, as they were recorded.
pub(super) fn results(history: &History<'_>) -> Vec<CheckFinished> {
    let each = history.payloads().filter_map(|payload| match payload {
        Payload::CheckFinished(result) => Some(result.clone()),
        _ => None,
    });
    each.collect()
}

/// Whether some tool call or its output had a secret in it.
pub(super) fn calls_redacted(history: &History<'_>) -> bool {
    history.payloads().any(|payload| match payload {
        Payload::ToolCalled(call) => call.arguments.to_string().contains(Redactor::MARK),
        Payload::ToolFinished(end) => end.output.contains(Redactor::MARK),
        Payload::ModelResponded(reply) => {
            reply.tool_calls.iter().any(|call| call.arguments.contains(Redactor::MARK))
        }
        _ => false,
    })
}

/// How many of its turns ended well, and what then cut it short, under the harness as it is now.
pub(super) fn outcome(
    history: &History<'_>,
    case: &Case,
    harness: Option<&Harness>,
    redactor: &Redactor,
) -> (usize, Vec<Fault>) {
    let end = &history.trial.end;
    let (mut turns, mut faults) = if end.reached_checks {
        (case.turns.len(), Vec::new())
    } else if end.faults.is_empty() {
        // It never finished, or was stored without its faults, so its status stands for them.
        (0, vec![Fault::new(FaultKind::of(end.status), end.reason.clone().unwrap_or_default())])
    } else {
        (end.graded_turns as usize, end.faults.iter().map(Fault::from).collect())
    };
    let Some(harness) = harness else { return (turns, faults) };
    if let Some(workflow) = &harness.workflow {
        // A workflow that answered has such faults only from an earlier regrade.
        if finished_turns(history, None).iter().any(|turn| turn.outcome == TurnOutcome::Completed) {
            faults.retain(|fault| !fault.reason.contains(&format!(": {OUTPUT_SCHEMA}: ")));
        }
        let is_whole = faults.is_empty();
        for (step, name) in steps(history).filter(|_| is_whole) {
            let member = workflow.members.iter().find(|member| member.id == name);
            let answer = finished_turns(history, Some(step)).pop();
            if let (Some(member), Some(answer)) = (member, answer)
                && let Some(fault) = schema_fault(&member.harness, answer, redactor)
            {
                faults.push(Fault { reason: format!("step {step}: {}", fault.reason), ..fault });
            }
        }
        return (usize::from(faults.is_empty()), faults);
    }
    let answers = finished_turns(history, None);
    if let ([fault], Some(last)) = (&faults[..], answers.last())
        && fault.reason.starts_with(OUTPUT_SCHEMA)
        && !last.output.contains(Redactor::MARK)
        && schema_fault(harness, last, redactor).is_none()
    {
        turns = answers.len();
        faults.clear();
        if turns < case.turns.len() {
            faults.push(Fault::machinery(format!(
                "the stored trial ended after turn {turns}, under another `{OUTPUT_SCHEMA}`"
            )));
        }
    }
    for (place, (turn, answer)) in case.turns.iter().zip(answers).enumerate().take(turns) {
        let is_excused = answer.outcome == TurnOutcome::Interrupted && place + 1 < case.turns.len();
        if turn.prompt.is_some()
            && !is_excused
            && let Some(fault) = schema_fault(harness, answer, redactor)
        {
            return (place, vec![fault]);
        }
    }
    (turns, faults)
}

/// The fault of a stored answer that does not fit the schema as it is now.
fn schema_fault(harness: &Harness, answer: &TurnFinished, redactor: &Redactor) -> Option<Fault> {
    let how = misfit(harness.typed_output.as_ref()?, &answer.output, redactor)?;
    Some(match answer.output.contains(Redactor::MARK) {
        true => Fault::machinery(format!("a redacted answer cannot be held to `{OUTPUT_SCHEMA}`")),
        false => misfit_fault(&how, 0),
    })
}

/// The id and the agent of each workflow step that ended well.
fn steps<'a>(history: &'a History<'_>) -> impl Iterator<Item = (&'a str, &'a str)> {
    let own = || history.events.iter().filter(|event| event.source == Source::Runner);
    let ended_well = move |id: &str| {
        own().any(|event| matches!(&event.payload, Payload::SubagentFinished(end) if end.id == id && end.ok))
    };
    own().filter_map(move |event| match &event.payload {
        Payload::SubagentStarted(step) if ended_well(&step.id) => Some((&*step.id, &*step.name)),
        _ => None,
    })
}

/// The last ending of each turn, of the trial itself or of one step.
fn finished_turns<'a>(history: &'a History<'_>, of_step: Option<&str>) -> Vec<&'a TurnFinished> {
    let mut turns: Vec<&TurnFinished> = Vec::new();
    for event in history.events.iter().filter(|event| event.step.as_deref() == of_step) {
        if let Payload::TurnFinished(turn) = &event.payload {
            turns.pop_if(|earlier| earlier.turn == turn.turn);
            turns.push(turn);
        }
    }
    turns
}

/// The first `count` turns, if the case still asks the same things.
pub(super) fn turns(
    history: &History<'_>,
    case: &Case,
    count: usize,
    redactor: &Redactor,
) -> Result<Vec<TurnRecord>, Fault> {
    let (mut prompts, mut turns, mut last_request) = (Vec::new(), Vec::new(), None);
    for TrialEvent { step, payload, .. } in &history.events {
        match payload {
            Payload::TurnStarted(_) | Payload::TurnFinished(_) if step.is_some() => {}
            Payload::TurnStarted(turn) if turn.follow_up > 0 => drop(turns.pop()),
            Payload::TurnStarted(turn) => prompts.push(redactor.text(&turn.prompt)),
            Payload::ModelRequested(request) if request.purpose == Purpose::Main => {
                last_request = Some(request)
            }
            Payload::TurnFinished(turn) => {
                let mut record = TurnRecord { answer: turn.output.clone(), ..Default::default() };
                record.wire.last_request = last_request
                    .take()
                    .and_then(|request| Request::stored(request, history.conversation(request)))
                    .map(Arc::new);
                turns.push(record);
            }
            _ => {}
        }
    }
    if !history.trial.end.reached_checks || count < case.turns.len() {
        prompts.truncate(count);
        turns.truncate(count);
    }
    let asked = case.turns.iter().take(count);
    let asked = asked.map(|turn| redactor.text(turn.prompt.as_deref().unwrap_or_default()));
    if !asked.eq(prompts) || turns.len() < count {
        return Err(Fault::machinery(
            "the case's prompt is not the one that the stored trial was given",
        ));
    }
    turns.truncate(count);
    Ok(turns)
}

/// The agent's changes under these rules, and the paths that its diff left out.
pub(super) fn changes(history: &History<'_>, rules: &DiffRules<'_>) -> (Changes, Vec<Gap>) {
    let (mut changes, mut gaps) = (Changes::default(), Vec::new());
    for payload in history.payloads() {
        let Payload::WorkspaceChanged(event) = payload else { continue };
        let path = event.path.clone();
        match (event.change, &event.after) {
            // Only a directory's mode or a file's time, which is rebuilt.
            (Change::Skipped, Some(_)) => {}
            (Change::Skipped, None) if rules.is_incidental(&path) => {
                if rules.counts_litter && rules.is_litter(&path) {
                    changes.litter.push(path.clone());
                }
                gaps.push(Gap { path, kind: GapKind::Incidental });
            }
            (Change::Skipped, None) => {
                if rules.skips(Path::new(&path), true).is_none() {
                    changes.files.push(FileChange { path: path.clone(), change: Change::Modified });
                }
                gaps.push(Gap { path, kind: GapKind::Unrecorded });
            }
            (change, after) => {
                let is_directory =
                    after.as_ref().is_some_and(|state| state.file_type == FileType::Directory);
                if rules.excuses(Path::new(&path), is_directory).is_none() {
                    changes.files.push(FileChange { path, change });
                }
            }
        }
    }
    (changes, gaps)
}

/// The fault of a new `protected` glob that may reach into a directory whose changes were not listed.
pub(super) fn unseen_protection(
    history: &History<'_>,
    case: &Case,
    rules: &DiffRules<'_>,
) -> Option<Fault> {
    let globs = case.protected.as_ref()?.written().iter();
    let new: Vec<&String> =
        globs.filter(|glob| !history.trial.start.protected.contains(glob)).collect();
    let reaches = |glob: &str, directory: &str| {
        let glob = glob.trim_end_matches('/');
        let is_anywhere = !glob.contains('/') || glob.starts_with(['*', '{', '[', '?']);
        let rooted = glob.trim_start_matches("./").trim_start_matches('/');
        let fixed = &rooted[..rooted.find(['*', '{', '[', '?']).unwrap_or(rooted.len())];
        (is_anywhere && !Path::new(directory).ends_with(".git"))
            || fixed.starts_with(&format!("{directory}/"))
            || (fixed != rooted && !fixed.is_empty() && directory.starts_with(fixed))
    };
    history.payloads().find_map(|payload| match payload {
        Payload::WorkspaceChanged(WorkspaceChanged {
            path,
            change: Change::Skipped,
            after: None,
        }) if !rules.is_incidental(path) && new.iter().any(|glob| reaches(glob, path)) => {
            Some(Fault::machinery(format!(
                "`protected` reaches into {path}, whose changes were not recorded"
            )))
        }
        _ => None,
    })
}

/// Its stored result, with what its agent used at the suite's prices.
pub(super) fn result(
    history: &History<'_>,
    started: &TrialStarted,
    suite: &Suite,
) -> TrialFinished {
    let mut result = TrialFinished { attempt: started.attempt, ..history.trial.end.as_recorded() };
    if let Some(price) = suite.prices.of(&result.model) {
        result.usage.cost_usd = cost(history, price);
        for usage in &mut result.earlier_usage {
            usage.cost_usd = price.lowest_rates().cost(usage);
            // The sizes of its single requests are not known.
            usage.is_partial |= price.rates(usage) != price.lowest_rates();
        }
    }
    result
}

/// What a trial's own requests cost at this price. Each has the tier of its own size.
fn cost(history: &History<'_>, price: &Price) -> Option<f64> {
    let end = &history.trial.end;
    let whole = price.lowest_rates().cost(&end.agent_usage())?;
    if price.above.is_empty() || end.usage_source != Some(Source::Gateway) {
        return Some(whole);
    }
    let each = history.payloads().filter_map(|payload| match payload {
        Payload::ModelResponded(response)
            if history.request(response.request)?.purpose.is_agents() =>
        {
            price.rates(&response.usage).cost(&response.usage)
        }
        _ => None,
    });
    Some(each.sum())
}

/// Nothing was seen of a service that already ran, so a check of its work would pass for no reason.
pub(super) fn refuse_blind_checks(history: &History<'_>, case: &Case) -> Result<(), Fault> {
    let started_nothing =
        |payload: &Payload| matches!(payload, Payload::RuntimeStarted(it) if it.command.is_empty());
    let was_elsewhere =
        history.trial.start.backend == "http" && history.payloads().any(started_nothing);
    match case.leaf_checks().find(|check| was_elsewhere && check.watches_the_work()) {
        Some(check) => Err(Fault::unsupported(format!(
            "`{}` cannot see the work of a service that already ran",
            check.key()
        ))),
        None => Ok(()),
    }
}
