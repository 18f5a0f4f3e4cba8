//! Which planned trial each trial of an earlier run stands for.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use proofmark_evidence::{Digest, Run, StoredTrial};
use proofmark_spec::{Plan, PlannedTrial};

/// A suite's name, and then a harness's, a variant's, a runtime's and a model's.
type Setup = [String; 5];

/// What a case is known by: a numbered row by its content, and any other by its id.
#[derive(PartialEq, Eq, Hash)]
enum Identity<'a> {
    Row(Digest),
    Id(&'a str),
}

/// For each recorded trial that has a partner, that partner. One that a round added has a
/// partner too, though the plan does not yet hold it.
///
/// Trials pair as the gate pairs cases, so a recording outlives a change of the runtime's version,
/// or of the order of a dataset's rows.
pub(crate) fn pair<'a>(run: &'a Run, plan: &Plan) -> HashMap<&'a str, PlannedTrial> {
    let recorded = run.trials.iter().map(|trial| {
        let start = &trial.start;
        let runtime = trial.requested_runtime.as_ref().unwrap_or(&start.runtime);
        [
            &*start.suite,
            &start.harness,
            start.variant.as_deref().unwrap_or_default(),
            runtime,
            &start.model,
        ]
        .map(str::to_owned)
    });
    let planned = plan.trials.iter().map(|trial| {
        let (suite, cell) = (plan.suite(*trial), plan.cell(*trial));
        [
            &*suite.name,
            &cell.harness.name,
            cell.variant_name().unwrap_or_default(),
            &cell.runtime.name,
            &cell.model.to_string(),
        ]
        .map(str::to_owned)
    });
    let [old_keys, new_keys] = keys([recorded.clone().collect(), planned.clone().collect()]);

    // The repeats of each case on each setup, under each identity that the case has.
    let mut repeats = HashMap::<_, Vec<&StoredTrial>>::new();
    for (trial, setup) in run.trials.iter().zip(recorded) {
        let start = &trial.start;
        for case in start.row_key.map(Identity::Row).into_iter().chain([Identity::Id(&start.case)])
        {
            repeats.entry((&old_keys[&setup], case)).or_default().push(trial);
        }
    }
    let (mut pairs, mut paired) = (HashMap::new(), HashSet::new());
    // A row whose content has changed, as by a new expected answer, still pairs by its number.
    for by_content in [true, false] {
        for (trial, setup) in plan.trials.iter().zip(planned.clone()) {
            let place = (trial.suite, trial.case, trial.cell);
            let case = match plan.suite(*trial).cases.row_key(trial.case) {
                _ if paired.contains(&place) => continue,
                Some(key) if by_content => Identity::Row(key),
                None if by_content => continue,
                _ => Identity::Id(plan.case_id(*trial)),
            };
            for old in repeats.get(&(&new_keys[&setup], case)).into_iter().flatten() {
                if let Entry::Vacant(unclaimed) = pairs.entry(&*old.id) {
                    unclaimed.insert(PlannedTrial { repeat: old.start.repeat, ..*trial });
                    paired.insert(place);
                }
            }
        }
    }
    pairs
}

/// Blanks each name that is not needed to tell a suite's setups apart, in either run.
fn keys(runs: [HashSet<Setup>; 2]) -> [HashMap<Setup, Setup>; 2] {
    let suite_only = |setup: &Setup| {
        [setup[0].clone(), String::new(), String::new(), String::new(), String::new()]
    };
    let mut keys: [HashMap<Setup, Setup>; 2] = runs.map(|setups| {
        setups.into_iter().map(|setup| (setup.clone(), suite_only(&setup))).collect()
    });
    for axis in 1..5 {
        let mut ambiguous = HashSet::new();
        for run in &keys {
            let mut first_names = HashMap::new();
            for (setup, key) in run {
                if *first_names.entry(key).or_insert(&setup[axis]) != &setup[axis] {
                    ambiguous.insert(key.clone());
                }
            }
        }
        for (setup, key) in keys.iter_mut().flatten().filter(|(_, key)| ambiguous.contains(&**key))
        {
            key[axis].clone_from(&setup[axis]);
        }
    }
    keys
}
