//! Makes one baseline of several runs.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use proofmark_evidence::{Baseline, CaseResults, Citation, MeanCost, Pooled};

use super::footing::was_scripted;
use super::pairing::pair;
use super::results::Results;
use crate::stats::{Score, grouped, is_flaky, mean_of, streaks};

/// The newest run says which cases there are, and the older ones add their trials of those. They
/// also supply the cases that it left out.
pub fn pool(newest: Results, older: &[Results]) -> Baseline {
    let origins = [&newest.origin].into_iter().chain(older.iter().map(|run| &run.origin));
    let cited = origins.filter_map(|it| Some(Citation { run: it.run.clone(), head: it.head? }));
    let mut baseline = Baseline { pool: cited.collect(), ..newest.into_baseline() };
    // For each cell, its results in each run, newest first.
    let mut runs =
        Vec::from_iter(baseline.cells.iter().map(|cell| vec![named(cell, &baseline.origin.run)]));
    for results in older {
        let places: HashMap<_, _> =
            baseline.cells.iter().zip(0..).map(|(cell, place)| (&raw const *cell, place)).collect();
        let mut covered = HashSet::new();
        for (cell, partner) in pair(&baseline, results).current {
            covered.insert(&raw const *cell);
            // One model's results say nothing of how steady another is.
            if let Some(own) = partner.filter(|own| own.setup.model == cell.setup.model) {
                let place: usize = places[&&raw const *own];
                runs[place].push(named(cell, &results.origin.run));
            }
        }
        let left_out = results.cells.iter().filter(|cell| !covered.contains(&&raw const **cell));
        for cell in left_out {
            baseline.left_out.entry(cell.suite.clone()).or_default().retain(|id| *id != cell.case);
            baseline.cells.push(cell.clone());
            runs.push(vec![named(cell, &results.origin.run)]);
        }
    }
    let ages = baseline.pool.iter().map(|cited| &*cited.run).zip(0..).collect();
    baseline.cells = runs.into_iter().map(|own| joined(own, &ages)).collect();
    baseline
}

fn named(cell: &CaseResults, run: &str) -> CaseResults {
    CaseResults { samples: cell.samples_in(run), ..cell.clone() }
}

/// One case's runs, newest first, as one cell. A trial that several runs hold counts once, with its
/// newest verdict, at the time when it was sampled.
fn joined(newest_first: Vec<CaseResults>, ages: &HashMap<&str, usize>) -> CaseResults {
    let (mut seen, mut whole) = (HashSet::new(), Vec::new());
    for cell in &newest_first {
        let own = cell.keeping(|place| !seen.contains(&cell.samples[place]));
        seen.extend(&cell.samples);
        if whole.is_empty() || own.totals().judged() > 0 {
            whole.insert(0, own);
        }
    }
    let age = |sample: &String| ages.get(sample.rsplit_once('#')?.0).copied();
    // A sample of a run outside the pool has no age, so the order is then left as it is.
    if whole.iter().all(|run| run.samples.iter().any(|it| age(it).is_some())) {
        whole.sort_by_cached_key(|run| Reverse(run.samples.iter().filter_map(age).min()));
    }
    let flaky = varies(&whole);

    // Added rounds were run because the first trials were poor, so they are no fair sample.
    let planned = |run: &CaseResults| run.keeping(|place| place < run.planned_and_added().0.len());
    let mut runs = Vec::from_iter(whole.iter().map(planned));
    let newest = runs.last().map_or(0, |run| run.statuses.len());
    // A case that was fixed has been steady since.
    let scores = judged_scores(runs.iter());
    if let Some(since) = streaks(&scores).next_back().filter(|last| !flaky && last[0].passed > 0) {
        runs.drain(..scores.len() - since.len());
    }
    let mean = |quantity: fn(&MeanCost) -> Option<f64>| {
        let known = Vec::from_iter(runs.iter().filter_map(|run| quantity(&run.cost)));
        (!known.is_empty()).then(|| mean_of(&known))
    };
    let has_scores = runs.iter().any(|run| !run.scores.is_empty());
    let scored = runs.iter().filter(|_| has_scores).flat_map(|run| {
        (0..run.statuses.len()).map(|place| run.scores.get(place).cloned().unwrap_or_default())
    });
    CaseResults {
        statuses: runs.iter().flat_map(|run| run.statuses.clone()).collect(),
        samples: runs.iter().flat_map(|run| run.samples.clone()).collect(),
        scores: scored.collect(),
        efforts: Vec::new(),
        cost: MeanCost { tokens: mean(|it| it.tokens), cost_usd: mean(|it| it.cost_usd) },
        added: 0,
        pooled: Some(Pooled { flaky, newest }),
        ..newest_first[0].clone()
    }
}

fn judged_scores<'a>(runs: impl Iterator<Item = &'a CaseResults>) -> Vec<Score> {
    runs.map(|run| Score::of(run.totals())).filter(|score| score.judged > 0).collect()
}

/// Whether a case is flaky. A script that fails after an edit is not, so a scripted case must vary
/// while its inputs stay the same.
fn varies(runs: &[CaseResults]) -> bool {
    let inputs = |run: &CaseResults| run.efforts.first().filter(|_| was_scripted(run))?.inputs;
    let alike = grouped(runs, inputs);
    alike.into_iter().any(|runs| is_flaky(&judged_scores(runs.into_iter())))
}
