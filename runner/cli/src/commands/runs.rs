//! `runs`, which lists and prunes. It reads seals and first lines only, and verifies nothing.

use std::time::Duration;

use proofmark_evidence::{RunDir, Seal, Totals};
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
    /// A keeper hosts it just now.
    detached: bool,
    /// `unchecked` if there is one. Only `verify`, given the key, can call a run signed.
    signature: Option<&'static str>,
    totals: Option<Totals>,
}

/// Lists the store's runs.
pub fn list(context: &Context, format: Format) -> Outcome {
    let listings = context.store().runs()?.into_iter().map(|run| {
        let seal = Seal::read(&run);
        let state = match &seal {
            Ok(Some(_)) => "sealed",
            Ok(None) if run.is_being_written() => "running",
            Ok(None) => "unfinished",
            Err(_) => "unreadable",
        };
        Listing {
            id: run.id().to_owned(),
            command: run.command(),
            state,
            detached: run.post().is_kept(),
            signature: run.signature_path().exists().then_some("unchecked"),
            totals: seal.ok().flatten().map(|seal| seal.totals),
        }
    });
    if format == Format::Json {
        console::json(&listings.collect::<Vec<_>>());
        return Ok(Exit::Success);
    }
    let mut table = Table::new(["run", "command", "state", "signature", "totals"]);
    for Listing { id, command, state, detached, signature, totals } in listings {
        table.push([
            id,
            command.unwrap_or("-".into()),
            format!("{state}{}", if detached { ", detached" } else { "" }),
            signature.unwrap_or("-").into(),
            totals.map_or("-".into(), |totals| totals.to_string()),
        ]);
    }
    print_table(&table, format);
    Ok(Exit::Success)
}

/// Removes old runs and leftovers, and never a run that is being read or written.
pub fn prune(context: &Context, args: &PruneArgs) -> Outcome {
    let store = context.store();
    let verb = if args.dry_run { "would remove" } else { "removed" };
    for path in if args.dry_run { store.leftovers()? } else { store.sweep()? } {
        console::result(&format!("{verb} {}, which a killed command left", path.display()));
    }
    for run in before_the_kept(store.runs()?, args.keep.unwrap_or(0)) {
        if args.older_than.is_some_and(|limit| age(&run) < limit) {
            continue;
        }
        let (id, path) = (run.id().to_owned(), run.path().to_owned());
        let is_removed = if args.dry_run { !run.is_in_use()? } else { run.remove()? };
        if is_removed {
            console::result(&format!("{verb} {id}"));
        } else if path.exists() {
            console::note(&format!("kept {id}, which is running or being read"));
        }
    }
    Ok(Exit::Success)
}

/// The runs that were made before the newest `keep` sealed ones. A later run with no seal stays
/// too, since it can be resumed, but it takes no sealed run's place.
fn before_the_kept(mut runs: Vec<RunDir>, keep: usize) -> Vec<RunDir> {
    let mut kept = 0;
    while kept < keep
        && let Some(run) = runs.pop()
    {
        kept += usize::from(matches!(Seal::read(&run), Ok(Some(_))));
    }
    runs
}

/// The time since the run's log was last written; none where that cannot be told.
fn age(run: &RunDir) -> Duration {
    match run.events_path().metadata().and_then(|log| log.modified()) {
        Ok(written) => written.elapsed().unwrap_or_default(),
        Err(_) => Duration::ZERO,
    }
}
