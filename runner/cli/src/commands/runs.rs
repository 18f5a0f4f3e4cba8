//! `runs`, which lists and prunes. It reads seals and first lines only, and verifies nothing.

use std::time::SystemTime;

use proofmark_evidence::{Error, Seal, Totals};
use proofmark_report::render::Table;
use serde::Serialize;

use crate::api::context::Context;
use crate::args::{Format, PruneArgs};
use crate::console;
use crate::exit::{Exit, Outcome};
use crate::printing::print_table;

#[derive(Serialize)]
struct Listing {
    id: String,
    command: Option<String>,
    state: &'static str,
    totals: Option<Totals>,
}

/// Lists the store's runs.
pub fn list(context: &Context, format: Format) -> Outcome {
    let listings = context.store().runs()?.into_iter().map(|run| {
        let seal = Seal::read(&run);
        let state = match &seal {
            Ok(Some(_)) if run.signature_path().exists() => "signed",
            Ok(Some(_)) => "sealed",
            Ok(None) if run.is_being_written() => "running",
            Ok(None) => "unfinished",
            Err(_) => "unreadable",
        };
        Listing {
            id: run.id().to_owned(),
            command: run.command(),
            state,
            totals: seal.ok().flatten().map(|seal| seal.totals),
        }
    });
    if format == Format::Json {
        console::json(&listings.collect::<Vec<_>>());
        return Ok(Exit::Success);
    }
    let mut table = Table::new(["run", "command", "state", "totals"]);
    for Listing { id, command, state, totals } in listings {
        table.push([
            id,
            command.unwrap_or("-".into()),
            state.into(),
            totals.map_or("-".into(), |totals| totals.to_string()),
        ]);
    }
    print_table(&table, format);
    Ok(Exit::Success)
}

/// Removes old runs, and never one that is being written.
pub fn prune(context: &Context, args: &PruneArgs) -> Outcome {
    let mut runs = context.store().runs()?;
    runs.truncate(runs.len().saturating_sub(args.keep.unwrap_or(0)));
    for run in runs {
        let written = run
            .events_path()
            .metadata()
            .and_then(|log| log.modified())
            .map_err(Error::io(&run.events_path()))?;
        let age = SystemTime::now().duration_since(written).unwrap_or_default();
        if args.older_than.is_some_and(|limit| age < limit) {
            continue;
        } else if run.is_being_written() {
            console::note(&format!("kept {}, which is running", run.id()));
        } else if args.dry_run {
            console::result(&format!("would remove {}", run.id()));
        } else {
            run.hold()?.remove()?;
            console::result(&format!("removed {}", run.id()));
        }
    }
    Ok(Exit::Success)
}
