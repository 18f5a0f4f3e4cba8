//! From a caller's limits and the name of a baseline to the terms that a run stores.

use std::path::Path;

use proofmark_evidence::{Baseline, GateSettings, GateTerms, Selection};
use proofmark_report::gate::{BadSummary, DEFAULT_LEVEL, Results};
use proofmark_spec::Pattern;

use super::context::Context;
use super::plan::globs;
use super::stored::Sealed;
use crate::exit::{Exit, Stop, Warn};

/// The gate that a caller asks for. The default is none.
#[derive(Clone, Default, PartialEq)]
pub struct GateRequest {
    /// A run, a `summary.json` or an `s3://` address.
    pub baseline: Option<String>,
    pub allow_removed: bool,
    pub min_pass_rate: Option<f64>,
    pub max_error_rate: Option<f64>,
    pub level: Option<f64>,
    pub fail_inconclusive: bool,
}

impl GateRequest {
    /// What a run of this selection is held to, if anything.
    pub fn terms(
        &self,
        context: &Context,
        selection: &Selection,
        allow_unsupported: bool,
        warn: Warn<'_>,
    ) -> Result<Option<GateTerms>, Stop> {
        let Self {
            ref baseline,
            allow_removed,
            min_pass_rate,
            max_error_rate,
            level,
            fail_inconclusive,
        } = *self;
        if baseline.is_none() && (allow_removed || fail_inconclusive || level.is_some()) {
            return Err(Stop::usage(
                "--allow-removed, --level and --fail-inconclusive need --baseline",
            ));
        }
        if baseline.is_none() && min_pass_rate.is_none() && max_error_rate.is_none() {
            return Ok(None);
        }
        let settings = GateSettings {
            level: checked_level(level.unwrap_or(DEFAULT_LEVEL)).map_err(Stop::usage)?,
            min_pass_rate: min_pass_rate.map(checked_rate).transpose().map_err(Stop::usage)?,
            max_error_rate: max_error_rate.map(checked_rate).transpose().map_err(Stop::usage)?,
            allow_removed,
            allow_unsupported,
            fail_inconclusive,
        };
        let baseline = match baseline {
            Some(name) => Some(read_baseline(context, name, selection, warn)?),
            None => None,
        };
        Ok(Some(GateTerms { settings, baseline }))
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

/// Refuses what is no level of a test, NaN included.
pub fn checked_level(level: f64) -> Result<f64, &'static str> {
    if 0.0 < level && level <= 0.5 { Ok(level) } else { Err("a level is above 0, and at most 0.5") }
}

/// Reads a baseline, and marks each case that the new run's selection would not have chosen.
fn read_baseline(
    context: &Context,
    name: &str,
    selection: &Selection,
    warn: Warn<'_>,
) -> Result<Baseline, Stop> {
    let earlier = results(context, name, warn)?;
    if !earlier.origin.sealed {
        return Err(Stop {
            exit: Exit::Evidence,
            message: format!("{name} is of a run that did not finish, so it is no baseline"),
        });
    }
    let globs = globs(&selection.filters)?;
    Ok(earlier.into_baseline(|cell| {
        let fits =
            |glob: &Pattern| cell.trials.iter().chain([&cell.case]).any(|id| glob.matches(id));
        let is_named = match &selection.only {
            Some(ids) => cell.trials.iter().any(|id| ids.contains(id)),
            None => true,
        };
        let is_tagged =
            selection.tags.is_empty() || cell.tags.iter().any(|tag| selection.tags.contains(tag));
        is_named && is_tagged && (globs.is_empty() || globs.iter().any(fits))
    }))
}

/// The results in a `summary.json`, or of a sealed run.
pub fn results(context: &Context, name: &str, warn: Warn<'_>) -> Result<Results, Stop> {
    if Path::new(name).is_file() || name.ends_with(".json") {
        let json = std::fs::read(name).map_err(|error| Stop::usage(format!("{name}: {error}")))?;
        return Results::of_summary(&json).map_err(|bad| match bad {
            BadSummary::Unreadable(cause) => Stop::usage(format!("{name}: {cause}")),
            BadSummary::Inconsistent(cause) => {
                Stop { exit: Exit::Evidence, message: format!("{name}: {cause}") }
            }
        });
    }
    match &Sealed::read(context, &[name.to_owned()], warn)?.runs[..] {
        [(_, run)] if run.is_probe() => {
            Err(Stop::usage(format!("run {} is a probe run; use `probe --baseline`", run.id)))
        }
        [(_, run)] => Ok(Results::of_run(run)),
        runs => {
            Err(Stop::usage(format!("{name} holds {} runs; name one, or add /latest", runs.len())))
        }
    }
}
