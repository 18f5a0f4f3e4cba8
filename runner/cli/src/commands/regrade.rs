//! `regrade`.

use std::path::Path;

use proofmark_evidence::Selection;

use crate::api::context::Context;
use crate::api::execute::{Finished, begin};
use crate::api::plan::select;
use crate::api::stored::read_sealed;
use crate::args::Results;
use crate::exit::Outcome;
use crate::launch;
use crate::printing::conclude;
use crate::progress::Display;

/// Applies a suite's checks to a stored run, as a new run.
pub fn regrade(context: &Context, name: &str, suite: &Path, results: &Results) -> Outcome {
    let mut options = launch::execution(None, Some(results)).options(context)?;
    options.manifest.allow_unsupported = results.allow_unsupported;
    let mut loader = context.loader()?;
    let suite = loader.suite(suite)?;
    let plan = select(&mut loader, vec![suite], &Selection::default())?;
    let (directory, old) = read_sealed(context, name)?;
    begin(&options.manifest, Some(&results.out))?;
    let mut display = Display::default();
    let outcome = proofmark_engine::regrade(&directory, &old, &plan, &options, |progress| {
        display.show(progress)
    })?;
    drop(display);
    conclude(&Finished::of(outcome, Some(&results.out))?, results, &context.env)
}
