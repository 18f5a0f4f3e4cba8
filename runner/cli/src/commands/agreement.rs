//! `agreement`.

use std::collections::{HashMap, HashSet};

use proofmark_evidence::payload::CriterionJudged;
use proofmark_evidence::{History, Payload, Run, Status, each_history};
use proofmark_report::render::Table;
use proofmark_report::render::blocks::{Block, markdown_of, plain_of};
use proofmark_report::stats::Agreement;
use proofmark_spec::Label;
use serde::Serialize;
use serde_json::json;

use crate::api::context::Context;
use crate::api::stored::find;
use crate::args::{AgreementArgs, Format};
use crate::console;
use crate::exit::{Exit, Outcome, Stop};

/// A label that the judge does not share.
#[derive(Serialize)]
struct Disagreement<'a> {
    trial: &'a str,
    criterion: Option<&'a str>,
    label: Status,
    evidence: String,
}

/// Holds a run's judges against labels.
pub fn agreement(args: &AgreementArgs, context: &Context) -> Outcome {
    let labels = Label::read_all(&args.labels)?;
    let directory = find(context, &args.run, &mut console::warn)?;
    let run = Run::read(&directory)?;
    let (mut named, mut judged) = (HashMap::<&str, Vec<&str>>::new(), HashMap::new());
    for trial in &run.trials {
        for name in [&trial.id, &trial.start.case] {
            named.entry(name).or_default().push(&trial.id);
        }
    }
    each_history(
        &directory,
        &run,
        |_| true,
        |history| {
            judged.insert(history.trial.id.as_str(), criteria(&history));
            Ok::<_, Stop>(())
        },
    )?;
    let (mut pairs, mut disagreements, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    for Label { trial, criterion, holds, line } in &labels {
        let refuse =
            |cause: String| Stop::usage(format!("{}:{line}: {cause}", args.labels.display()));
        let id = match named.get(&**trial).map_or(&[][..], Vec::as_slice) {
            [] => return Err(refuse(format!("run {} has no trial or case `{trial}`", run.id))),
            [only] => *only,
            [first, ..] => {
                return Err(refuse(format!(
                    "`{trial}` has several trials; name one, such as {first}"
                )));
            }
        };
        let is_meant =
            |it: &&CriterionJudged| criterion.as_ref().map_or(it.required, |name| it.name == *name);
        let found = Vec::from_iter(judged[id].iter().filter(is_meant));
        let on = criterion.as_ref().map(|name| format!(" on `{name}`")).unwrap_or_default();
        if found.is_empty() {
            let names = Vec::from_iter(judged[id].iter().map(|it| &*it.name));
            let known = if names.is_empty() {
                String::new()
            } else {
                format!("; its criteria are {}", names.join(", "))
            };
            return Err(refuse(format!("no judge gave {id} a verdict{on}{known}")));
        } else if !seen.insert((id, criterion)) {
            return Err(refuse(format!("{id} already has a label{on}")));
        }
        let verdict = found.iter().all(|it| it.holds);
        pairs.push((verdict, *holds));
        if verdict != *holds {
            let evidence = Vec::from_iter(
                found.iter().filter(|it| it.holds == verdict).map(|it| &*it.evidence),
            )
            .join("; ");
            let label = if *holds { Status::Pass } else { Status::Fail };
            disagreements.push(Disagreement {
                trial: id,
                criterion: criterion.as_deref(),
                label,
                evidence,
            });
        }
    }
    let agreement = Agreement::of(&pairs);
    let mut table = Table::new(["they differ on", "criterion", "label", "the judge's evidence"]);
    disagreements.iter().for_each(|it| {
        table.push([it.trial, it.criterion.unwrap_or("-"), it.label.as_str(), &it.evidence])
    });
    let blocks =
        Vec::from_iter(agreement.describe().into_iter().chain(Block::table(table, usize::MAX)));
    match args.format {
        Format::Json => console::json(
            &json!({"run": run.id, "agreement": agreement, "disagreements": disagreements}),
        ),
        Format::Markdown => console::result(&markdown_of(&blocks)),
        Format::Table => console::result(&plain_of(&blocks, console::width())),
    }
    let is_low = args.min_agreement.is_some_and(|least| agreement.rate < least - 1e-9);
    Ok(if is_low { Exit::Failed } else { Exit::Success })
}

/// What each of a trial's judges found. Release 0.1.0 kept only the result of the whole check.
fn criteria(history: &History<'_>) -> Vec<CriterionJudged> {
    let mut found = Vec::new();
    for payload in history.payloads() {
        let Payload::CheckFinished(check) = payload else { continue };
        found.extend(check.criteria.iter().cloned());
        if check.check == "judge"
            && check.criteria.is_empty()
            && matches!(check.status, Status::Pass | Status::Fail)
        {
            let (holds, evidence) = (check.status == Status::Pass, check.actual.clone());
            found.push(CriterionJudged {
                name: "rubric".into(),
                required: true,
                holds,
                evidence,
                votes_for: holds.into(),
                votes: 1,
            });
        }
    }
    found
}
