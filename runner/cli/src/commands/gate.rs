//! `compare`, and the gate of a command that makes a run.

use std::path::Path;

use proofmark_report::gate::{BadSummary, Results, Selection, Terms};
use proofmark_report::text::{markdown_of, plain_of};
use proofmark_spec::Pattern;

use super::merge::Sealed;
use crate::args::{CompareArgs, Format, GateArgs};
use crate::exit::{Exit, Outcome, Stop};
use crate::{console, github};

const ROWS_SHOWN: usize = 100;

pub fn compare(args: &CompareArgs, store: &Path) -> Outcome {
    let new = results(&args.new, store)?;
    let baseline = Some(baseline(&args.base, store, &new.selection)?);
    let gate =
        Terms { settings: args.limits.settings(args.allow_unsupported), baseline }.judge(&new);
    match args.format {
        Format::Json => console::json(&gate),
        Format::Markdown => console::result(&markdown_of(&gate.describe(usize::MAX))),
        Format::Table => console::result(&plain_of(&gate.describe(ROWS_SHOWN))),
    }
    github::publish_gate(&gate);
    Ok(Exit::of_gate(&gate))
}

/// What a new run is held to, if anything.
pub fn terms(
    args: &GateArgs,
    store: &Path,
    selection: &Selection,
    allow_unsupported: bool,
) -> Result<Option<Terms>, Stop> {
    let limits = &args.limits;
    if args.baseline.is_none()
        && (limits.allow_removed || limits.fail_inconclusive || limits.level.is_some())
    {
        return Err(Stop::usage(
            "--allow-removed, --level and --fail-inconclusive need --baseline",
        ));
    }
    let baseline =
        args.baseline.as_deref().map(|name| baseline(name, store, selection)).transpose()?;
    let is_gated = baseline.is_some() || limits.min_pass_rate.or(limits.max_error_rate).is_some();
    Ok(is_gated.then(|| Terms { settings: limits.settings(allow_unsupported), baseline }))
}

/// With each case marked that the new run's selection would not have chosen.
fn baseline(name: &str, store: &Path, selection: &Selection) -> Result<Results, Stop> {
    let mut baseline = results(name, store)?;
    if !baseline.origin.sealed {
        return Err(Stop {
            exit: Exit::Evidence,
            message: format!("{name} is of a run that did not finish, so it is no baseline"),
        });
    }
    let globs: Vec<Pattern> =
        selection.filters.iter().filter_map(|glob| glob.clone().try_into().ok()).collect();
    for cell in &mut baseline.cells {
        let fits =
            |glob: &Pattern| cell.trials.iter().chain([&cell.case]).any(|id| glob.matches(id));
        let chosen = (globs.is_empty() || globs.iter().any(fits))
            && (selection.tags.is_empty()
                || cell.tags.iter().any(|tag| selection.tags.contains(tag)))
            && selection
                .only
                .as_ref()
                .is_none_or(|ids| cell.trials.iter().any(|id| ids.contains(id)));
        cell.filtered_out = !chosen;
    }
    Ok(baseline)
}

fn results(name: &str, store: &Path) -> Result<Results, Stop> {
    if Path::new(name).is_file() || name.ends_with(".json") {
        let json = std::fs::read(name).map_err(|error| Stop::usage(format!("{name}: {error}")))?;
        return Results::of_summary(&json).map_err(|bad| match bad {
            BadSummary::Unreadable(cause) => Stop::usage(format!("{name}: {cause}")),
            BadSummary::Inconsistent(cause) => {
                Stop { exit: Exit::Evidence, message: format!("{name}: {cause}") }
            }
        });
    }
    match &Sealed::read(&[name.to_owned()], store)?.runs[..] {
        [(_, run)] if run.is_probe() => {
            Err(Stop::usage(format!("run {} is a probe run; use `probe --baseline`", run.id)))
        }
        [(_, run)] => Ok(Results::of_run(run)),
        runs => {
            Err(Stop::usage(format!("{name} holds {} runs; name one, or add /latest", runs.len())))
        }
    }
}
