//! Regrades each trial of a stored run, into a new run.

use std::collections::{BTreeSet, HashMap, HashSet};

use proofmark_evidence::payload::{RunStarted, TrialFinished, TrialStarted};
use proofmark_evidence::{Error, History, Log, Payload, Run, RunDir, Store, StoredTrial, Totals};
use proofmark_spec::{Harness, Pattern, Plan, SuitePlan};

use super::parallel::each_in_parallel;
use super::trial::{Regrader, Target};
use crate::groundwork::Groundwork;
use crate::opening::opening;
use crate::options::{Outcome, Progress, RunOptions};
use crate::shared::state::RunState;

/// Makes a new run that cites the old one's head. With `filters`, it has only the trials whose id
/// or case matches one. It must not be called on an async thread.
pub fn regrade(
    (directory, old): (&RunDir, &Run),
    (plan, filters): (Plan, &[Pattern]),
    mut options: RunOptions,
    mut progress: impl FnMut(Progress<'_>),
) -> Result<Outcome, Error> {
    let runtime = tokio::runtime::Handle::current();
    let mut cases = pair_cases(&plan, old, filters.is_empty())?;
    let lacking = old.trials.len() - cases.len();
    let is_chosen = |trial: &StoredTrial| {
        let fits = |glob: &Pattern| glob.matches(&trial.id) || glob.matches(&trial.start.case);
        filters.is_empty() || filters.iter().any(fits)
    };
    let (chosen, others): (Vec<_>, Vec<_>) = old.trials.iter().partition(|it| is_chosen(it));
    others.iter().for_each(|trial| _ = cases.remove(&*trial.id));
    if cases.is_empty() && !filters.is_empty() {
        let refusal = format!("nothing selected: no trial of run {} matches --filter", old.id);
        return Err(Error::Usage(refusal));
    }

    let groundwork = runtime.block_on(Groundwork::lay(plan, &mut options))?;
    let directory_of_new = Store::new(&options.store).create_run()?;
    let manifest = old.manifest.regraded(old.citation(), options.manifest.clone());
    // The agents' work is the old run's, so that is where this one comes from too.
    let origin = (manifest, old.provenance.clone());
    let mut started = opening(&directory_of_new, "regrade", &groundwork.plan, cases.len(), origin);
    started.policies = directory.started()?.policies;
    if !others.is_empty() {
        narrow(&mut started, &chosen, &others);
    }
    let log =
        runtime.block_on(Log::create(directory_of_new, groundwork.redactor.clone(), started))?;
    progress(Progress::RunStarted { run: log.run(), trials: cases.len() });
    if lacking > 0 {
        let message = format!(
            "{lacking} trials of run {} are of cases that the suite lacks, and are left out",
            old.id
        );
        progress(Progress::Warning(&message));
        runtime.block_on(log.append(Payload::warning("run", message)));
    }

    let sources = groundwork.sources(&options);
    let run = groundwork.into_state(&mut options, log, sources);
    let (regrader, mut totals) =
        (Regrader::new(&run, directory.blobs(), old.is_probe()), Totals::default());
    let judged = each_in_parallel(
        (directory, old),
        |trial| cases.contains_key(&*trial.id),
        options.jobs,
        |history| {
            if run.cancel.is_cancelled() {
                return Ok(None);
            }
            let result =
                runtime.block_on(one(&run, &regrader, &history, cases[&*history.trial.id]))?;
            Ok(Some((&history.trial.id, result)))
        },
        |done| {
            if let Some((id, result)) = done {
                totals.add(result.status);
                progress(Progress::TrialFinished { id, result: &result });
            }
        },
    );
    run.clear();
    runtime.block_on(run.tidying.wait());
    judged?;
    let interrupted = options.cancel.is_cancelled();
    match interrupted {
        true => runtime.block_on(run.log.sync())?,
        false => runtime.block_on(run.log.seal(totals, options.signer.as_ref()))?,
    }
    Ok(Outcome { run: run.log.run().clone(), interrupted, missing_runtimes: Default::default() })
}

/// The suite's case of each stored trial that has one, by the trial's id.
fn pair_cases<'a>(
    plan: &Plan,
    old: &'a Run,
    is_whole: bool,
) -> Result<HashMap<&'a str, usize>, Error> {
    let suite = &plan.suites[0].suite;
    // A suite of new checks may have a new name, where the run has only one.
    let one_suite = old.trials.iter().all(|trial| trial.start.suite == old.trials[0].start.suite);
    let cases: HashMap<&str, usize> =
        (0..suite.cases.len()).map(|case| (suite.cases.id(case), case)).collect();
    let case_of = |trial: &StoredTrial| {
        cases
            .get(&*trial.start.case)
            .copied()
            .filter(|_| one_suite || trial.start.suite == suite.name)
    };
    if is_whole {
        refuse_missing_cases(plan, old, case_of)?;
    }
    // Another variant's `vars` or harness could give a trial checks that were not meant for it.
    let is_gone = |name: &&String| {
        !suite.variants.is_empty() && suite.variants.iter().all(|it| it.name != **name)
    };
    if let Some(name) = old.trials.iter().flat_map(|trial| &trial.start.variant).find(is_gone) {
        let refusal = format!("cannot regrade run {}: the suite has no variant `{name}`", old.id);
        return Err(Error::Usage(refusal));
    }
    Ok(old.trials.iter().filter_map(|trial| Some((&*trial.id, case_of(trial)?))).collect())
}

/// Says which trials a filter left out, so that no gate takes them for removed.
fn narrow(started: &mut RunStarted, chosen: &[&StoredTrial], others: &[&StoredTrial]) {
    fn cell(trial: &StoredTrial) -> [&str; 6] {
        let start = &trial.start;
        let runtime = trial.requested_runtime.as_ref().unwrap_or(&start.runtime);
        let variant = start.variant.as_deref().unwrap_or_default();
        [&start.suite, &start.case, &start.harness, variant, runtime, &start.model]
    }
    let kept: HashSet<[&str; 6]> = chosen.iter().map(|trial| cell(trial)).collect();
    let kept_cases: HashSet<&[&str]> = kept.iter().map(|cell| &cell[..2]).collect();
    let gone: BTreeSet<[&str; 2]> =
        others.iter().map(|it| [&*it.start.suite, &it.start.case]).collect();
    for [suite, case] in gone.into_iter().filter(|names| !kept_cases.contains(&names[..])) {
        started.left_out.entry(suite.into()).or_default().push(case.into());
    }
    started.options.selection.only = Some(chosen.iter().map(|trial| trial.id.clone()).collect());
    let baseline = started.options.gate.iter_mut().flat_map(|terms| &mut terms.baseline);
    for own in baseline.flat_map(|baseline| &mut baseline.cells) {
        let (setup, variant) = (&own.setup, own.setup.variant.as_deref().unwrap_or_default());
        let names = [&*own.suite, &own.case, &setup.harness, variant, &setup.runtime, &setup.model];
        own.filtered_out |= !kept.contains(&names);
    }
}

async fn one(
    run: &RunState,
    regrader: &Regrader<'_>,
    history: &History<'_>,
    case: usize,
) -> Result<TrialFinished, Error> {
    let (old, planned) = (history.trial, &run.plan.suites[0]);
    let suite = &planned.suite;
    let variant = suite.variants.iter().find(|it| Some(&it.name) == old.start.variant.as_ref());
    let case = suite.case_under(case, variant.map(|it| &**it));
    let case = case.map_err(|problem| Error::Usage(problem.to_string()))?;
    let read = run.sources.with_fix_read(case).await;
    let case = &*read.map_err(|fault| refusal(&old.start.case, &fault.reason))?;

    let own_harness = own_harness(planned, old);
    let harness = match (own_harness, &suite.harnesses[..]) {
        (None, [only]) => Some(&**only),
        (own, _) => own,
    };
    let mut started = TrialStarted {
        runtime: old.requested_runtime.clone().unwrap_or(old.start.runtime.clone()),
        ..old.start.clone()
    };
    if let Some(fingerprint) = &mut started.fingerprint {
        let (private, redactor) = (&run.sources.private, run.log.redactor());
        let (grading, unknown) =
            run.models.fingerprints.grading(suite, case, harness, private, redactor).await;
        **fingerprint = fingerprint.regraded(grading, &unknown);
    }
    regrader
        .regrade(history, Target { id: &old.id, started, suite, case, own_harness, harness })
        .await
}

fn own_harness<'a>(planned: &'a SuitePlan, trial: &StoredTrial) -> Option<&'a Harness> {
    let cells =
        planned.cells.iter().filter(|cell| cell.variant_name() == trial.start.variant.as_deref());
    let all = cells.map(|cell| &cell.harness).chain(&planned.suite.harnesses);
    all.map(|harness| &**harness).find(|harness| harness.name == trial.start.harness)
}

/// Refuses a case that the run never had. One that its selection left out is no news.
fn refuse_missing_cases(
    plan: &Plan,
    old: &Run,
    case_of: impl Fn(&StoredTrial) -> Option<usize>,
) -> Result<(), Error> {
    let cases = &plan.suites[0].suite.cases;
    let stored: BTreeSet<usize> = old.trials.iter().filter_map(case_of).collect();
    let left_out: BTreeSet<&str> = old.left_out.values().flatten().map(String::as_str).collect();
    let is_excused = |case: usize| !stored.is_empty() && left_out.contains(cases.id(case));
    match (0..cases.len()).find(|case| !stored.contains(case) && !is_excused(*case)) {
        Some(case) => Err(refusal(cases.id(case), &format!("run {} has no trial of it", old.id))),
        None => Ok(()),
    }
}

fn refusal(case: &str, problem: &str) -> Error {
    Error::Usage(format!("cannot regrade the case `{case}`: {problem}"))
}
