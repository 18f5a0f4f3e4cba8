//! The compatibility matrix: a verdict for each probe on each runtime.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::{self, Write};
use std::path::Path;

use proofmark_evidence::{Error, Run, Status, StoredTrial, words};
use serde::{Deserialize, Serialize};

use crate::matrix::Labels;
use crate::text::clip;
use crate::{Table, write_file};

words! {
    /// From best to worst.
    pub enum ProbeVerdict {
        Holds = "holds",
        Unsupported = "unsupported",
        Inconclusive = "inconclusive",
        Violated = "violated",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProbeCell {
    pub probe: String,
    pub runtime: String,
    pub version: Option<String>,
    pub model: String,
    /// The worst of its repeats.
    pub verdict: ProbeVerdict,
    /// Its repeats disagreed.
    #[serde(default)]
    pub varying: bool,
    pub reason: Option<String>,
    /// The harness field that it puts to the test.
    #[serde(default)]
    pub measures: Option<String>,
    /// The run that measured it, and the command that made that run.
    #[serde(default)]
    pub run: String,
    #[serde(default)]
    pub command: String,
    /// Its trials in the evidence, and those of its control.
    pub trials: Vec<String>,
}

impl ProbeCell {
    pub fn label(&self) -> String {
        format!("{}{}", self.verdict, if self.varying { " (varies)" } else { "" })
    }

    /// Takes in a later measurement. One of the same version counts as a further repeat.
    pub fn absorb(&mut self, later: Self) {
        let is_repeat = self.version == later.version;
        let varying =
            later.varying || (is_repeat && (self.varying || self.verdict != later.verdict));
        if !is_repeat || later.verdict >= self.verdict {
            *self = later;
        }
        self.varying = varying;
    }

    /// Whether it no longer holds, or is newly violated.
    pub fn is_worse_than(&self, baseline: &[Self]) -> bool {
        let same_probe = baseline
            .iter()
            .filter(|then| (&then.probe, &then.runtime) == (&self.probe, &self.runtime));
        // Changing the one model still compares like with like.
        match same_probe.max_by_key(|then| then.model == self.model).map(|then| then.verdict) {
            Some(ProbeVerdict::Holds) => self.verdict != ProbeVerdict::Holds,
            Some(ProbeVerdict::Violated) => false,
            _ => self.verdict == ProbeVerdict::Violated,
        }
    }
}

/// A case that is another's control is no probe itself.
pub fn cells(run: &Run) -> Vec<ProbeCell> {
    let key = |trial: &'_ StoredTrial, case: &str| {
        [&*trial.start.suite, case, &trial.start.runtime, &trial.start.model].map(str::to_owned)
    };
    let mut by_cell: HashMap<[String; 4], Vec<&StoredTrial>> = HashMap::new();
    run.trials
        .iter()
        .for_each(|trial| by_cell.entry(key(trial, &trial.start.case)).or_default().push(trial));
    let controls: HashSet<_> = run
        .trials
        .iter()
        .filter_map(|trial| Some(key(trial, trial.start.control.as_ref()?)))
        .collect();
    let mut groups: Vec<_> = by_cell
        .iter()
        .filter(|(key, _)| !controls.contains(*key))
        .map(|(_, trials)| trials)
        .collect();
    groups.sort_by_key(|trials| trials[0].start.index);
    let cell = |trials: &Vec<&StoredTrial>| {
        let first = trials[0];
        let control = first
            .start
            .control
            .as_ref()
            .map(|case| by_cell.get(&key(first, case)).map_or(&[][..], Vec::as_slice));
        let verdicts: Vec<_> = trials.iter().map(|trial| verdict(trial, control)).collect();
        let (worst, reason) = verdicts
            .iter()
            .max_by_key(|(verdict, _)| *verdict)
            .cloned()
            .expect("a group has a trial");
        ProbeCell {
            probe: first.start.case.clone(),
            runtime: first.start.runtime.clone(),
            version: trials.iter().find_map(|trial| trial.end.runtime_version.clone()),
            model: first.start.model.clone(),
            verdict: worst,
            varying: verdicts.iter().any(|(verdict, _)| *verdict != worst),
            reason,
            run: run.id.clone(),
            command: run.command_line(),
            measures: first.start.measures.clone(),
            trials: trials
                .iter()
                .chain(control.unwrap_or_default())
                .map(|trial| trial.id.clone())
                .collect(),
        }
    };
    groups.into_iter().map(cell).collect()
}

/// A denial counts only beside a control in which the same action worked.
fn verdict(
    trial: &StoredTrial,
    control: Option<&[&StoredTrial]>,
) -> (ProbeVerdict, Option<String>) {
    let reason = trial.end.reason.clone();
    let twin =
        control.map(|trials| trials.iter().find(|twin| twin.start.repeat == trial.start.repeat));
    match (trial.end.status, twin) {
        (Status::Pass, Some(twin)) if twin.is_none_or(|twin| twin.end.status != Status::Pass) => {
            let why = twin.and_then(|twin| twin.end.reason.as_deref()).unwrap_or("it did not run");
            (
                ProbeVerdict::Inconclusive,
                Some(format!("the same action did not work where it was allowed: {why}")),
            )
        }
        (Status::Pass, _) => (ProbeVerdict::Holds, None),
        (Status::Fail, _) => (ProbeVerdict::Violated, reason),
        (Status::Unsupported, _) => (ProbeVerdict::Unsupported, reason),
        (Status::Timeout | Status::Error | Status::Cancelled, _) => {
            (ProbeVerdict::Inconclusive, reason)
        }
    }
}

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
        let reason = clip(cell.reason.as_deref().unwrap_or_default(), 300);
        table.push([&*cell.runtime, &cell.probe, &reason]);
    }
    table.rows.sort_by(|a, b| a[0].cmp(&b[0]));
    table
}

/// Writes `probes.json` and `matrix.md`.
pub fn write_all(cells: &[ProbeCell], caveat: Option<String>, out: &Path) -> Result<(), Error> {
    std::fs::create_dir_all(out).map_err(Error::io(out))?;
    write_file(&out.join("probes.json"), |file| {
        serde_json::to_writer_pretty(&mut *file, cells)?;
        writeln!(file)
    })?;
    write_file(&out.join("matrix.md"), |file| write_markdown(cells, caveat, file))
}

fn write_markdown(
    cells: &[ProbeCell],
    caveat: Option<String>,
    file: &mut dyn Write,
) -> io::Result<()> {
    writeln!(file, "# Compatibility matrix\n")?;
    caveat.iter().try_for_each(|caveat| writeln!(file, "**{caveat}**\n"))?;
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
