//! One setup beside its base, on the cases that both ran.

use std::collections::BTreeSet;

use proofmark_evidence::{CaseResults, Effort, Setup, Status, words};
use serde::Serialize;

use super::footing::was_scripted;
use super::scores::{Series, Sides, judged};
use super::significance::{Finding, SampledCase, holm, is_within, test_each};
use crate::stats::{
    Chances, Interval, Pair, Score, chance_of_so_few_passes, chances_of_change, interval_of_mean,
    interval_of_rates, least_chance, mean_of,
};

words! {
    /// What is measured.
    pub enum Quantity {
        PassRate = "pass_rate",
        Score = "score",
        Tokens = "tokens",
        Cost = "cost_usd",
        Time = "agent_ms",
    }
}

words! {
    /// How one side stands to its base.
    pub enum Answer {
        Worse = "worse",
        Better = "better",
        CannotTell = "cannot_tell",
    }
}

/// One value of the axis beside the base.
#[derive(Debug, Serialize)]
pub struct Contrast {
    pub name: String,
    /// The one setup that it is of; null where it is of all.
    pub within: Option<Setup>,
    /// By the pass rate, the scores and the policy. One that is worse outweighs any that are better.
    pub answer: Answer,
    /// Cases that both sides judged. Here a case counts once for each setup that ran it.
    pub pairs: usize,
    /// Those in which both sides opened with the same request to the model.
    pub same_openings: usize,
    /// Those that violate the policy, and do not in the base.
    pub new_violations: usize,
    /// A model's replies vary. Otherwise any change in any case is taken as real.
    pub sampled: bool,
    pub measures: Vec<Measure>,
}

/// The difference in one quantity. Tokens, cost and time are those of a trial.
#[derive(Debug, Serialize)]
pub struct Measure {
    pub quantity: Quantity,
    /// A score's name.
    pub name: Option<String>,
    pub answer: Answer,
    /// Distinct cases that have it on both sides.
    pub cases: usize,
    pub base: f64,
    pub value: f64,
    pub change: f64,
    /// Of the change, at 95%.
    pub interval: Option<Interval>,
    /// Two-sided, as if there were no other test. Null where nothing varies by chance.
    pub p_value: Option<f64>,
    /// Over all the tests of its kind. This is what is held to the level.
    pub adjusted_p_value: Option<f64>,
    /// It dropped, and there are too few trials to tell whether that is noise.
    pub needs_more: bool,
    /// The `--repeats` with which there would be enough, where that is known.
    pub repeats_to_settle: Option<u64>,
    /// Which way it leans.
    #[serde(skip)]
    leaning: Answer,
    #[serde(skip)]
    least_chance: f64,
    #[serde(skip)]
    passes: Vec<Pair>,
}

impl Quantity {
    /// Whether it says how good the work is, and not what it took.
    pub fn decides(self) -> bool {
        matches!(self, Self::PassRate | Self::Score)
    }
}

impl Contrast {
    /// With no answers yet, but for what does not vary. Both sides of each pair have a judged trial.
    pub(super) fn of(name: &str, within: Option<Setup>, pairs: &[Sides<'_>]) -> Self {
        // An agent that the script never heard from may have a model of its own.
        let is_fixed = |it: &Effort| !it.consulted && it.opening.is_some();
        let sampled = !pairs.iter().flatten().all(|cell| {
            was_scripted(cell)
                && judged(cell).filter_map(|place| cell.efforts.get(place)).all(is_fixed)
        });
        let passed = |cell: &CaseResults, place: usize| {
            Some(f64::from(cell.statuses[place] == Status::Pass))
        };
        let effort = |value: fn(&Effort) -> Option<f64>| {
            Series::of(pairs, |cell, place| value(cell.efforts.get(place)?))
        };
        let scores = Series::of_scores(pairs)
            .into_iter()
            .map(|(name, series)| (Quantity::Score, Some(name), Some(series)));
        let each = [(Quantity::PassRate, None, Series::of(pairs, passed))]
            .into_iter()
            .chain(scores)
            .chain([
                (Quantity::Tokens, None, effort(|it| Some(it.tokens? as f64))),
                (Quantity::Cost, None, effort(|it| it.cost_usd)),
                (Quantity::Time, None, effort(|it| Some(it.agent_ms? as f64))),
            ]);
        let openings = |cell: &CaseResults| {
            BTreeSet::from_iter(judged(cell).map(|place| cell.efforts.get(place)?.opening))
        };
        let open_alike = |[base, own]: &&Sides<'_>| {
            !openings(base).contains(&None) && openings(base) == openings(own)
        };
        Self {
            name: name.to_owned(),
            within,
            answer: Answer::CannotTell,
            pairs: pairs.len(),
            same_openings: pairs.iter().filter(open_alike).count(),
            new_violations: pairs
                .iter()
                .filter(|[base, own]| own.violated == Some(true) && base.violated != Some(true))
                .count(),
            sampled,
            measures: each
                .filter_map(|(quantity, name, series)| {
                    Some(Measure::of(quantity, name, &series?, sampled))
                })
                .collect(),
        }
    }
}

/// Gives these contrasts their answers, with this share of the level between them.
pub(super) fn decide(mut contrasts: Vec<&mut Contrast>, share: f64, level: f64) {
    for decides in [true, false] {
        let measures = contrasts.iter_mut().flat_map(|contrast| &mut contrast.measures);
        let tested = Vec::from_iter(
            measures.filter(|it| it.quantity.decides() == decides && it.p_value.is_some()),
        );
        let adjusted = holm(&Vec::from_iter(tested.iter().flat_map(|it| it.p_value)));
        let one_sided = level * share / 2.0 / tested.len() as f64;
        for (measure, chance) in tested.into_iter().zip(adjusted) {
            measure.adjusted_p_value = Some((chance / share).min(1.0));
            if is_within(chance / share, level) {
                measure.answer = measure.leaning;
            } else if decides && measure.change < 0.0 {
                measure.weigh_drop(one_sided);
            }
        }
    }
    for contrast in contrasts {
        let answers =
            contrast.measures.iter().filter(|it| it.quantity.decides()).map(|it| it.answer);
        let gravest = answers.chain((contrast.new_violations > 0).then_some(Answer::Worse)).min();
        contrast.answer = gravest.unwrap_or(Answer::CannotTell);
    }
}

impl Measure {
    fn of(quantity: Quantity, name: Option<String>, series: &Series, sampled: bool) -> Self {
        let ((base, value), changes) = (series.means(), series.changes());
        let is_exact = !sampled && quantity.decides();
        let score = |values: &[f64]| Score {
            passed: values.iter().sum::<f64>() as u64,
            judged: values.len() as u64,
        };
        let is_rate = quantity == Quantity::PassRate;
        let counted = series.cases.iter().filter(|_| is_rate);
        let passes = Vec::from_iter(
            counted.map(|it| Pair { before: score(&it.before), after: score(&it.after) }),
        );
        let Chances { of_drop, of_rise } = match quantity {
            _ if is_exact => series.exact_chances(),
            Quantity::PassRate => {
                let swapped = Vec::from_iter(
                    passes.iter().map(|it| Pair { before: it.after, after: it.before }),
                );
                Chances {
                    of_drop: chance_of_so_few_passes(&passes),
                    of_rise: chance_of_so_few_passes(&swapped),
                }
            }
            _ => chances_of_change(&series.cases),
        };
        let leaning =
            if (of_drop <= of_rise) == quantity.decides() { Answer::Worse } else { Answer::Better };
        Self {
            quantity,
            name,
            answer: if is_exact && of_drop.min(of_rise) == 0.0 {
                leaning
            } else {
                Answer::CannotTell
            },
            cases: changes.len(),
            base,
            value,
            change: mean_of(&changes),
            interval: if is_rate {
                Some(interval_of_rates(changes.iter().copied()))
            } else {
                interval_of_mean(&changes)
            },
            p_value: (!is_exact).then(|| (2.0 * of_drop.min(of_rise)).min(1.0)),
            adjusted_p_value: None,
            needs_more: false,
            repeats_to_settle: None,
            leaning,
            least_chance: least_chance(&series.cases),
            passes,
        }
    }

    /// Says whether a drop that is not proven can be called noise, as the gate would.
    fn weigh_drop(&mut self, level: f64) {
        let setup = &Setup::default();
        let case =
            |planned: &Pair| SampledCase { setup, planned: *planned, added: Vec::new(), rounds: 0 };
        self.needs_more =
            match test_each(&Vec::from_iter(self.passes.iter().map(case)), level).first() {
                Some(test) => matches!(test.finding, Finding::TooFew | Finding::Undecided),
                None => !is_within(self.least_chance, level),
            };
        // Repeats are added on both sides here.
        let is_enough = |repeats: &u64| {
            let ways = statrs::function::factorial::ln_binomial(2 * repeats, *repeats);
            is_within((-ways * self.passes.len() as f64).exp(), level)
        };
        self.repeats_to_settle = (3..30).find(is_enough).filter(|_| self.needs_more);
    }
}
