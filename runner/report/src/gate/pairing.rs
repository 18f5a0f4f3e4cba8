//! Which case of the baseline each new case is held to.

use std::collections::{HashMap, HashSet};

use proofmark_evidence::{Baseline, CaseResults};

use super::results::Results;

/// Harness, runtime and model, in the order in which a plan chooses them.
const AXES: usize = 3;

fn values(cell: &CaseResults) -> [&str; AXES] {
    [&cell.setup.harness, &cell.setup.runtime, &cell.setup.model]
}

/// A cell's suite, and its value on each axis that tells that suite's setups apart.
type Key<'a> = (&'a str, [Option<&'a str>; AXES]);

pub(super) struct Pairing<'a> {
    /// Every new cell, with its partner.
    pub current: Vec<(&'a CaseResults, Option<&'a CaseResults>)>,
    /// What the baseline has and the new run should have had.
    pub removed: Vec<&'a CaseResults>,
    /// How many cells of the baseline the new run was not asked for.
    pub outside: usize,
}

pub(super) fn pair<'a>(baseline: &'a Baseline, new: &'a Results) -> Pairing<'a> {
    let [old_keys, new_keys] = keys([&baseline.cells, &new.cells]);
    let places = baseline.cells.iter().zip(&old_keys).enumerate();
    let mut unclaimed: HashMap<(&str, Key), usize> =
        places.map(|(place, (cell, key))| ((&*cell.case, *key), place)).collect();
    let current = new.cells.iter().zip(&new_keys).map(|(cell, key)| {
        (cell, unclaimed.remove(&(&*cell.case, *key)).map(|place| &baseline.cells[place]))
    });
    let current = current.collect();

    let mut left: Vec<usize> = unclaimed.into_values().collect();
    left.sort_unstable();
    let scope = Scope::of(new);
    let inside =
        left.iter().filter(|place| scope.covers(&baseline.cells[**place], old_keys[**place]));
    let removed: Vec<&CaseResults> = inside.map(|place| &baseline.cells[*place]).collect();
    Pairing { current, outside: left.len() - removed.len(), removed }
}

/// An axis counts where either run has several values on it that the earlier axes do not already
/// tell apart. So changing the one runtime, or one runtime's own model, still pairs like with like.
fn keys<'a>(runs: [&'a [CaseResults]; 2]) -> [Vec<Key<'a>>; 2] {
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
    /// For each axis that the command line narrowed, the values that ran.
    chosen: [Option<HashSet<&'a str>>; AXES],
}

impl<'a> Scope<'a> {
    fn of(new: &'a Results) -> Self {
        let selection = &new.selection;
        let cases: HashSet<_> = new.cells.iter().map(|cell| (&*cell.suite, &*cell.case)).collect();
        let left_out: HashSet<_> = new
            .left_out
            .iter()
            .flat_map(|(suite, cases)| cases.iter().map(move |case| (&**suite, &**case)))
            .collect();
        let narrowed = [&selection.harnesses, &selection.runtimes, &selection.models];
        let chosen = std::array::from_fn(|axis| {
            let ran = new.cells.iter().map(|cell| values(cell)[axis]);
            (!narrowed[axis].is_empty()).then(|| ran.collect())
        });
        let suites = cases.iter().chain(&left_out).map(|(suite, _)| *suite).collect();
        Self { new, suites, cases, left_out, chosen }
    }

    fn covers(&self, cell: &'a CaseResults, (suite, axes): Key<'a>) -> bool {
        let case = (suite, &*cell.case);
        let unchosen = axes.iter().zip(&self.chosen).any(|pair| match pair {
            (Some(value), Some(chosen)) => !chosen.contains(value),
            _ => false,
        });
        let in_another_shard = self.new.selection.shard.is_some() && self.cases.contains(&case);
        // A killed run has no record of the trials that it never reached.
        self.new.origin.sealed
            && self.suites.contains(suite)
            && !(cell.filtered_out || self.left_out.contains(&case) || unchosen || in_another_shard)
    }
}
