//! Holds a resumed run to the workspaces that it began with, so that it cannot mix two starts.

use std::collections::HashSet;

use proofmark_evidence::{Error, Redactor, Run};
use proofmark_spec::suite::Workspace;
use proofmark_spec::{Case, Plan};

use super::resume::Ticket;
use crate::fingerprint::Fingerprints;
use crate::shared::fallbacks::Choices;
use crate::workspace::Sources;

/// Refuses a source that the tickets need, if it is not what a trial of `earlier` started from.
/// The copy that is compared is the one that the tickets will get.
pub(crate) async fn refuse_changed(
    (plan, bound): (&Plan, &[Vec<Choices>]),
    (earlier, tickets): (&Run, &[Ticket]),
    sources: &Sources,
    (fingerprints, redactor): (&Fingerprints, &Redactor),
) -> Result<(), Error> {
    let source_of = |case: &Case| {
        let include = case.include.as_ref().map(|globs| globs.written().to_vec());
        (case.has_source() || !case.skills.is_empty()).then(|| {
            (case.workspace.clone(), include, format!("{:?}", (&case.layers, &case.skills)))
        })
    };
    let needed = tickets.iter().filter_map(|ticket| source_of(&*plan.case(ticket.trial).ok()?));
    let mut needed: HashSet<_> = needed.collect();
    for start in earlier.trials.iter().map(|trial| &trial.start) {
        let Some(then) = start.fingerprint.as_ref().filter(|_| {
            !start.workspace.is_empty() || start.variant.is_some() || !start.skills.is_empty()
        }) else {
            continue;
        };
        let Ok(place) = plan.trials.binary_search_by_key(&start.index, |trial| trial.index.into())
        else {
            continue;
        };
        let trial = plan.trials[place];
        let Ok(case) = plan.case(trial) else { continue };
        let Some((workspace, ..)) = source_of(&case).filter(|source| needed.remove(source)) else {
            continue;
        };
        let refusal = |cause| Error::Usage(format!("cannot resume run {}: {cause}", earlier.id));
        if let Some(fault) = sources.fetch(&case).await {
            return Err(refusal(redactor.text(&fault.reason).into_owned()));
        }
        let moved = match (&start.source, sources.taken(&case)) {
            (Some(then), Some(now)) if then.version != now.version => {
                format!(", from the commit {:.12} to {:.12}", then.version, now.version)
            }
            _ => String::new(),
        };
        let (suite, case) = (plan.suite(trial), sources.pinned(&case).await);
        let binding = &bound[trial.suite][trial.cell].all[0].binding;
        let now =
            fingerprints.of_trial(suite, &case, (binding, None), &sources.private, redactor).await;
        if !case.skills.is_empty() && now.execution.case != then.execution.case {
            return Err(refusal(format!(
                "a skill of the case {} has changed since it began",
                start.case
            )));
        } else if now.execution.workspace != then.execution.workspace {
            let name = match workspace {
                None => "overlay".to_owned(),
                Some(Workspace::Directory(root)) => root.display().to_string(),
                Some(Workspace::Revision(revision)) => format!("at {}", revision.rev),
            };
            return Err(refusal(format!(
                "the workspace {name} of the case {} has changed since it began{moved}",
                start.case
            )));
        }
    }
    Ok(())
}
