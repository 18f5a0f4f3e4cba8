//! Cases against runtimes.

use std::collections::HashMap;
use std::io::{self, Write};

use proofmark_evidence::{Run, Status, StoredTrial, Totals};

use super::blocks::{Block, markdown_of};
use super::figures::{self, NO_MODEL};
use super::table::Table;
use super::{failures, warnings};
use crate::run_report::RunReport;

const REASONS_LISTED: usize = 500;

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

/// One trial, with what it shares with others as places among their labels.
struct Mark {
    case: Box<str>,
    suite: u32,
    harness: u32,
    /// Its variant and runtime.
    runner: u32,
    model: u32,
    status: Status,
    has_model: bool,
}

/// The first `most` rows, and how many more there are. An axis with only one value is left out of
/// the labels.
pub fn matrix(run: &Run, most: usize) -> (Table, usize) {
    let [mut suites, mut harnesses, mut runners, mut models] = [(); 4].map(|()| Labels::default());
    let marks = Vec::from_iter(run.trials.each().map(|trial| {
        let StoredTrial { start, end, .. } = &*trial;
        let variant = start.variant.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
        Mark {
            case: start.case.as_str().into(),
            suite: suites.place(start.suite.clone()) as u32,
            harness: harnesses.place(start.harness.clone()) as u32,
            runner: runners.place(variant + &start.runtime) as u32,
            model: models.place(column_model(&trial).into()) as u32,
            status: end.status,
            has_model: trial.model().is_some(),
        }
    }));
    let varying = |axis: &Labels, place: u32| {
        (axis.ordered.len() > 1).then(|| axis.ordered[place as usize].clone())
    };
    let (mut rows, mut columns, mut cells) = (HashMap::new(), Labels::default(), Vec::new());
    for mark in &marks {
        let next = rows.len() as u32;
        let row = *rows.entry((&mark.case, mark.suite, mark.harness)).or_insert(next);
        let mut column = runners.ordered[mark.runner as usize].clone();
        column.extend(varying(&models, mark.model).map(|model| format!(" ({model})")));
        let column = columns.place(column) as u32;
        cells.extend(((row as usize) < most).then_some((row, column, mark)));
    }
    let more = rows.len().saturating_sub(most);
    drop(rows);
    cells.sort_unstable_by_key(|(row, column, _)| (*row, *column));
    let mut table =
        Table::new(["case".to_owned()].into_iter().chain(columns.ordered.iter().cloned()));
    for row in cells.chunk_by(|one, other| one.0 == other.0) {
        let (first, mut texts) = (row[0].2, vec![String::from("-"); table.header.len()]);
        texts[0] = varying(&suites, first.suite).map(|suite| suite + "/").unwrap_or_default()
            + &first.case;
        texts[0].extend(varying(&harnesses, first.harness).map(|name| format!(" ({name})")));
        for cell in row.chunk_by(|one, other| one.1 == other.1) {
            let totals: Totals = cell.iter().map(|(.., mark)| mark.status).collect();
            // The heading names a model, which must not get the credit or the blame.
            let lacks_model = models.ordered.len() > 1
                && totals.judged() > 0
                && cell.iter().all(|(.., mark)| !mark.has_model);
            texts[1 + cell[0].1 as usize] = match lacks_model {
                true => format!("{} ({NO_MODEL})", describe(&totals)),
                false => describe(&totals),
            };
        }
        table.rows.push(texts);
    }
    (table, more)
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
    let RunReport { run, gate, experiment, .. } = report;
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
    blocks.extend(figures::describe(report));
    blocks.push(Block::Heading("Cases".into()));
    let (table, more) = matrix(run, cases);
    blocks.push(Block::Table(table));
    blocks
        .extend((more > 0).then(|| Block::Paragraph(format!("and {more} more, in summary.json"))));
    blocks
}
