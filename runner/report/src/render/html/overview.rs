//! What the page tells of the run as a whole.

use proofmark_evidence::Run;
use serde_json::{Value, json};

use super::json::short;
use super::rows::{Listing, NAME_BYTES};
use super::trial_details::Connections;
use crate::gate::{Change, Gate};
use crate::render::blocks::Block;
use crate::render::figures::{self, CostBasis};
use crate::render::warnings;
use crate::run_report::RunReport;
use crate::stats::{Statistics, probes};
use crate::wording::{counted, labels};

const TABLE_ROWS: usize = 200;
const COMMAND_BYTES: usize = 8000;

/// `cut` is how many trials' details are not whole.
pub(super) fn of(
    report @ RunReport { run, gate, experiment, .. }: &RunReport,
    mut figures: Vec<Statistics>,
    Listing { setups, origins, listed }: Listing,
    cut: usize,
    connections: Connections,
) -> Value {
    figures.iter_mut().for_each(|one| one.flaky.clear());
    let experiment = experiment
        .as_ref()
        .map(|it| json!({"verdict": it.gate.verdict, "blocks": blocks(&it.describe(TABLE_ROWS))}));
    json!({
        "id": run.id, "command": short(&run.command_line(), COMMAND_BYTES), "started": run.started,
        "version": run.runner_version, "head": run.scan.head, "sealed": run.is_sealed(),
        "planned": run.planned, "begun": run.trials.len(), "totals": run.totals,
        "caveat": run.caveat(), "notes": notes(run, listed, cut),
        "setups": setups, "origins": origins, "statistics": figures,
        "details": blocks(figures::describe(report).iter().skip(1)),
        "gate": gate.as_ref().map(judgement), "experiment": experiment,
        "probes": run.is_probe().then(|| probe_cells(run)),
        "warnings": blocks(&warnings::describe(run)),
        "recorded": CostBasis::of(run) == CostBasis::Recorded,
        "provenance": provenance(run), "connections": Vec::from_iter(connections),
    })
}

fn notes(run: &Run, listed: usize, cut: usize) -> Vec<String> {
    let mut notes = Vec::from_iter(figures::cost_note(run).map(String::from));
    if listed < run.trials.len() {
        notes.push(format!("To keep this page small, it lists {listed} of {} trials, first those that did not pass. The figures are of all.", run.trials.len()));
    }
    if cut > 0 {
        notes.push(format!(
            "To keep this page small, {} {} cut short. Each gives the command that prints it whole.",
            counted(cut, "transcript"),
            if cut == 1 { "is" } else { "are" }
        ));
    }
    notes
}

fn judgement(gate: &Gate) -> Value {
    let changes = Vec::from_iter(gate.comparison.iter().flat_map(|it| &it.changes));
    let counts = Change::ALL
        .iter()
        .map(|change| (change, changes.iter().filter(|case| case.change == *change).count()));
    // These have no trial, and so no row.
    let removed = Vec::from_iter(changes.iter().filter(|case| case.change == Change::Removed));
    let names = labels(&Vec::from_iter(removed.iter().map(|case| &case.setup)));
    let removed = removed.iter().zip(names).take(TABLE_ROWS).map(|(case, setup)| {
        short(&format!("{}/{} on {setup}", case.suite, case.case), NAME_BYTES)
    });
    let reasons = gate.obstacles.iter().chain(&gate.failures).chain(&gate.notes);
    let described = gate.describe(TABLE_ROWS);
    // The page has its own headline, reasons and list of changes.
    let mut in_changes = false;
    let rest = described.iter().filter(|block| match block {
        Block::Table(table) => {
            in_changes = table.header.first().is_some_and(|name| name == "change");
            !in_changes
        }
        Block::Paragraph(_) => !std::mem::take(&mut in_changes),
        Block::Alert(_) => true,
        _ => false,
    });
    json!({
        "verdict": gate.verdict, "headline": gate.headline(), "blocks": blocks(rest),
        "reasons": Vec::from_iter(reasons.take(TABLE_ROWS).map(|it| short(it, 3 * NAME_BYTES))),
        "counts": Vec::from_iter(counts.filter(|(_, count)| *count > 0)),
        "removed": Vec::from_iter(removed),
        "pooled": gate.comparison.as_ref().map_or(0, |it| it.pooled.len()),
    })
}

fn probe_cells(run: &Run) -> Value {
    let baseline = probes::baseline_of(run);
    let cells = probes::cells(run);
    let unmeasured = probes::note_of_unmeasured(&cells);
    let cells = cells.into_iter().map(|cell| {
        json!({
            "verdict": cell.verdict, "varying": cell.varying, "trials": cell.trials,
            "reason": short(cell.reason.as_deref().unwrap_or_default(), NAME_BYTES),
            "before": baseline.as_ref().and_then(|then| cell.verdict_in(then)),
            "worse": baseline.as_ref().is_some_and(|then| cell.is_worse_than(then)),
        })
    });
    json!({"compared": baseline.is_some(), "unmeasured": unmeasured, "cells": Vec::from_iter(cells)})
}

/// Where the run came from, as names and values.
fn provenance(run: &Run) -> Vec<[String; 2]> {
    let mut facts = Vec::new();
    let mut add = |name: &str, value: Option<String>| {
        facts.extend(value.map(|value| [short(name, NAME_BYTES), short(&value, NAME_BYTES)]));
    };
    if let Some(from) = &run.provenance {
        add("commit", from.short_commit());
        add("branch", from.branch.clone());
        add("repository", from.repository.clone());
        if let Some(ci) = &from.ci {
            let parts = [&ci.system].into_iter().chain(&ci.job).chain(&ci.url);
            add("CI job", Some(Vec::from_iter(parts.cloned()).join(" ")));
        }
        for (name, program) in &from.programs {
            let digest = program.sha256.map(|digest| format!("SHA-256 {digest}"));
            let parts = Vec::from_iter(program.version.clone().into_iter().chain(digest));
            add(&format!("runtime {name}"), (!parts.is_empty()).then(|| parts.join(", ")));
        }
    }
    add("cites", run.manifest.cites.as_ref().map(|cited| cited.run.clone()));
    for (key, value) in &run.manifest.labels {
        add(&format!("label {key}"), Some(value.clone()));
    }
    for spec in &run.specs {
        add(&run.relative(&spec.path), Some(format!("SHA-256 {}", spec.sha256)));
    }
    for (name, version) in run.revisions() {
        add(&format!("source {name}"), Some(version));
    }
    if facts.len() > TABLE_ROWS {
        let more = facts.split_off(TABLE_ROWS).len();
        facts.push([format!("and {more} more"), "in summary.json".into()]);
    }
    facts
}

fn blocks<'a>(blocks: impl IntoIterator<Item = &'a Block>) -> Vec<Value> {
    let cells = |texts: &Vec<String>| Vec::from_iter(texts.iter().map(|it| short(it, NAME_BYTES)));
    let block = |block: &Block| match block {
        Block::Title(text) | Block::Heading(text) => json!({"heading": text}),
        Block::Paragraph(text) | Block::Prepared { plain: text, .. } => json!({"paragraph": text}),
        Block::Alert(text) => json!({"alert": text}),
        Block::List(items) => json!({"list": cells(items)}),
        Block::Table(table) => {
            json!({"header": table.header, "rows": Vec::from_iter(table.rows.iter().map(cells))})
        }
    };
    blocks.into_iter().map(block).collect()
}
