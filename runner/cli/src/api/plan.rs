//! From a manifest to a plan.

use std::path::Path;

use proofmark_evidence::{ApprovalAnswer, RunManifest, Selection};
use proofmark_spec::suite::Workspace;
use proofmark_spec::{Approvals, Case, Loader, PROJECT_FILE, Pattern, Plan, Span, Step, Suite};
use serde::Deserialize;
use serde_json::Value;

use crate::exit::Stop;

/// Reads the suites that a manifest names, and plans their trials.
pub fn plan(manifest: &RunManifest, loader: &mut Loader) -> Result<Plan, Stop> {
    let suites = match (&manifest.prompt, &manifest.suites[..]) {
        (Some(prompt), _) => vec![loader.with_project_settings(one_prompt(manifest, prompt)?)],
        (None, []) if Path::new(PROJECT_FILE).exists() => {
            vec![loader.suite(Path::new(PROJECT_FILE))?]
        }
        (None, []) => {
            return Err(Stop::usage(format!(
                "name a suite, or make a {PROJECT_FILE} here with `proofmark init`"
            )));
        }
        (None, paths) => paths.iter().map(|path| loader.suite(path)).collect::<Result<_, _>>()?,
    };
    let plan = select(loader, suites, &manifest.selection)?;
    if manifest.prompt.is_some() && plan.trials.len() > 1 {
        return Err(Stop::usage(
            "--prompt gives one answer, so it takes one runtime and one model; write a suite to compare several",
        ));
    } else if let Some(case) =
        plan.trials.iter().map(|trial| plan.shape(*trial)).find(|case| case.control.is_some())
    {
        return Err(Stop::usage(format!(
            "the case `{}` has a `control`, which only `proofmark probe` weighs",
            case.id
        )));
    }
    Ok(plan)
}

fn one_prompt(manifest: &RunManifest, prompt: &str) -> Result<Suite, Stop> {
    if prompt.trim().is_empty() {
        return Err(Stop::usage("--prompt is empty"));
    }
    let mut case = Case::of_prompt("prompt", prompt);
    case.approvals = manifest.approvals.map(|answer| match answer {
        ApprovalAnswer::Allow => Approvals::Allow,
        ApprovalAnswer::Deny => Approvals::Deny,
    });
    if let Some(text) = &manifest.timeout {
        let limit = humantime::parse_duration(text);
        case.timeout =
            Some(Span(limit.map_err(|cause| Stop::usage(format!("the timeout: {cause}")))?));
    }
    case.turns[0].script = steps(&manifest.script)?;
    if let Some(directory) = &manifest.workspace {
        let real = directory.canonicalize().ok().filter(|real| real.is_dir());
        let real = real.ok_or_else(|| {
            Stop::usage(format!("--workspace: no directory at {}", directory.display()))
        })?;
        case.workspace = Some(Workspace::Directory(real));
    }
    Ok(Suite::of_cases("prompt", vec![case]))
}

/// Plans the trials of these suites that a selection chooses.
pub fn select(
    loader: &mut Loader,
    suites: Vec<Suite>,
    selection: &Selection,
) -> Result<Plan, Stop> {
    Ok(loader.plan(suites, selection)?)
}

/// Compiles a selection's filters.
pub fn globs(filters: &[String]) -> Result<Vec<Pattern>, Stop> {
    let compile = |glob: &String| {
        Pattern::try_from(glob.clone()).map_err(|cause| Stop::usage(cause.to_string()))
    };
    filters.iter().map(compile).collect()
}

/// Reads a scripted model's steps.
pub fn steps(script: &Value) -> Result<Vec<Step>, Stop> {
    let steps = Option::<Vec<Step>>::deserialize(script)
        .map_err(|error| error.to_string())
        .map(Option::unwrap_or_default);
    let checked = steps.and_then(|steps| steps.iter().try_for_each(Step::validate).map(|()| steps));
    checked.map_err(|cause| Stop::usage(format!("the script: {cause}")))
}
