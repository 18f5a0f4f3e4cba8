//! Strips of results, flakes, breaks and trends.

use std::collections::HashMap;

use proofmark_evidence::{Digest, Labels, Setup, words};
use serde::Serialize;

use super::record::{CaseKey, CaseRecord, RunRecord};
use crate::gate::GateVerdict;
use crate::stats::{Score, is_flaky, mean_rate, streaks};

/// A flaky case counts as broken once its failures in a row are less likely than this.
const STREAK_CHANCE: f64 = 0.001;

/// Some runs, oldest first, and each case over them.
#[derive(Debug, Serialize)]
pub struct Timeline {
    pub runs: Vec<RunPoint>,
    /// Those that need a look come first.
    pub cases: Vec<CaseHistory>,
}

/// One run's figures, over the chosen cases. `None` is unknown.
#[derive(Debug, Clone, Serialize)]
pub struct RunPoint {
    pub run: String,
    pub started: String,
    pub command: String,
    pub commit: Option<String>,
    pub dirty: Option<bool>,
    pub labels: Labels,
    pub gate: Option<GateVerdict>,
    /// Those with a judged trial.
    pub cases: usize,
    /// The mean of the cases' own.
    pub pass_rate: Option<f64>,
    /// What its agents spent in this run.
    pub cost_usd: Option<f64>,
    /// Of a judged trial.
    pub mean_duration_ms: Option<f64>,
    #[serde(skip)]
    repeats: Option<String>,
}

words! {
    /// How a case stands at the last run that judged it.
    pub enum CaseState {
        /// It used to pass.
        Failing = "failing",
        Flaky = "flaky",
        NeverPassed = "never_passed",
        NotJudged = "not_judged",
        /// It failed for a while, and passes now.
        Fixed = "fixed",
        Steady = "steady",
    }
}

/// One case on one setup.
#[derive(Debug, Serialize)]
pub struct CaseHistory {
    pub suite: String,
    pub case: String,
    #[serde(flatten)]
    pub setup: Setup,
    /// A mark for each run: `.` passed, `F` failed, `~` did both, `?` was not judged, `-` is absent.
    pub strip: String,
    /// Of its fresh trials, as is `flakiness`.
    #[serde(flatten)]
    pub score: Score,
    /// The share of its runs that differ from the one before, or both pass and fail. A break and
    /// its fix do not count, so it is 0 unless the case is or was flaky.
    pub flakiness: f64,
    pub state: CaseState,
    /// For one that is `failing`: the first run of its failures.
    pub failing_since: Option<RunPoint>,
}

/// What a case is known by: a numbered row by its content, and any other by its id.
#[derive(PartialEq, Eq, Hash)]
enum Identity<'a> {
    Row(Digest),
    Id(&'a str),
}

/// A case's newest id, and its record in each run that has it, by that run's place.
struct Series<'a> {
    names: (&'a str, &'a str, &'a Setup),
    records: Vec<(usize, CaseRecord)>,
}

impl Timeline {
    /// The `last` of these runs, oldest first, that have a case which `is_chosen` by its suite and id.
    pub fn of(records: &[&RunRecord], last: usize, is_chosen: impl Fn(&str, &str) -> bool) -> Self {
        let is_wanted = |run: &RunRecord, key: &CaseKey| is_chosen(&run.suites[key.0], &key.2);
        let mut records = Vec::from_iter(
            records.iter().filter(|run| run.cases.iter().any(|(key, _)| is_wanted(run, key))),
        );
        records.drain(..records.len().saturating_sub(last));
        let (mut places, mut series, mut runs) =
            (HashMap::new(), Vec::<Series<'_>>::new(), Vec::new());
        let (mut suites, mut setups) = (HashMap::new(), HashMap::new());
        for run in records {
            let own_suites = Vec::from_iter(run.suites.iter().map(|it| number(&mut suites, it)));
            let own_setups = Vec::from_iter(run.setups.iter().map(|it| number(&mut setups, it)));
            let chosen = run.cases.iter().filter(|(key, _)| is_wanted(run, key));
            for (CaseKey(suite, setup, case, row), record) in chosen.clone() {
                let identity = row.map_or(Identity::Id(case), Identity::Row);
                let place = number(&mut places, (own_suites[*suite], own_setups[*setup], identity));
                let names = (&*run.suites[*suite], &**case, &run.setups[*setup]);
                if place == series.len() {
                    series.push(Series { names, records: Vec::new() });
                }
                series[place].names = names;
                series[place].records.push((runs.len(), *record));
            }
            runs.push(RunPoint::of(run, &Vec::from_iter(chosen.map(|(_, record)| record))));
        }
        let mut cases = Vec::from_iter(series.iter().map(|own| CaseHistory::of(own, &runs)));
        cases.sort_by(|a, b| a.state.cmp(&b.state).then(b.flakiness.total_cmp(&a.flakiness)));
        Self { runs, cases }
    }
}

/// A key's place among those that have been seen.
fn number<K: Eq + std::hash::Hash>(seen: &mut HashMap<K, usize>, key: K) -> usize {
    let next = seen.len();
    *seen.entry(key).or_insert(next)
}

impl RunPoint {
    fn of(run: &RunRecord, cases: &[&CaseRecord]) -> Self {
        let scores = Vec::from_iter(cases.iter().map(|it| it.score()).filter(|it| it.judged > 0));
        let trials: u64 = scores.iter().map(|score| score.judged).sum();
        let time: u64 = cases.iter().map(|case| case.duration_ms).sum();
        Self {
            run: run.id.clone(),
            started: run.started.clone(),
            command: run.command.clone(),
            commit: run.commit.clone(),
            dirty: run.dirty,
            labels: run.labels.clone(),
            gate: run.gate,
            repeats: run.repeats.clone(),
            cases: scores.len(),
            pass_rate: mean_rate(&scores),
            cost_usd: cases.iter().map(|case| case.cost_usd).sum(),
            mean_duration_ms: (trials > 0).then(|| time as f64 / trials as f64),
        }
    }
}

impl CaseHistory {
    fn of(Series { names: (suite, case, setup), records }: &Series<'_>, runs: &[RunPoint]) -> Self {
        let mut strip = vec!['-'; runs.len()];
        records.iter().for_each(|(place, record)| strip[*place] = mark(record.score()));
        // A verdict on an old sample says nothing of a case that has been sampled since.
        let mut sampled_in = None;
        let judged = Vec::from_iter(records.iter().filter(|(place, record)| {
            if record.fresh().is_some() {
                sampled_in = Some(&runs[*place].run);
                return true;
            }
            record.score().judged > 0 && runs[*place].repeats.as_ref() >= sampled_in
        }));
        let fresh = |records: &[&(usize, CaseRecord)]| {
            Vec::from_iter(records.iter().filter_map(|it| it.1.fresh()))
        };
        let last_pass = judged.iter().rposition(|(_, record)| record.score().passed > 0);
        let (before, failing) = judged.split_at(last_pass.map_or(0, |place| place + 1));
        let (all, earlier) = (fresh(&judged), fresh(before));
        let was_flaky = is_flaky(&earlier);

        // By Laplace's rule, so that a short history does not make a failure seem unlikely.
        let failure_rate =
            (total(&earlier).failed() + 1) as f64 / (total(&earlier).judged + 2) as f64;
        let is_chance = failure_rate.powf(total(&fresh(failing)).judged as f64) >= STREAK_CHANCE;
        let state = if judged.is_empty() {
            CaseState::NotJudged
        } else if before.is_empty() {
            CaseState::NeverPassed
        } else if was_flaky && is_chance {
            CaseState::Flaky
        } else if !failing.is_empty() {
            CaseState::Failing
        } else if before.iter().any(|(_, record)| record.score().failed() > 0) {
            CaseState::Fixed
        } else {
            CaseState::Steady
        };
        let mixed = all.iter().filter(|score| mark(**score) == '~').count();
        let changes = (streaks(&all).count().saturating_sub(1) + mixed).min(all.len());
        Self {
            suite: (*suite).into(),
            case: (*case).into(),
            setup: (*setup).clone(),
            strip: strip.into_iter().collect(),
            score: total(&all),
            flakiness: if was_flaky { changes as f64 / all.len() as f64 } else { 0.0 },
            state,
            failing_since: (state == CaseState::Failing).then(|| runs[failing[0].0].clone()),
        }
    }
}

fn total(scores: &[Score]) -> Score {
    let (passed, judged) = (scores.iter().map(|it| it.passed), scores.iter().map(|it| it.judged));
    Score { passed: passed.sum(), judged: judged.sum() }
}

fn mark(score: Score) -> char {
    match (score.passed, score.failed()) {
        (0, 0) => '?',
        (_, 0) => '.',
        (0, _) => 'F',
        _ => '~',
    }
}
