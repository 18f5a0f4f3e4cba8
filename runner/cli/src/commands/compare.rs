//! `compare`.

use proofmark_report::gate::Gate;
use proofmark_report::render::blocks::{markdown_of, plain_of};

use crate::api::context::Context;
use crate::api::gate::{fit_to_results, results};
use crate::args::{CompareArgs, Format};
use crate::exit::{Exit, Outcome};
use crate::printing::ROWS_SHOWN;
use crate::{console, github};

/// Holds one stored run to another.
pub fn compare(args: &CompareArgs, context: &Context) -> Outcome {
    let new = results(context, &args.new, &mut console::warn)?;
    let mut terms = args.limits.request(None).terms_of_comparison(
        context,
        &args.base,
        &new.selection,
        args.allow_unsupported,
        &mut console::warn,
    )?;
    fit_to_results(&mut terms, std::slice::from_ref(&new), context)?;
    let gate = Gate::judge(&terms, &new);
    match args.format {
        Format::Json => console::json(&gate),
        Format::Markdown => console::result(&markdown_of(&gate.describe(usize::MAX))),
        Format::Table => console::result(&plain_of(&gate.describe(ROWS_SHOWN))),
    }
    github::publish_gate(&gate, &context.env);
    Ok(Exit::of_gate(&gate))
}
