//! From a caller's limits and the name of a baseline to the terms that a run stores.
//!
//! A [`GateRequest`] makes the terms, with the results that `baseline` reads. Once the new run's
//! plan or results are known, `fit` completes them. `rounds` is the engine's way to the gate while
//! the run is live.

mod baseline;
mod fit;
mod rounds;

use std::path::Path;

pub use baseline::{Subject, refuse_inside_reports, results};
pub use fit::{fit_to_plan, fit_to_results};
use proofmark_evidence::{GateSettings, GateTerms, Recent};
use proofmark_report::gate::{DEFAULT_LEVEL, DEFAULT_MAX_ROUNDS};
pub use rounds::next_round;

use super::archive::split_name;
use super::context::Context;
use crate::exit::{Stop, Warn};

/// The most trials a case that added rounds can be allowed.
pub const MAX_ROUNDS: u32 = 100;

/// The gate that a caller asks for. The default is none.
#[derive(Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct GateRequest {
    /// A run, a `summary.json` or an `s3://` address.
    pub baseline: Option<String>,
    pub allow_removed: bool,
    pub min_pass_rate: Option<f64>,
    pub max_error_rate: Option<f64>,
    pub max_cost_increase: Option<f64>,
    pub level: Option<f64>,
    pub fail_inconclusive: bool,
    /// The most trials a case that added rounds bring a setup to.
    pub max_rounds: Option<u32>,
}

impl GateRequest {
    /// What a run is held to, if anything.
    pub fn terms(
        &self,
        context: &Context,
        subject: &Subject<'_>,
        allow_unsupported: bool,
        warn: Warn<'_>,
    ) -> Result<Option<GateTerms>, Stop> {
        let mut terms = self.over(None, allow_unsupported)?;
        if let (Some(terms), Some(name)) = (&mut terms, &self.baseline) {
            terms.baseline = Some(baseline::choose(context, name, subject, warn)?);
            terms.max_rounds = Some(self.max_rounds.unwrap_or(DEFAULT_MAX_ROUNDS));
        }
        Ok(terms)
    }

    /// As [`Self::terms`], for `compare`, to which `latest` is the newest run whatever its gate said.
    pub fn terms_of_comparison(
        &self,
        context: &Context,
        base: &str,
        subject: &Subject<'_>,
        allow_unsupported: bool,
        warn: Warn<'_>,
    ) -> Result<GateTerms, Stop> {
        let request = Self { baseline: Some(base.into()), ..self.clone() };
        let terms = request.over(None, allow_unsupported)?.expect("a baseline makes a gate");
        let baseline = match Recent::parse(split_name(base).1)? {
            Some(Recent { pooled: Some(_), .. }) => baseline::choose(context, base, subject, warn)?,
            _ => baseline::of(results(context, base, warn)?, base, subject.selection)?,
        };
        Ok(GateTerms { baseline: Some(baseline), ..terms })
    }

    /// The limits for a comparison within one run.
    pub fn settings_of_comparison(&self, allow_unsupported: bool) -> Result<GateSettings, Stop> {
        if self.max_cost_increase.is_some() {
            return Err(Stop::usage("--max-cost-increase compares two runs, and not one by --by"));
        }
        let request = Self { baseline: Some(String::new()), ..self.clone() };
        Ok(request.over(None, allow_unsupported)?.expect("a baseline makes a gate").settings)
    }

    /// As [`Self::terms`], for `merge`. What this request leaves unsaid stays as the shards had it.
    pub fn terms_of_merge(
        &self,
        context: &Context,
        subject: &Subject<'_>,
        of_shards: &[&GateTerms],
        allow_unsupported: bool,
        warn: Warn<'_>,
    ) -> Result<Option<GateTerms>, Stop> {
        let mut terms = self.over(of_shards.first().copied(), allow_unsupported)?;
        let outline = |terms: &Option<GateTerms>| {
            let GateTerms { settings, baseline, .. } = terms.as_ref()?;
            Some((settings.clone(), baseline.as_ref().map(|baseline| baseline.origin.run.clone())))
        };
        for other in of_shards.iter().skip(1) {
            if outline(&self.over(Some(other), allow_unsupported)?) != outline(&terms) {
                return Err(Stop::usage(
                    "cannot merge: the shards have different gates; give `merge` the baseline and limits that it should apply",
                ));
            }
        }
        if let (Some(terms), Some(name)) = (&mut terms, &self.baseline) {
            terms.baseline = Some(baseline::choose(context, name, subject, warn)?);
        }
        Ok(terms)
    }

    /// Refuses a baseline that the reports written to `out` would replace.
    pub fn check_reports(&self, out: &Path) -> Result<(), Stop> {
        refuse_inside_reports(self.baseline.as_deref(), out)
    }

    /// These limits, laid over earlier terms. A baseline that this request names is not yet read.
    fn over(
        &self,
        earlier: Option<&GateTerms>,
        allow_unsupported: bool,
    ) -> Result<Option<GateTerms>, Stop> {
        let Self {
            ref baseline,
            allow_removed,
            min_pass_rate,
            max_error_rate,
            max_cost_increase,
            level,
            fail_inconclusive,
            max_rounds,
        } = *self;
        let kept = match (baseline, earlier) {
            (None, Some(earlier)) => earlier.baseline.clone(),
            _ => None,
        };
        let needs_baseline = allow_removed
            || fail_inconclusive
            || level.is_some()
            || max_rounds.is_some()
            || max_cost_increase.is_some();
        if needs_baseline && baseline.is_none() && kept.is_none() {
            return Err(Stop::usage(
                "--allow-removed, --level, --max-cost-increase, --max-rounds and --fail-inconclusive need --baseline",
            ));
        } else if max_rounds.is_some_and(|rounds| rounds > MAX_ROUNDS) {
            return Err(Stop::usage(format!("--max-rounds is at most {MAX_ROUNDS}")));
        } else if earlier.is_none() && *self == Self::default() {
            return Ok(None);
        }
        let mut settings = match earlier {
            Some(earlier) => earlier.settings.clone(),
            None => GateSettings {
                level: DEFAULT_LEVEL,
                min_pass_rate: None,
                max_error_rate: None,
                max_cost_increase: None,
                allow_removed: false,
                allow_unsupported: false,
                fail_inconclusive: false,
            },
        };
        if let Some(level) = level {
            settings.level = checked_level(level).map_err(Stop::usage)?;
        }
        if let Some(rate) = min_pass_rate {
            settings.min_pass_rate = Some(checked_rate(rate).map_err(Stop::usage)?);
        }
        if let Some(rate) = max_error_rate {
            settings.max_error_rate = Some(checked_rate(rate).map_err(Stop::usage)?);
        }
        if let Some(share) = max_cost_increase {
            settings.max_cost_increase = Some(checked_increase(share).map_err(Stop::usage)?);
        }
        settings.allow_removed |= allow_removed;
        settings.allow_unsupported |= allow_unsupported;
        settings.fail_inconclusive |= fail_inconclusive;
        let live = kept.is_some() && earlier.is_some_and(|earlier| earlier.live);
        Ok(Some(GateTerms {
            live,
            settings,
            baseline: kept,
            max_rounds: None,
            planned_repeats: Default::default(),
        }))
    }
}

/// Refuses what is no rate, NaN included.
pub fn checked_rate(rate: f64) -> Result<f64, &'static str> {
    if (0.0..=1.0).contains(&rate) {
        Ok(rate)
    } else {
        Err("a rate is from 0 to 1, or from 0% to 100%")
    }
}

/// Refuses what is no increase, NaN included.
pub fn checked_increase(share: f64) -> Result<f64, &'static str> {
    if share.is_finite() && share >= 0.0 {
        Ok(share)
    } else {
        Err("an increase is a share such as 0.2 or 20%")
    }
}

/// Refuses what is no level of a test, NaN included.
pub fn checked_level(level: f64) -> Result<f64, &'static str> {
    if 0.0 < level && level <= 0.5 { Ok(level) } else { Err("a level is above 0, and at most 0.5") }
}
