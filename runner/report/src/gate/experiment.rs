//! The setups of one run, compared along one axis.

use std::collections::HashMap;

use proofmark_evidence::{CaseResults, GateSettings, GateTerms, Run, Setup, words};
use serde::Serialize;

use super::DEFAULT_LEVEL;
use super::contrast::{Answer, Contrast, decide};
use super::judgement::Gate;
use super::pairing::{keys, values};
use super::results::Results;
use super::scores::{Sides, judged, lost_scores};
use crate::stats::grouped;
use crate::wording::{counted, labels};

/// The share of the level for the tests over all setups. Those of single setups have the rest.
const POOLED_SHARE: f64 = 0.8;

words! {
    /// What the sides of an experiment differ in.
    pub enum Axis {
        Harness = "harness",
        Variant = "variant",
        Runtime = "runtime",
        Model = "model",
    }
}

/// Each other value of an axis, beside the base.
#[derive(Debug, Serialize)]
pub struct Experiment {
    pub by: Axis,
    pub base: String,
    /// For each value: over all setups, and then on each if there are several.
    pub contrasts: Vec<Contrast>,
    /// What a reader must not miss.
    pub alerts: Vec<String>,
    /// It fails for a value that is worse, and cannot judge where a run's gate could not.
    pub gate: Gate,
}

impl Experiment {
    /// What a whole run with several variants says of them by itself.
    pub fn of_variants(run: &Run) -> Option<Self> {
        let selection = &run.manifest.selection;
        let is_whole =
            selection.shard.is_none() && selection.only.is_none() && run.command != "validate";
        if !is_whole || !run.trials.outlines().any(|trial| trial.has_variant) {
            return None;
        }
        let settings = run.manifest.gate.as_ref().map(|terms| terms.settings.clone()).unwrap_or(
            GateSettings {
                max_cost_increase: None,
                level: DEFAULT_LEVEL,
                min_pass_rate: None,
                max_error_rate: None,
                allow_removed: false,
                allow_unsupported: run.manifest.allow_unsupported,
                fail_inconclusive: false,
            },
        );
        Self::judge(&Results::of_run(run), Axis::Variant, None, settings).ok()
    }

    /// Without a `base`, that is the first value in the plan. The error is for the caller to mend.
    pub fn judge(
        results: &Results,
        by: Axis,
        base: Option<&str>,
        mut settings: GateSettings,
    ) -> Result<Self, String> {
        let value = |cell| values(cell)[by as usize];
        let mut sides = grouped(results.cells.iter().filter(|cell| !value(cell).is_empty()), value);
        let names = Vec::from_iter(sides.iter().map(|cells| value(cells[0])));
        if names.len() < 2 {
            return Err(format!(
                "the run has {}, so there is nothing to compare",
                counted(names.len(), by.as_str())
            ));
        }
        let base = base.unwrap_or(names[0]);
        let place = names.iter().position(|name| *name == base);
        let place = place
            .ok_or_else(|| format!("the run has no {by} `{base}`; it has {}", names.join(", ")))?;
        let of_base = Vec::from_iter(sides.remove(place).into_iter().cloned());

        // Failures are what is being counted here, so they do not fail the gate by themselves.
        let level = settings.level;
        settings.min_pass_rate.get_or_insert(0.0);
        let terms = GateTerms {
            settings,
            baseline: None,
            live: false,
            max_rounds: None,
            planned_repeats: Default::default(),
        };
        let gate = Gate::judge(&terms, results);
        let mut experiment =
            Self { by, base: base.to_owned(), contrasts: Vec::new(), alerts: Vec::new(), gate };
        if results.selection.shard.is_some() || results.selection.only.is_some() {
            experiment
                .gate
                .obstacles
                .push("the run is a shard or a rerun, so its pairs are no fair sample".into());
        }
        for own in sides {
            experiment.add(value(own[0]), &of_base, &Vec::from_iter(own.into_iter().cloned()));
        }
        let (single, pooled): (Vec<_>, Vec<_>) =
            experiment.contrasts.iter_mut().partition(|it| it.within.is_some());
        let share = if single.is_empty() { 1.0 } else { POOLED_SHARE };
        decide(pooled, share, level);
        decide(single, 1.0 - POOLED_SHARE, level);
        experiment.weigh();
        Ok(experiment)
    }

    /// The contrasts of one value.
    fn add(&mut self, name: &str, base: &[CaseResults], own: &[CaseResults]) {
        let [base_keys, own_keys] = keys([base, own]);
        let partners: HashMap<_, _> =
            base.iter().zip(base_keys).map(|(cell, key)| ((&cell.case, key), cell)).collect();
        let paired = own
            .iter()
            .zip(own_keys)
            .filter_map(|(cell, key)| Some([*partners.get(&(&cell.case, key))?, cell]));
        let (pairs, unjudged): (Vec<Sides<'_>>, Vec<_>) =
            paired.partition(|sides| sides.iter().all(|cell| judged(cell).next().is_some()));
        if !unjudged.is_empty() {
            let left_out = counted(unjudged.len(), "pair");
            self.gate.notes.push(format!(
                "`{name}`: {left_out} with no verdict on one side, in no figure here"
            ));
        }
        if pairs.is_empty() {
            return self
                .gate
                .obstacles
                .push(format!("no case was judged for both `{name}` and `{}`", self.base));
        }
        for score in lost_scores(pairs.iter()) {
            self.gate.obstacles.push(format!(
                "`{name}` passed without the score `{score}`, which `{}` has",
                self.base
            ));
        }
        let swapped = pairs.iter().flatten().filter(|cell| cell.served_by.is_some()).count();
        if swapped > 0 {
            self.gate.notes.push(format!(
                "`{name}`: another model or runtime answered in {}",
                counted(swapped, "case")
            ));
        }
        self.contrasts.push(Contrast::of(name, None, &pairs));
        let setups = grouped(pairs.iter().copied(), |[_, own]| &own.setup);
        for own in setups.iter().filter(|_| setups.len() > 1) {
            self.contrasts.push(Contrast::of(name, Some(own[0][1].setup.clone()), own));
        }
    }

    /// Such as "`new` on codex (openai/gpt-5.5)".
    pub fn label(&self, contrast: &Contrast) -> String {
        let Some(own) = &contrast.within else { return format!("`{}`", contrast.name) };
        let plain = |setup: &Setup| Setup {
            variant: setup.variant.clone().filter(|_| self.by != Axis::Variant),
            ..setup.clone()
        };
        let kin =
            self.contrasts.iter().filter(|it| it.name == contrast.name).flat_map(|it| &it.within);
        let setups = Vec::from_iter([own].into_iter().chain(kin).map(plain));
        format!("`{}` on {}", contrast.name, labels(&Vec::from_iter(&setups))[0])
    }

    fn weigh(&mut self) {
        for contrast in &self.contrasts {
            let (label, base) = (self.label(contrast), &self.base);
            let whole =
                self.contrasts.iter().find(|it| it.name == contrast.name).unwrap_or(contrast);
            let is_said = contrast.within.is_some() && whole.same_openings == whole.pairs;
            if self.by == Axis::Variant && contrast.same_openings == contrast.pairs && !is_said {
                self.alerts.push(format!(
                    "{label} and `{base}` sent the model the same thing: every case opened with the same instructions, tools, \
                     prompt and settings. Unless they differ in what comes later, such as a hook or a skill's body, the change never reached it."
                ));
            }
            if contrast.answer == Answer::Worse {
                let why = match contrast.new_violations {
                    0 => String::new(),
                    count => {
                        format!(": it alone violated the policy in {}", counted(count, "case"))
                    }
                };
                self.gate.failures.push(format!("{label} is worse than `{base}`{why}"));
            } else if let Some(unsure) = contrast.measures.iter().find(|it| it.needs_more) {
                let why = format!(
                    "{label} did less well than `{base}`, in too few trials to tell whether that is noise"
                );
                self.gate.cannot_tell(why, unsure.repeats_to_settle);
            }
        }
        self.gate.settle();
    }
}
