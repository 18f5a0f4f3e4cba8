//! `compare`.

use proofmark_report::gate::Gate;
use proofmark_report::render::blocks::{markdown_of, plain_of};

use crate::api::context::Context;
use crate::api::gate::results;
use crate::args::{CompareArgs, Format};
use crate::exit::{Exit, Outcome};
use crate::printing::ROWS_SHOWN;
use crate::{console, github};

/// Holds one stored run to another.
pub fn compare(args: &CompareArgs, context: &Context) -> Outcome {
    let new = results(context, &args.new, &mut console::warn)?;
    let request = args.limits.request(Some(args.base.clone()));
    let terms =
        request.terms(context, &new.selection, args.allow_unsupported, &mut console::warn)?;
    let gate = Gate::judge(&terms.expect("a baseline makes a gate"), &new);
    match args.format {
        Format::Json => console::json(&gate),
        Format::Markdown => console::result(&markdown_of(&gate.describe(usize::MAX))),
        Format::Table => console::result(&plain_of(&gate.describe(ROWS_SHOWN))),
    }
    github::publish_gate(&gate, &context.env);
    Ok(Exit::of_gate(&gate))
}
