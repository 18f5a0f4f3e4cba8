//! Scores in pairs: each case's values on two sides, and whether they have dropped.

use std::collections::BTreeSet;

use proofmark_evidence::{CaseResults, Setup, Status};
use serde::Serialize;

use super::significance::{Finding, holm, is_within};
use crate::stats::{
    Chances, Interval, Samples, chances_of_change, grouped, interval_of_mean, least_chance, mean_of,
};

/// One case on two sides: before, and after.
pub(super) type Sides<'a> = [&'a CaseResults; 2];

/// One quantity, over the cases that have it on both sides.
pub(super) struct Series {
    pub cases: Vec<Samples>,
    /// For each distinct case, its places in `cases`. It has several where it ran on several setups.
    clusters: Vec<Vec<usize>>,
}

impl Series {
    /// `value` is given each judged trial that was planned, as its cell and its place there.
    pub fn of(
        pairs: &[Sides<'_>],
        value: impl Fn(&CaseResults, usize) -> Option<f64>,
    ) -> Option<Self> {
        let (mut cases, mut names) = (Vec::new(), Vec::new());
        for sides in pairs {
            let [before, after] = sides
                .map(|cell| Vec::from_iter(judged(cell).filter_map(|place| value(cell, place))));
            if !before.is_empty() && !after.is_empty() {
                cases.push(Samples { before, after });
                names.push((&sides[1].suite, &sides[1].case));
            }
        }
        (!cases.is_empty())
            .then(|| Self { clusters: grouped(0..cases.len(), |place| names[place]), cases })
    }

    /// Each score that both sides have. A trial that failed before it gave one counts as the lowest
    /// of all, or failing early would raise the mean.
    pub fn of_scores(pairs: &[Sides<'_>]) -> Vec<(String, Self)> {
        let names = |side: usize| {
            BTreeSet::from_iter(
                pairs.iter().flat_map(|it| &it[side].scores).flat_map(|it| it.keys()),
            )
        };
        let series = |name: &String| {
            let given =
                |cell: &CaseResults, place: usize| cell.scores.get(place)?.get(name).copied();
            let has_it = |sides: &&Sides<'_>| {
                sides.iter().flat_map(|cell| &cell.scores).any(|it| it.contains_key(name))
            };
            let pairs = Vec::from_iter(pairs.iter().filter(has_it).copied());
            let trials = pairs
                .iter()
                .flatten()
                .flat_map(|cell| judged(cell).map(move |place| (*cell, place)));
            let lowest =
                trials.clone().filter_map(|(cell, place)| given(cell, place)).reduce(f64::min)?;
            let passed = |cell: &CaseResults, place: usize| cell.statuses[place] == Status::Pass;
            // One that only repeats the verdict, as most rewards do, has been tested as the pass rate.
            if trials.clone().all(|(cell, place)| {
                given(cell, place).unwrap_or(0.0) == f64::from(passed(cell, place))
            }) {
                return None;
            }
            let series = Self::of(&pairs, |cell, place| {
                given(cell, place).or((!passed(cell, place)).then_some(lowest))
            })?;
            Some((name.clone(), series))
        };
        names(0).intersection(&names(1)).filter_map(|name| series(name)).collect()
    }

    /// For each distinct case, the mean of this over its setups.
    pub fn by_case(&self, value: impl Fn(&Samples) -> f64) -> Vec<f64> {
        let own = |places: &Vec<usize>| {
            mean_of(&Vec::from_iter(places.iter().map(|place| value(&self.cases[*place]))))
        };
        self.clusters.iter().map(own).collect()
    }

    /// The mean of the cases' means, before and after.
    pub fn means(&self) -> (f64, f64) {
        (
            mean_of(&self.by_case(|it| mean_of(&it.before))),
            mean_of(&self.by_case(|it| mean_of(&it.after))),
        )
    }

    pub fn changes(&self) -> Vec<f64> {
        self.by_case(Samples::change)
    }

    /// Where nothing varies by chance, one case that moves is proof.
    pub fn exact_chances(&self) -> Chances {
        let chance =
            |sign: f64| f64::from(!self.cases.iter().any(|case| case.change() * sign > 0.0));
        Chances { of_drop: chance(-1.0), of_rise: chance(1.0) }
    }
}

/// The places of a cell's judged trials. Added rounds are left out, since they were run because the
/// first trials were poor.
pub(super) fn judged(cell: &CaseResults) -> impl Iterator<Item = usize> + Clone {
    cell.planned_and_added()
        .0
        .iter()
        .enumerate()
        .filter(|(_, status)| status.is_judged())
        .map(|(place, _)| place)
}

/// The scores that a case always had before, and lacks in a trial that passes now. No test sees those.
pub(super) fn lost_scores<'a>(pairs: impl Iterator<Item = &'a Sides<'a>>) -> BTreeSet<String> {
    let passes_without = |cell: &CaseResults, name: &String| {
        let has_it =
            |place: usize| cell.scores.get(place).is_some_and(|own| own.contains_key(name));
        judged(cell).any(|place| cell.statuses[place] == Status::Pass && !has_it(place))
    };
    let mut lost = BTreeSet::new();
    for [before, after] in pairs {
        let names = before.scores.iter().flat_map(|own| own.keys());
        lost.extend(
            names
                .filter(|name| !passes_without(before, name) && passes_without(after, name))
                .cloned(),
        );
    }
    lost
}

/// How one score of one setup has changed since the baseline.
#[derive(Debug, Serialize)]
pub struct ScoreTest {
    #[serde(flatten)]
    pub setup: Setup,
    pub score: String,
    pub finding: Finding,
    /// Its cases' replies vary from run to run. Otherwise any drop in any case is `worse`.
    pub sampled: bool,
    pub cases: usize,
    pub before: f64,
    pub after: f64,
    /// Of `after` less `before`, at 95%.
    pub interval: Option<Interval>,
    /// Of a drop, one-sided, over all the scores and setups. This is what is held to the level.
    pub adjusted_p_value: Option<f64>,
}

/// Tests each score of each setup. Each pair says whether it is sampled, and `level` is for all the sampled ones together.
pub(super) fn test_scores(pairs: &[(Sides<'_>, bool)], level: f64) -> Vec<ScoreTest> {
    let mut found = Vec::new();
    for own in grouped(pairs.iter().copied(), |([_, now], sampled)| (&now.setup, sampled)) {
        let (sampled, own) = (own[0].1, Vec::from_iter(own.iter().map(|(sides, _)| *sides)));
        for (score, series) in Series::of_scores(&own) {
            let chances =
                if sampled { chances_of_change(&series.cases) } else { series.exact_chances() };
            found.push((&own[0][1].setup, score, sampled, series, chances));
        }
    }
    let sampled = Vec::from_iter(found.iter().filter(|it| it.2).map(|it| it.4.of_drop));
    let (strictest, mut adjusted) =
        (level / sampled.len().max(1) as f64, holm(&sampled).into_iter());
    let test =
        |(setup, score, sampled, series, chances): (&Setup, String, bool, Series, Chances)| {
            let adjusted_p_value = if sampled { adjusted.next() } else { None };
            let ((before, after), changes) = (series.means(), series.changes());
            let finding = match mean_of(&changes) {
                _ if is_within(adjusted_p_value.unwrap_or(chances.of_drop), level) => {
                    Finding::Worse
                }
                change if change > 0.0 && is_within(chances.of_rise, level) => Finding::Better,
                change if change > 0.0 => Finding::Higher,
                0.0 => Finding::Unchanged,
                _ if !is_within(least_chance(&series.cases), strictest) => Finding::TooFew,
                _ => Finding::Noise,
            };
            let (setup, cases, interval) =
                (setup.clone(), changes.len(), interval_of_mean(&changes));
            ScoreTest {
                setup,
                score,
                finding,
                sampled,
                cases,
                before,
                after,
                interval,
                adjusted_p_value,
            }
        };
    found.into_iter().map(test).collect()
}
