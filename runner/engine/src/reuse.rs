//! Takes from an earlier run each trial whose inputs have not changed.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use proofmark_evidence::payload::{TrialFinished, TrialStarted};
use proofmark_evidence::{
    Error, Fingerprint, History, Likeness, Part, Run, RunDir, StoredTrial, Totals,
};
use proofmark_spec::{Plan, PlannedTrial};
use tokio::sync::mpsc;

use crate::groundwork::rehearse;
use crate::options::{Progress, RunOptions};
use crate::regrade::{Regrader, Target, each_in_parallel};
use crate::shared::pairing::pair;
use crate::shared::state::RunState;
use crate::tickets::resume::Ticket;
use crate::tickets::rounds::is_added;
use crate::trial::obtain_images;

/// The run whose trials are carried over.
pub(crate) type Earlier = Arc<(RunDir, Run)>;

/// What becomes of one planned trial.
pub struct Forecast {
    pub likeness: Likeness,
    /// Why it is not carried over as it is.
    pub reason: Option<String>,
}

/// A trial that an earlier one can stand for.
struct Match {
    trial: PlannedTrial,
    likeness: Likeness,
    fingerprint: Box<Fingerprint>,
}

/// What a run that reuses `old` would do with each of the plan's trials. No image is pulled or built.
pub async fn forecast(plan: Plan, options: RunOptions, old: &Run) -> Result<Vec<Forecast>, Error> {
    let jobs = options.jobs;
    let survey = async |run: &RunState| {
        let partners = &partners(&run.plan, old, false);
        let each = run.plan.trials.iter().map(|trial| async move {
            let earlier = partners.get(&run.plan.trial_id(*trial)).copied();
            compare(run, *trial, earlier, false).await.0
        });
        stream::iter(each).buffered(jobs).collect().await
    };
    rehearse(plan, options, survey).await
}

/// Logs each trial that the earlier run can supply, and adds it to `totals`. Returns the tickets
/// that are left.
pub(crate) async fn carry(
    run: &Arc<RunState>,
    earlier: Earlier,
    mut tickets: Vec<Ticket>,
    totals: &mut Totals,
    jobs: usize,
    progress: &mut impl FnMut(Progress<'_>),
) -> Result<Vec<Ticket>, Error> {
    let matches = matches(run, &earlier.1, &tickets, jobs).await;
    let (sender, mut results) = mpsc::unbounded_channel();
    let state = run.clone();
    let copying = tokio::task::spawn_blocking(move || {
        let (run, runtime) = (&*state, tokio::runtime::Handle::current());
        let (directory, old) = &*earlier;
        let regrader = Regrader::new(run, directory.blobs(), false);
        each_in_parallel(
            (directory, old),
            |trial| matches.contains_key(&trial.id),
            jobs,
            |history| {
                let found = &matches[&history.trial.id];
                let result = runtime.block_on(bring(run, &regrader, (old, &history), found))?;
                Ok(result.map(|result| (found.trial, found.likeness, result)))
            },
            |done| done.into_iter().for_each(|done| drop(sender.send(done))),
        )
    });
    // By the trial's index: whether it has its verdict.
    let (mut brought, mut carried, mut regraded) = (HashMap::new(), 0, 0);
    while let Some((trial, likeness, result)) = results.recv().await {
        let id = &run.plan.trial_id(trial);
        brought.insert(trial.index, result.status.is_judged());
        if !result.status.is_judged() {
            progress(Progress::TrialRetried { id, result: &result });
            continue;
        }
        *(if likeness == Likeness::Reusable { &mut carried } else { &mut regraded }) += 1;
        totals.add(result.status);
        progress(Progress::TrialFinished { id, result: &result });
    }
    copying.await.unwrap_or_else(|panic| std::panic::resume_unwind(panic.into_panic()))?;
    run.log.sync().await?;
    progress(Progress::Reused { carried, regraded });
    tickets.retain_mut(|ticket| {
        let is_judged = brought.get(&ticket.trial.index);
        ticket.attempt += u32::from(is_judged.is_some());
        is_judged != Some(&true)
    });
    Ok(tickets)
}

/// The earlier trial of each new one, by the new one's id. One that a round added ran because the
/// first were poor, so it is no fair sample, and serves only another round.
fn partners<'a>(plan: &Plan, old: &'a Run, is_round: bool) -> HashMap<String, &'a StoredTrial> {
    let pairs = pair(old, plan);
    let rounds = old.manifest.gate.as_ref().map(|terms| &terms.planned_repeats);
    let was_planned = |trial: &StoredTrial| {
        let last = rounds.and_then(|planned| planned.get(&trial.start.suite));
        last.is_none_or(|last| trial.start.repeat <= *last)
    };
    let fit = old.trials.iter().filter(|trial| was_planned(trial) != is_round);
    fit.filter_map(|trial| Some((plan.trial_id(*pairs.get(&*trial.id)?), trial))).collect()
}

/// By the earlier trial's id. A trial that this run has already begun is made anew.
async fn matches(
    run: &RunState,
    old: &Run,
    tickets: &[Ticket],
    jobs: usize,
) -> HashMap<String, Match> {
    let is_round = tickets.iter().all(|ticket| is_added(&run.plan, ticket.trial));
    let partners = &partners(&run.plan, old, is_round);
    let first = tickets.iter().filter(|ticket| ticket.attempt == 1).map(|ticket| ticket.trial);
    let find = |trial: PlannedTrial| async move {
        let earlier = *partners.get(&run.plan.trial_id(trial))?;
        let (Forecast { likeness, .. }, fingerprint) =
            compare(run, trial, Some(earlier), true).await;
        let found = Match { trial, likeness, fingerprint: fingerprint? };
        (likeness != Likeness::Different).then(|| (earlier.id.clone(), found))
    };
    let each = stream::iter(Vec::from_iter(first)).map(find).buffered(jobs);
    each.filter_map(std::future::ready).collect().await
}

/// Holds a planned trial against its earlier one. Also returns its fingerprint, if that was taken.
async fn compare(
    run: &RunState,
    trial: PlannedTrial,
    earlier: Option<&StoredTrial>,
    may_obtain_images: bool,
) -> (Forecast, Option<Box<Fingerprint>>) {
    let different =
        |why: String| (Forecast { likeness: Likeness::Different, reason: Some(why) }, None);
    let Some(earlier) = earlier else { return different("it is new".into()) };
    if !earlier.end.status.is_judged() {
        return different(format!("it was `{}`", earlier.end.status));
    } else if earlier.start.fallback > 0 {
        return different("it ran on a fallback".into());
    }
    let Some(then) = &earlier.start.fingerprint else {
        return different("its earlier inputs are not known".into());
    };
    let (id, binding) = (run.plan.trial_id(trial), &run.choices(trial).all[0].binding);
    let take = async {
        let case = run.case(trial).await?;
        run.sources.fetch(&case).await.map_or(Ok(()), Err)?;
        if may_obtain_images && case.image.is_some() {
            obtain_images(run, trial, &case).await?;
        }
        let taken = run.fingerprint(run.plan.suite(trial), Some(&case), (binding, &id)).await;
        taken.ok_or_else(proofmark_grade::Fault::interrupted)
    };
    let now = match run.cancel.run_until_cancelled(Box::pin(take)).await {
        Some(Ok(now)) => now,
        Some(Err(fault)) => return different(run.log.redactor().text(&fault.reason).into_owned()),
        None => return different("the run was interrupted".into()),
    };
    (Forecast { likeness: then.likeness(&now), reason: difference(then, &now) }, Some(now))
}

/// The parts that have changed, and those that cannot be known.
fn difference(then: &Fingerprint, now: &Fingerprint) -> Option<String> {
    let is_unknown = |part: &Part| then.unknown.contains(part) || now.unknown.contains(part);
    let changed = then.changes(now).into_iter().filter(|part| !is_unknown(part)).collect();
    let unknown = Part::ALL.iter().copied().filter(is_unknown).collect();
    let lists: [(&str, Vec<Part>); 2] = [("changed", changed), ("cannot be known", unknown)];
    let said = lists.iter().filter(|(_, parts)| !parts.is_empty()).map(|(how, parts)| {
        format!("{} {how}", Vec::from_iter(parts.iter().map(|part| part.as_str())).join(", "))
    });
    Some(Vec::from_iter(said).join("; ")).filter(|said| !said.is_empty())
}

/// Logs one earlier trial under its new name. `None` once the run is stopping.
async fn bring(
    run: &RunState,
    regrader: &Regrader<'_>,
    (old, history): (&Run, &History<'_>),
    Match { trial, likeness, fingerprint }: &Match,
) -> Result<Option<TrialFinished>, Error> {
    let Some(case) = run.case(*trial).await.ok().filter(|_| !run.cancel.is_cancelled()) else {
        return Ok(None);
    };
    let (suite, cell, earlier) = (run.plan.suite(*trial), run.plan.cell(*trial), history.trial);
    let started = TrialStarted {
        index: trial.index.into(),
        attempt: 1,
        suite: suite.name.clone(),
        case: run.plan.case_id(*trial).to_owned(),
        row_key: suite.cases.row_key(trial.case),
        variant: cell.variant_name().map(str::to_owned),
        harness: cell.harness.name.clone(),
        runtime: cell.runtime.name.clone(),
        file: suite.path.to_string_lossy().into_owned(),
        line: case.line as u64,
        tags: suite.cases.tags(trial.case).to_vec(),
        source: run.sources.taken(&case),
        skills: run.sources.skills_taken(&case),
        fingerprint: Some(fingerprint.clone()),
        reused_from: Some(old.sampled_in(earlier).unwrap_or(&old.id).to_owned()),
        ..earlier.start.clone()
    };
    let (id, harness) = (&run.plan.trial_id(*trial), Some(&*cell.harness));
    let target = Target { id, started, suite, case: &case, own_harness: harness, harness };
    match likeness {
        Likeness::Reusable => regrader.copy(history, target).await.map(Some),
        _ => regrader.regrade(history, target).await.map(Some),
    }
}
