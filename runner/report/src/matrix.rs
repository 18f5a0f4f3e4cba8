//! Cases against runtimes.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};

use proofmark_evidence::{Status, Totals};

use crate::text::{clip, markdown};
use crate::{Run, Table, TrialRecord};

const REASONS_LISTED: usize = 500;

type Axis = fn(&TrialRecord) -> &str;

/// Distinct labels, in the order in which they first appear.
#[derive(Default)]
pub(crate) struct Labels {
    pub ordered: Vec<String>,
    places: HashMap<String, usize>,
}

impl Labels {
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
        (varies(|t| &t.start.suite), varies(|t| &t.start.harness), varies(|t| &t.end.model));
    let (mut rows, mut columns) = (Labels::default(), Labels::default());
    let mut cells: HashMap<(usize, usize), Totals> = HashMap::new();
    for TrialRecord { start, end, .. } in &run.trials {
        let mut row =
            if suites { format!("{}/{}", start.suite, start.case) } else { start.case.clone() };
        row.extend(harnesses.then(|| format!(" ({})", start.harness)));
        let column = if models {
            format!("{} ({})", start.runtime, end.model)
        } else {
            start.runtime.clone()
        };
        cells.entry((rows.place(row), columns.place(column))).or_default().add(end.status);
    }
    let mut table =
        Table::new(["case".to_owned()].into_iter().chain(columns.ordered.iter().cloned()));
    for (row, label) in rows.ordered.into_iter().enumerate() {
        let results = (0..columns.ordered.len())
            .map(|column| cells.get(&(row, column)).map_or("-".into(), describe));
        table.push([label].into_iter().chain(results));
    }
    table
}

fn describe(totals: &Totals) -> String {
    match Status::ALL.iter().find(|status| totals.count(**status) > 0) {
        Some(only) if totals.trials() == 1 => only.to_string(),
        _ => totals.to_string(),
    }
}

pub(crate) fn write_markdown(run: &Run, file: &mut dyn Write) -> io::Result<()> {
    writeln!(
        file,
        "# Proofmark run {}\n\n{} (of {} trials)\n",
        markdown(&run.id),
        run.totals,
        run.planned
    )?;
    run.caveat().iter().try_for_each(|caveat| writeln!(file, "**{caveat}**\n"))?;
    file.write_all(matrix(run).markdown().as_bytes())?;
    let troubled: Vec<&TrialRecord> =
        run.trials.iter().filter(|trial| trial.end.status != Status::Pass).collect();
    if !troubled.is_empty() {
        writeln!(file, "\n## Trials that did not pass\n")?;
    }
    for trial in troubled.iter().take(REASONS_LISTED) {
        let reason = clip(trial.end.reason.as_deref().unwrap_or_default(), 500);
        writeln!(
            file,
            "- **{}** {}: {}",
            trial.end.status,
            markdown(&trial.id),
            markdown(&reason)
        )?;
    }
    match troubled.len().saturating_sub(REASONS_LISTED) {
        0 => Ok(()),
        more => writeln!(file, "- and {more} more, in summary.json"),
    }
}
