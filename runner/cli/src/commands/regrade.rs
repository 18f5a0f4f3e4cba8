//! `regrade`.

use std::path::Path;

use proofmark_evidence::{RunManifest, Selection};
use proofmark_spec::PRESETS;

use crate::api::context::Context;
use crate::api::execute::{Finished, begin};
use crate::api::plan::select;
use crate::api::stored::read_to_repeat;
use crate::args::RegradeArgs;
use crate::exit::Outcome;
use crate::printing::conclude;
use crate::progress::Display;
use crate::{console, launch};

/// Applies a suite's checks to a stored run, as a new run.
pub fn regrade(args: RegradeArgs, context: &Context) -> Outcome {
    let RegradeArgs { run: name, suite, filter, jobs, sandbox, results } = args;
    let results = &results;
    let mut options = launch::execution(jobs, Some(results)).options(context)?;
    options.manifest.suites = vec![suite.clone()];
    options.manifest.allow_unsupported = results.allow_unsupported;
    options.manifest.selection.filters = filter.iter().map(|it| it.as_str().into()).collect();
    let mut loader = context.loader()?;
    let mut suite = loader.suite(&suite)?;
    let (directory, old) = read_to_repeat(context, &name, &mut console::warn)?;
    if suite.borrows_judge
        && let Some(first) = old.trials.first()
    {
        suite.models = vec![first.start.model.clone()];
    }
    let harnesses = given_harnesses(&old.manifest);
    options.manifest.selection.harnesses.clone_from(&harnesses);
    options.manifest.selection.sandbox.clone_from(&sandbox);
    let selection = Selection { harnesses, sandbox, ..Selection::default() };
    let plan = select(&mut loader, vec![suite], &selection)?;
    options.pin_graders(&plan)?;
    begin(&options.manifest, Some(&results.out))?;
    let mut display = Display::default();
    let outcome =
        proofmark_engine::regrade((&directory, &old), (plan, &filter), options, |progress| {
            display.show(progress)
        })?;
    drop(display);
    conclude(&Finished::of(outcome, Some(&results.out))?, results, &context.env)
}

/// The run's `--harness` choices that can still be read. A trial under any other keeps the stored
/// results of its harness's steps.
fn given_harnesses(manifest: &RunManifest) -> Vec<String> {
    let find = |given: &String| {
        if PRESETS.iter().any(|(name, _)| name == given) {
            return Some(given.clone());
        }
        let path = manifest.directory.join(given);
        if !path.is_file() {
            None
        } else if Path::new(given).canonicalize().ok() == path.canonicalize().ok() {
            Some(given.clone())
        } else {
            Some(path.to_string_lossy().into_owned())
        }
    };
    manifest.selection.harnesses.iter().filter_map(find).collect()
}
