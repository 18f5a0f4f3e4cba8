//! `compare`.

use proofmark_report::gate::{Axis, Comparison, Experiment, Gate};
use proofmark_report::render::blocks::{Block, markdown_of, plain_of};
use serde::Serialize;

use crate::api::context::Context;
use crate::api::gate::{Subject, fit_to_results, results};
use crate::api::stored::{find, read_sealed};
use crate::args::{CompareArgs, Format};
use crate::exit::{Exit, Outcome, Stop};
use crate::printing::ROWS_SHOWN;
use crate::wire_diff::{WireDiff, between_versions};
use crate::{console, github};

#[derive(Serialize)]
struct Compared<'a> {
    #[serde(flatten)]
    gate: &'a Gate,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    wire: &'a [WireDiff],
}

/// Holds one stored run to another, or the setups of one run to each other.
pub fn compare(args: &CompareArgs, context: &Context) -> Outcome {
    let Some(new) = &args.new else {
        return within(args, args.by.expect("the parser requires one of them"), context);
    };
    let (name, new) = (new, results(context, new, &mut console::warn)?);
    let suites = new.cells.iter().map(|cell| &*cell.suite).collect();
    let mut terms = args.limits.request(None).terms_of_comparison(
        context,
        &args.run,
        &Subject { selection: &new.selection, suites, run: Some(&new.origin.run) },
        args.allow_unsupported,
        &mut console::warn,
    )?;
    fit_to_results(&mut terms, std::slice::from_ref(&new), context)?;
    let gate = Gate::judge(&terms, &new);
    let wire = upgrades(&gate, [&args.run, name], &new.origin.run, context)?;
    let describe = |rows| {
        let lines =
            wire.iter().map(|diff| format!("{} To see it: {}", diff.summary(), diff.command()));
        gate.describe(rows).into_iter().chain(lines.map(Block::Paragraph)).collect()
    };
    print(&Compared { gate: &gate, wire: &wire }, describe, args.format, context);
    Ok(Exit::of_gate(&gate))
}

/// What each change of a runtime's version did to its requests, where both runs' evidence is at hand.
fn upgrades(
    gate: &Gate,
    names: [&str; 2],
    new: &str,
    context: &Context,
) -> Result<Vec<WireDiff>, Stop> {
    let has_upgrade =
        |it: &&Comparison| it.differences.iter().any(|it| it.what.starts_with("version of "));
    let Some(comparison) = gate.comparison.as_ref().filter(has_upgrade) else {
        return Ok(Vec::new());
    };
    let read = |name: &str, id: &str| {
        let mut found = [name, id].into_iter().filter_map(|it| find(context, it, &mut drop).ok());
        found.next().map(read_sealed).transpose()
    };
    match (read(names[0], &comparison.baseline)?, read(names[1], new)?) {
        (Some(before), Some(after)) => {
            Ok(between_versions((&before.0, &before.1), (&after.0, &after.1))?)
        }
        _ => Ok(Vec::new()),
    }
}

fn within(args: &CompareArgs, by: Axis, context: &Context) -> Outcome {
    let settings = args.limits.request(None).settings_of_comparison(args.allow_unsupported)?;
    let results = results(context, &args.run, &mut console::warn)?;
    let experiment =
        Experiment::judge(&results, by, args.base.as_deref(), settings).map_err(Stop::usage)?;
    print(&experiment, |rows| experiment.describe(rows), args.format, context);
    Ok(Exit::of_gate(&experiment.gate))
}

fn print(
    data: &impl Serialize,
    describe: impl Fn(usize) -> Vec<Block>,
    format: Format,
    context: &Context,
) {
    match format {
        Format::Json => console::json(data),
        Format::Markdown => console::result(&markdown_of(&describe(usize::MAX))),
        Format::Table => console::result(&plain_of(&describe(ROWS_SHOWN), console::width())),
    }
    github::publish_comparison(describe, &context.env);
}
