//! Which case of the baseline each new case is held to.

use std::collections::{BTreeMap, HashMap, HashSet};

use proofmark_evidence::{Baseline, CaseResults, Digest, Setup};

use super::results::Results;

/// Harness, variant, runtime and model, in the order in which a plan chooses them.
const AXES: usize = 4;

pub(super) fn values(cell: &CaseResults) -> [&str; AXES] {
    let Setup { harness, variant, runtime, model } = &cell.setup;
    [harness, variant.as_deref().unwrap_or_default(), runtime, model]
}

/// A cell's suite, and its value on each axis that tells that suite's setups apart.
pub(super) type Key<'a> = (&'a str, [Option<&'a str>; AXES]);

/// What makes two cases of a suite the same.
#[derive(PartialEq, Eq, Hash)]
enum Identity<'a> {
    Id(&'a str),
    /// The content of a dataset's row, whose id is only its number.
    Row(Digest),
}

pub(super) struct Pairing<'a> {
    /// Every new cell that the baseline covers, with its partner.
    pub current: Vec<(&'a CaseResults, Option<&'a CaseResults>)>,
    /// What the baseline has and the new run should have had.
    pub removed: Vec<&'a CaseResults>,
    /// How many cells of the baseline the new run was not asked for.
    pub outside: usize,
    /// How many it was asked for, and was killed before it began.
    pub unreached: usize,
    /// How many new cells the baseline was not asked for.
    pub uncovered: usize,
}

pub(super) fn pair<'a>(baseline: &'a Baseline, new: &'a Results) -> Pairing<'a> {
    let [old_keys, new_keys] = keys([&baseline.cells, &new.cells]);
    // An old summary has no keys, so its rows pair by number.
    let keyed = &suites_with_row_keys(&baseline.cells) & &suites_with_row_keys(&new.cells);
    let identity = |cell: &'a CaseResults| match cell.row_key {
        Some(key) if keyed.contains(&*cell.suite) => Identity::Row(key),
        _ => Identity::Id(&cell.case),
    };
    let places = baseline.cells.iter().zip(&old_keys).enumerate();
    let mut unclaimed: HashMap<(Identity, Key), usize> =
        places.map(|(place, (cell, key))| ((identity(cell), *key), place)).collect();

    let old_cases: HashSet<_> =
        baseline.cells.iter().map(|cell| (&*cell.suite, identity(cell))).collect();
    let old_left_out = flattened(&baseline.left_out);
    let was_left_out = |cell: &'a CaseResults| {
        old_left_out.contains(&(&*cell.suite, &*cell.case))
            || (baseline.is_partial && old_cases.contains(&(&*cell.suite, identity(cell))))
    };
    let mut current = Vec::new();
    for (cell, key) in new.cells.iter().zip(new_keys) {
        match unclaimed.remove(&(identity(cell), key)) {
            Some(place) => current.push((cell, Some(&baseline.cells[place]))),
            None if was_left_out(cell) => {}
            None => current.push((cell, None)),
        }
    }

    let mut left: Vec<usize> = unclaimed.into_values().collect();
    left.sort_unstable();
    let scope = Scope::of(baseline, new);
    let inside =
        left.iter().filter(|place| scope.covers(&baseline.cells[**place], old_keys[**place]));
    let mut removed: Vec<&CaseResults> = inside.map(|place| &baseline.cells[*place]).collect();
    let (outside, uncovered) = (left.len() - removed.len(), new.cells.len() - current.len());
    // A killed run has no record of the trials that it never reached.
    let unreached = if new.origin.sealed { 0 } else { std::mem::take(&mut removed).len() };
    Pairing { current, removed, outside, unreached, uncovered }
}

/// Each new cell that the baseline has, with the baseline's own.
pub(crate) fn partners<'a>(
    baseline: &'a Baseline,
    new: &'a Results,
) -> impl Iterator<Item = (&'a CaseResults, &'a CaseResults)> {
    pair(baseline, new).current.into_iter().filter_map(|(now, then)| Some((now, then?)))
}

fn suites_with_row_keys(cells: &[CaseResults]) -> HashSet<&str> {
    cells.iter().filter(|cell| cell.row_key.is_some()).map(|cell| &*cell.suite).collect()
}

fn flattened(by_suite: &BTreeMap<String, Vec<String>>) -> HashSet<(&str, &str)> {
    let each = by_suite.iter();
    each.flat_map(|(suite, cases)| cases.iter().map(move |case| (&**suite, &**case))).collect()
}

/// Whether a model's name is a script's. A workflow's models are joined by `+`.
pub fn is_scripted(model: &str) -> bool {
    model.split('+').all(|model| model.split(['/', ' ']).next() == Some("scripted"))
}

/// A runtime's name, without any `@VERSION`.
pub(crate) fn unversioned(runtime: &str) -> &str {
    runtime.split_once('@').map_or(runtime, |(name, _)| name)
}

/// A real model of the baseline on whose harness and runtime the new cells have only a script.
///
/// It reads only the cells' suites and setups, so it can be asked before anything has run.
pub fn model_played_by_script<'a>(baseline: &'a Baseline, new: &[CaseResults]) -> Option<&'a str> {
    let [old_keys, new_keys] = keys([&baseline.cells, new]);
    let mut only_scripts = HashMap::new();
    for (cell, (suite, [harness, variant, runtime, _])) in new.iter().zip(new_keys) {
        *only_scripts.entry((suite, harness, variant, runtime)).or_insert(true) &=
            is_scripted(&cell.setup.model);
    }
    // A baseline that had a script there too is compared with that, and misses its model.
    for (cell, (suite, [harness, variant, runtime, _])) in baseline.cells.iter().zip(&old_keys) {
        if is_scripted(&cell.setup.model) {
            only_scripts.remove(&(*suite, *harness, *variant, *runtime));
        }
    }
    let place = old_keys.iter().position(|(suite, [harness, variant, runtime, _])| {
        only_scripts.get(&(*suite, *harness, *variant, *runtime)) == Some(&true)
    })?;
    Some(&baseline.cells[place].setup.model)
}

/// An axis counts where either run has several values on it that the earlier axes do not already
/// tell apart. So changing the one runtime, or one runtime's own model, still pairs like with like.
pub(super) fn keys<'a>(runs: [&'a [CaseResults]; 2]) -> [Vec<Key<'a>>; 2] {
    let mut keys: [Vec<Key<'a>>; 2] =
        runs.map(|cells| cells.iter().map(|cell| (&*cell.suite, [None; AXES])).collect());
    for axis in 0..AXES {
        let mut ambiguous = HashSet::new();
        for (cells, keys) in runs.iter().zip(&keys) {
            let mut first_values = HashMap::new();
            for (cell, key) in cells.iter().zip(keys) {
                let value = values(cell)[axis];
                if *first_values.entry(*key).or_insert(value) != value {
                    ambiguous.insert(*key);
                }
            }
        }
        for (cells, keys) in runs.iter().zip(&mut keys) {
            for (cell, key) in cells.iter().zip(keys).filter(|(_, key)| ambiguous.contains(&**key))
            {
                key.1[axis] = Some(values(cell)[axis]);
            }
        }
    }
    keys
}

/// What the new run was asked for.
struct Scope<'a> {
    new: &'a Results,
    suites: HashSet<&'a str>,
    cases: HashSet<(&'a str, &'a str)>,
    left_out: HashSet<(&'a str, &'a str)>,
    /// For each axis that the command line narrowed, the values that it named or that ran.
    chosen: [Option<HashSet<&'a str>>; AXES],
}

impl<'a> Scope<'a> {
    fn of(baseline: &'a Baseline, new: &'a Results) -> Self {
        let selection = &new.selection;
        let cases: HashSet<_> = new.cells.iter().map(|cell| (&*cell.suite, &*cell.case)).collect();
        let left_out = flattened(&new.left_out);
        let narrowed =
            [&selection.harnesses, &selection.variants, &selection.runtimes, &selection.models];
        let chosen = std::array::from_fn(|axis| {
            let ran = new.cells.iter().map(|cell| values(cell)[axis]);
            let named = narrowed[axis].iter().map(String::as_str);
            (!narrowed[axis].is_empty()).then(|| ran.chain(named).collect())
        });
        let ran = cases.iter().chain(&left_out).map(|(suite, _)| *suite);
        let suites = ran.chain(baseline.removed_suites.iter().map(String::as_str)).collect();
        Self { new, suites, cases, left_out, chosen }
    }

    fn covers(&self, cell: &'a CaseResults, (suite, axes): Key<'a>) -> bool {
        let case = (suite, &*cell.case);
        let unchosen = axes.iter().zip(&self.chosen).any(|pair| match pair {
            (Some(value), Some(chosen)) => !chosen.contains(value),
            _ => false,
        });
        let in_another_shard = self.new.selection.shard.is_some() && self.cases.contains(&case);
        // A killed run may not have reached some of its suites at all.
        (self.suites.contains(suite) || !self.new.origin.sealed)
            && !(cell.filtered_out || self.left_out.contains(&case) || unchosen || in_another_shard)
    }
}
