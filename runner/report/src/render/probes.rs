//! The compatibility matrix as tables and files.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};
use std::path::Path;

use proofmark_evidence::{Error, Run};

use super::matrix::Labels;
use super::output::write_file;
use super::table::Table;
use super::text::{clip, markdown, without_colours};
use crate::stats::probes::{ProbeCell, ProbeVerdict, baseline_of, cells, note_of_unmeasured};
use crate::wording::counted;

fn column(cells: &[ProbeCell]) -> impl Fn(&ProbeCell) -> String {
    let several_models = cells.iter().any(|cell| cell.model != cells[0].model);
    move |cell| {
        if several_models {
            format!("{} ({})", cell.runtime, cell.model)
        } else {
            cell.runtime.clone()
        }
    }
}

/// Probes against runtimes.
pub fn matrix(cells: &[ProbeCell]) -> Table {
    let (mut rows, mut columns, column) = (Labels::default(), Labels::default(), column(cells));
    let placed: HashMap<_, _> = cells
        .iter()
        .map(|cell| ((rows.place(cell.probe.clone()), columns.place(column(cell))), cell.label()))
        .collect();
    let mut table =
        Table::new(["probe".to_owned()].into_iter().chain(columns.ordered.iter().cloned()));
    for (row, probe) in rows.ordered.into_iter().enumerate() {
        let verdicts = (0..columns.ordered.len())
            .map(|column| placed.get(&(row, column)).cloned().unwrap_or("-".into()));
        table.push([probe].into_iter().chain(verdicts));
    }
    table
}

/// Each runtime's version, and its count of each verdict.
pub fn totals(cells: &[ProbeCell]) -> Table {
    let mut table = Table::new(
        ["runtime", "version"]
            .into_iter()
            .chain(ProbeVerdict::ALL.iter().map(|verdict| verdict.as_str())),
    );
    let (mut runtimes, column) = (Labels::default(), column(cells));
    let places: Vec<usize> = cells.iter().map(|cell| runtimes.place(column(cell))).collect();
    for (place, runtime) in runtimes.ordered.into_iter().enumerate() {
        let own =
            || cells.iter().zip(&places).filter(move |(_, at)| **at == place).map(|(cell, _)| cell);
        let version = own().find_map(|cell| cell.version.clone()).unwrap_or("-".into());
        let counts = ProbeVerdict::ALL
            .iter()
            .map(|verdict| own().filter(|cell| cell.verdict == *verdict).count().to_string());
        table.push([runtime, version].into_iter().chain(counts));
    }
    table
}

/// Why each cell with this verdict has it.
pub(crate) fn reasons(cells: &[ProbeCell], verdict: ProbeVerdict) -> Table {
    let mut table = Table::new(["runtime", "probe", "reason"]);
    for cell in cells.iter().filter(|cell| cell.verdict == verdict) {
        let reason = reason_of(cell);
        table.push([&cell.runtime, &cell.probe, &reason]);
    }
    table.rows.sort_by(|a, b| a[0].cmp(&b[0]));
    table
}

fn reason_of(cell: &ProbeCell) -> String {
    clip(&without_colours(cell.reason.as_deref().unwrap_or_default()), 300).into_owned()
}

/// What is worse than in the baseline, apart from the violations that it had too.
fn against(cells: &[ProbeCell], baseline: &[ProbeCell]) -> String {
    let mut worse = Table::new(["runtime", "probe", "before", "now", "reason"]);
    let (mut known, column) = (Table::new(["runtime", "probe"]), column(cells));
    for cell in cells {
        if cell.is_worse_than(baseline) {
            let before = cell.verdict_in(baseline).map_or("not measured", |it| it.as_str());
            worse.push([&*column(cell), &cell.probe, before, &cell.label(), &reason_of(cell)]);
        } else if cell.verdict == ProbeVerdict::Violated {
            known.push([&column(cell), &cell.probe]);
        }
    }
    let mut text = format!(
        "Against the baseline: {} worse, {}.\n\n",
        worse.rows.len(),
        counted(known.rows.len(), "known violation")
    );
    for (title, table) in [("Worse than the baseline", worse), ("Known violations", known)] {
        if !table.rows.is_empty() {
            text += &format!("## {title}\n\n{}\n", table.markdown());
        }
    }
    text + "## Every probe\n\n"
}

/// Writes `probes.json` and `matrix.md` of one run, beside its baseline if it had one.
pub(crate) fn write_run(run: &Run, out: &Path) -> Result<(), Error> {
    write_files(&cells(run), run.caveat(), baseline_of(run).as_deref(), out)
}

/// Writes `probes.json` and `matrix.md`.
pub fn write_all(cells: &[ProbeCell], caveat: Option<String>, out: &Path) -> Result<(), Error> {
    write_files(cells, caveat, None, out)
}

fn write_files(
    cells: &[ProbeCell],
    caveat: Option<String>,
    baseline: Option<&[ProbeCell]>,
    out: &Path,
) -> Result<(), Error> {
    fs_err::create_dir_all(out)?;
    write_file(&out.join("probes.json"), |file| {
        serde_json::to_writer_pretty(&mut *file, cells)?;
        writeln!(file)
    })?;
    write_file(&out.join("matrix.md"), |file| write_markdown(cells, caveat, baseline, file))
}

fn write_markdown(
    cells: &[ProbeCell],
    caveat: Option<String>,
    baseline: Option<&[ProbeCell]>,
    file: &mut dyn Write,
) -> io::Result<()> {
    writeln!(file, "# Compatibility matrix\n")?;
    caveat.iter().try_for_each(|caveat| writeln!(file, "**{caveat}**\n"))?;
    note_of_unmeasured(cells)
        .iter()
        .try_for_each(|note| writeln!(file, "**{}.**\n", markdown(note)))?;
    baseline.iter().try_for_each(|baseline| write!(file, "{}", against(cells, baseline)))?;
    write!(file, "{}\n{}", totals(cells).markdown(), matrix(cells).markdown())?;
    for (verdict, title) in [
        (ProbeVerdict::Violated, "Violated"),
        (ProbeVerdict::Inconclusive, "Inconclusive"),
        (ProbeVerdict::Unsupported, "Unsupported"),
    ] {
        let table = reasons(cells, verdict);
        if !table.rows.is_empty() {
            write!(file, "\n## {title}\n\n{}", table.markdown())?;
        }
    }
    let mut runs = Table::new(["run", "command"]);
    cells
        .iter()
        .map(|cell| [&cell.run, &cell.command])
        .collect::<BTreeSet<_>>()
        .into_iter()
        .for_each(|run| runs.push(run));
    write!(file, "\n## Made by\n\n{}", runs.markdown())
}
