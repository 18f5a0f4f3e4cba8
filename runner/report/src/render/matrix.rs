//! Cases against runtimes.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};

use proofmark_evidence::{Run, Status, StoredTrial, Totals};

use super::blocks::{Block, markdown_of};
use super::figures::{self, NO_MODEL};
use super::table::Table;
use super::{failures, warnings};
use crate::run_report::RunReport;

const REASONS_LISTED: usize = 500;

type Axis = fn(&StoredTrial) -> &str;

/// Distinct labels, in the order in which they first appear.
#[derive(Default)]
pub(crate) struct Labels {
    pub ordered: Vec<String>,
    places: HashMap<String, usize>,
}

impl Labels {
    /// The label's position, which a new one is given now.
    pub fn place(&mut self, label: String) -> usize {
        *self.places.entry(label).or_insert_with_key(|label| {
            self.ordered.push(label.clone());
            self.ordered.len() - 1
        })
    }
}

/// An axis with only one value is left out of the labels.
pub fn matrix(run: &Run) -> Table {
    let varies = |axis: Axis| run.trials.iter().map(axis).collect::<HashSet<_>>().len() > 1;
    let (suites, harnesses, models) =
        (varies(|t| &t.start.suite), varies(|t| &t.start.harness), varies(column_model));
    let (mut rows, mut columns) = (Labels::default(), Labels::default());
    let mut cells: HashMap<(usize, usize), Totals> = HashMap::new();
    let mut with_model = HashSet::new();
    for trial @ StoredTrial { start, end, .. } in &run.trials {
        let mut row =
            if suites { format!("{}/{}", start.suite, start.case) } else { start.case.clone() };
        row.extend(harnesses.then(|| format!(" ({})", start.harness)));
        let mut column = if models {
            format!("{} ({})", start.runtime, column_model(trial))
        } else {
            start.runtime.clone()
        };
        start.variant.iter().for_each(|name| column.insert_str(0, &format!("{name}: ")));
        let place = (rows.place(row), columns.place(column));
        cells.entry(place).or_default().add(end.status);
        with_model.extend(trial.model().map(|_| place));
    }
    let mut table =
        Table::new(["case".to_owned()].into_iter().chain(columns.ordered.iter().cloned()));
    for (row, label) in rows.ordered.into_iter().enumerate() {
        let results = (0..columns.ordered.len()).map(|column| match cells.get(&(row, column)) {
            None => "-".into(),
            // The heading names a model, which must not get the credit or the blame.
            Some(totals)
                if models && totals.judged() > 0 && !with_model.contains(&(row, column)) =>
            {
                format!("{} ({NO_MODEL})", describe(totals))
            }
            Some(totals) => describe(totals),
        });
        table.push([label].into_iter().chain(results));
    }
    table
}

/// The model that ran, or else the one that was asked for.
fn column_model(trial: &StoredTrial) -> &str {
    trial.model().unwrap_or(&trial.start.model)
}

pub(crate) fn describe(totals: &Totals) -> String {
    match Status::ALL.iter().find(|status| totals.count(**status) > 0) {
        Some(only) if totals.trials() == 1 => only.to_string(),
        _ => totals.to_string(),
    }
}

pub(crate) fn write_markdown(report: &RunReport, file: &mut dyn Write) -> io::Result<()> {
    file.write_all(markdown_of(&describe_run(report, usize::MAX, REASONS_LISTED)).as_bytes())
}

/// The whole run, with what matters most first. The matrix has at most `cases` rows, and each list
/// of what went wrong at most `reasons`.
pub(crate) fn describe_run(report: &RunReport, cases: usize, reasons: usize) -> Vec<Block> {
    let RunReport { run, gate, experiment } = report;
    let mut blocks = vec![Block::Title(format!("Proofmark run {}", run.id))];
    blocks.extend(run.caveat().map(Block::Alert));
    blocks.extend(gate.iter().flat_map(|gate| gate.answer(reasons)));
    blocks.push(Block::Paragraph(format!("{} (of {} trials)", run.totals, run.planned)));
    blocks.extend(experiment.iter().flat_map(|it| it.describe(reasons)));
    let failures = failures::describe(report, reasons, 500);
    blocks
        .extend((!failures.is_empty()).then(|| Block::Heading("Trials that did not pass".into())));
    blocks.extend(failures);
    blocks.extend(warnings::describe(run));
    if run.trials.is_empty() {
        return blocks;
    }
    blocks.push(Block::Heading("Statistics".into()));
    blocks.extend(figures::cost_note(run).map(|note| Block::Paragraph(note.into())));
    blocks.extend(gate.iter().flat_map(|gate| gate.workings(reasons)));
    blocks.extend(figures::describe(run));
    blocks.push(Block::Heading("Cases".into()));
    blocks.extend(Block::table(matrix(run), cases));
    blocks
}
