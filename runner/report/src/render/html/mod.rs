//! `report.html`. The page gets its data as JSON and puts it in text nodes, so nothing that an
//! agent wrote is ever parsed as markup.

mod json;
mod trial_details;

use std::collections::HashMap;
use std::io::{self, Write};

use self::json::embedded;
use base64::prelude::{BASE64_STANDARD, Engine};
use proofmark_evidence::{Digest, Run, Setup, Status, StoredTrial};
use serde_json::{Value, json};
pub(crate) use trial_details::TrialDetails;

use crate::render::blocks::Block;
use crate::render::figures::{self, CostBasis, NO_MODEL};
use crate::render::text::clip;
use crate::render::warnings;
use crate::run_report::RunReport;
use crate::stats::{Statistics, probes};
use crate::wording::{counted, labels, scores};

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
/// With the details' own limit, this keeps the page under 20 MB.
const ROW_BYTES: usize = 6_000_000;
const LABEL_BYTES: usize = 200;
const TABLE_ROWS: usize = 200;

pub(crate) fn write(
    report: &RunReport,
    trial_details: TrialDetails,
    page: &mut dyn Write,
) -> io::Result<()> {
    let run = &report.run;
    let script_hash = BASE64_STANDARD.encode(Digest::of(SCRIPT.as_bytes()).bytes());
    write!(
        page,
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{script_hash}'">
<link rel="icon" href="data:,">
<title>Proofmark</title>
<style>{STYLE}</style>
<body>
<noscript>This page needs JavaScript. The same results are in matrix.md.</noscript>
<script type="text/plain" id="trials">
"#
    )?;
    let figures = figures::of(run);
    let listed = write_trials(run, &figures, page)?;
    let mut notes: Vec<String> = run.caveat().into_iter().collect();
    notes.extend(figures::cost_note(run).map(String::from));
    if listed < run.trials.len() {
        notes.push(format!("To keep this page small, it lists {listed} of {} trials, first those that did not pass. The figures are of all.", run.trials.len()));
    }
    if trial_details.cut > 0 {
        notes.push(format!(
            "To keep this page small, {} cut short. `proofmark show RUN TRIAL` prints one.",
            counted(trial_details.cut, "transcript")
                + if trial_details.cut == 1 { " is" } else { " are" }
        ));
    }
    page.write_all(b"</script>\n<script type=\"text/plain\" id=\"details\">\n")?;
    trial_details.write(page)?;
    let overview = embedded(&overview(report, figures, notes));
    write!(
        page,
        "</script>\n<script type=\"application/json\" id=\"run\">{overview}</script>\n<script type=\"module\">{SCRIPT}</script>\n</html>\n"
    )
}

/// One line a trial, which names its setup by its place in `figures`. Returns the count of lines.
fn write_trials(run: &Run, figures: &[Statistics], page: &mut dyn Write) -> io::Result<usize> {
    let mut places = HashMap::new();
    for (place, one) in figures.iter().enumerate() {
        let Setup { harness, runtime, model, variant } = &one.setup;
        places.insert((harness.as_str(), variant, runtime.as_str(), model.as_str()), place);
    }
    let setup_of = |trial: &StoredTrial| {
        let start = &trial.start;
        let place =
            |model| places.get(&(&*start.harness, &start.variant, &*start.runtime, model)).copied();
        place(trial.model().unwrap_or(NO_MODEL)).or(place(&start.model)).unwrap_or(0)
    };
    let mut ranked: Vec<(usize, &StoredTrial)> =
        run.trials.iter().map(|trial| (setup_of(trial), trial)).collect();
    ranked.sort_by_key(|(_, trial)| trial.end.status == Status::Pass);
    let reason_bytes = (ROW_BYTES / 3 / run.trials.len().max(1)).clamp(40, 4096);
    let (mut room, mut listed) = (ROW_BYTES, 0);
    for (setup, StoredTrial { id, start, end, .. }) in ranked {
        let reason = clip(end.reason.as_deref().unwrap_or_default(), reason_bytes);
        let names = [id, &start.suite, &start.case].map(|name| clip(name, 2 * LABEL_BYTES));
        let usage = (end.usage.input_tokens, end.usage.output_tokens, end.usage.cost_usd);
        let line = embedded(&(
            start.index,
            names,
            setup,
            start.repeat,
            end.attempt,
            end.status,
            reason,
            end.duration_ms,
            usage,
            &start.tags,
            clip(&scores(&end.scores), 2 * LABEL_BYTES),
        ));
        let Some(left) = room.checked_sub(line.len() + 1) else { break };
        (room, listed) = (left, listed + 1);
        writeln!(page, "{line}")?;
    }
    Ok(listed)
}

fn overview(
    RunReport { run, gate, experiment }: &RunReport,
    mut figures: Vec<Statistics>,
    notes: Vec<String>,
) -> Value {
    let names: Vec<String> = labels(&figures.iter().map(|one| &one.setup).collect::<Vec<_>>())
        .iter()
        .map(|name| clip(name, LABEL_BYTES).into_owned())
        .collect();
    let details: Vec<Value> = figures::describe(run).iter().skip(1).map(block).collect();
    figures.iter_mut().for_each(|one| one.flaky.clear());
    let judgement = gate.as_ref().map(|gate| {
        json!({"verdict": gate.verdict, "blocks": gate.describe(TABLE_ROWS).iter().map(block).collect::<Vec<_>>()})
    });
    let experiment = experiment.as_ref().map(|it| {
        json!({"verdict": it.gate.verdict, "blocks": it.describe(TABLE_ROWS).iter().map(block).collect::<Vec<_>>()})
    });
    let changes =
        gate.iter().flat_map(|gate| &gate.comparison).flat_map(|comparison| &comparison.changes);
    let changes: Vec<_> = changes
        .filter_map(|case| Some((clip(case.trials.first()?, 2 * LABEL_BYTES), case.change)))
        .take(2000)
        .collect();
    let warnings: Vec<Value> = warnings::describe(run).iter().map(block).collect();
    let probes = run.is_probe().then(|| probes::cells(run));
    json!({
        "id": run.id, "command": clip(&run.command_line(), 1000), "started": run.started, "version": run.runner_version,
        "head": run.scan.head, "sealed": run.is_sealed(), "planned": run.planned, "totals": run.totals, "notes": notes,
        "setups": names, "statistics": figures, "details": details, "gate": judgement, "changes": changes, "probes": probes,
        "experiment": experiment, "warnings": warnings, "recorded": CostBasis::of(run) == CostBasis::Recorded,
    })
}

fn block(block: &Block) -> Value {
    let short = |texts: &Vec<String>| {
        texts.iter().map(|text| clip(text, 2 * LABEL_BYTES).into_owned()).collect::<Vec<_>>()
    };
    match block {
        Block::Title(text) | Block::Heading(text) => json!({"heading": text}),
        Block::Paragraph(text) | Block::Prepared { plain: text, .. } => json!({"paragraph": text}),
        Block::Alert(text) => json!({"alert": text}),
        Block::List(items) => json!({"list": short(items)}),
        Block::Table(table) => {
            json!({"header": table.header, "rows": table.rows.iter().map(short).collect::<Vec<_>>()})
        }
    }
}
