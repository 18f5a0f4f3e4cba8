//! Gathers each setup's figures in one pass, with a few numbers for each trial.

use std::collections::{BTreeMap, HashMap};

use proofmark_evidence::{PartDigest, Run, Setup, Status, StoredTrial, Totals, Usage};

use super::estimates::{Amounts, Interval, PassAtK, Score, mean_rate};
use super::grouping::grouped;
use super::means::{interval_of_mean, mean_of};
use super::triggers::Triggers;
use super::{Flaky, MeanScore, Statistics};

const SPENT: [fn(Usage) -> Option<f64>; 3] = [
    |usage| Some(usage.input_tokens? as f64),
    |usage| Some(usage.output_tokens? as f64),
    |usage| usage.cost_usd,
];

/// The trials of one setup so far.
#[derive(Default)]
struct Tally {
    totals: Totals,
    /// In `cases`, by a digest of the suite's name and the case's.
    places: HashMap<PartDigest, u32>,
    cases: Vec<Score>,
    /// The names of the cases that both passed and failed, by place.
    flaky: BTreeMap<usize, (String, String)>,
    /// By name, each value and the place of its case.
    scores: BTreeMap<String, Vec<(usize, f64)>>,
    triggers: Option<Triggers>,
    /// One for each of [`SPENT`].
    spent: [Amounts; 3],
    durations: Amounts,
}

/// Each setup's figures, in the order of the plan.
pub(crate) fn of(run: &Run) -> Vec<Statistics> {
    let (mut places, mut tallies) = (HashMap::new(), Vec::new());
    for trial in run.trials.each() {
        let StoredTrial { start, end, .. } = &*trial;
        let names = [&start.harness, &start.runtime, &end.model].map(String::clone);
        let place = places.entry((names, start.variant.clone())).or_insert_with_key(|key| {
            let ([harness, runtime, model], variant) = key.clone();
            tallies.push((Setup { harness, runtime, model, variant }, Tally::default()));
            tallies.len() - 1
        });
        tallies[*place].1.add(&trial);
    }
    tallies.into_iter().map(|(setup, tally)| tally.finish(setup)).collect()
}

impl Tally {
    fn add(&mut self, trial: &StoredTrial) {
        let StoredTrial { start, end, .. } = trial;
        self.totals.add(end.status);
        Triggers::add(&mut self.triggers, trial);
        for (amounts, quantity) in self.spent.iter_mut().zip(SPENT) {
            amounts.add(trial.usages().flat_map(|usage| {
                [quantity(usage)].into_iter().chain(usage.is_partial.then_some(None))
            }));
        }
        let key = PartDigest::of(&[start.suite.as_bytes(), b"\0", start.case.as_bytes()].concat());
        let place = *self.places.entry(key).or_insert_with(|| {
            self.cases.push(Score { passed: 0, judged: 0 });
            self.cases.len() as u32 - 1
        }) as usize;
        if !end.status.is_judged() {
            return;
        }
        self.durations.add([Some(end.duration_ms as f64)]);
        let score = &mut self.cases[place];
        score.judged += 1;
        score.passed += u64::from(end.status == Status::Pass);
        if 0 < score.passed && score.passed < score.judged {
            self.flaky.entry(place).or_insert_with(|| (start.suite.clone(), start.case.clone()));
        }
        for (name, value) in &end.scores {
            self.scores.entry(name.clone()).or_default().push((place, *value));
        }
    }

    fn finish(self, setup: Setup) -> Statistics {
        let Self { totals, mut cases, flaky, scores, triggers, spent, durations, .. } = self;
        let flaky = flaky.into_iter();
        let flaky = flaky.map(|(place, (suite, case))| Flaky { suite, case, score: cases[place] });
        let flaky = flaky.collect();
        cases.retain(|score| score.judged > 0);
        let [input_tokens, output_tokens, cost_usd] = spent.map(Amounts::spread);
        Statistics {
            setup,
            totals,
            judged: totals.judged(),
            not_judged: totals.trials() - totals.judged(),
            cases: cases.len(),
            pass_rate: mean_rate(&cases),
            interval: Interval::of(&cases),
            pass_at_k: PassAtK::series(&cases),
            flaky,
            scores: scores.into_iter().map(|(name, given)| (name, mean_score(&given))).collect(),
            triggers,
            input_tokens,
            output_tokens,
            cost_usd,
            duration_ms: durations.spread(),
        }
    }
}

fn mean_score(given: &[(usize, f64)]) -> MeanScore {
    let cases = grouped(given, |(place, _)| place);
    let mean = |own: &Vec<&(usize, f64)>| mean_of(&Vec::from_iter(own.iter().map(|it| it.1)));
    let means = Vec::from_iter(cases.iter().map(mean));
    MeanScore {
        mean: mean_of(&means),
        interval: interval_of_mean(&means),
        cases: cases.len(),
        trials: given.len(),
    }
}
