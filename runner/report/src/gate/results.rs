//! What the gate needs to know of a run, whether that comes from its log or from its summary.

use std::collections::BTreeMap;

use proofmark_evidence::{Baseline, CaseResults, Origin, Run, Selection, Setup, Status, Totals};
use serde::Deserialize;

use crate::stats::grouped;

/// The version of `summary.json` that this release writes, and the newest that it reads.
pub(crate) const SUMMARY_FORMAT: u32 = 1;

/// A run's results by case and setup, and what it was asked for.
#[derive(Debug)]
pub struct Results {
    /// Which run it is.
    pub origin: Origin,
    /// One entry for each case on each setup.
    pub cells: Vec<CaseResults>,
    /// How the run narrowed its suites.
    pub selection: Selection,
    /// By suite, the cases that exist and that have no trial here.
    pub left_out: BTreeMap<String, Vec<String>>,
}

/// A trial as `summary.json` has it.
#[derive(Deserialize)]
struct SummaryTrial {
    id: String,
    suite: String,
    case: String,
    harness: String,
    runtime: String,
    requested_runtime: Option<String>,
    runtime_version: Option<String>,
    model: String,
    requested_model: Option<String>,
    #[serde(default)]
    tags: Vec<String>,
    status: Status,
}

impl SummaryTrial {
    fn requested_runtime(&self) -> &str {
        self.requested_runtime.as_deref().unwrap_or(&self.runtime)
    }

    fn requested_model(&self) -> &str {
        self.requested_model.as_deref().unwrap_or(&self.model)
    }
}

/// Why a `summary.json` gives no results.
#[derive(Debug)]
pub enum BadSummary {
    Unreadable(String),
    /// It is a summary, and has lost trials or been changed.
    Inconsistent(String),
}

impl Results {
    /// The results in a run's log.
    pub fn of_run(run: &Run) -> Self {
        let trials = run.trials.iter().map(|trial| SummaryTrial {
            id: trial.id.clone(),
            suite: trial.start.suite.clone(),
            case: trial.start.case.clone(),
            harness: trial.start.harness.clone(),
            runtime: trial.start.runtime.clone(),
            requested_runtime: trial.requested_runtime.clone(),
            runtime_version: trial.end.runtime_version.clone(),
            model: trial.end.model.clone(),
            requested_model: Some(trial.start.model.clone()),
            tags: trial.start.tags.clone(),
            status: trial.end.status,
        });
        let cells = cells(&trials.collect::<Vec<_>>());
        Self {
            origin: run.origin(),
            cells,
            selection: run.manifest.selection.clone(),
            left_out: run.left_out.clone(),
        }
    }

    /// The results in a `summary.json`.
    pub fn of_summary(json: &[u8]) -> Result<Self, BadSummary> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        #[derive(Default, Deserialize)]
        struct Chosen {
            #[serde(flatten)]
            selection: Selection,
            #[serde(default)]
            left_out: BTreeMap<String, Vec<String>>,
        }
        #[derive(Deserialize)]
        struct Summary {
            totals: Totals,
            #[serde(default)]
            selection: Chosen,
            trials: Vec<SummaryTrial>,
        }
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let unreadable = |error| BadSummary::Unreadable(format!("not a summary.json: {error}"));
        let Version { format } = serde_json::from_slice(json).map_err(unreadable)?;
        if format > SUMMARY_FORMAT {
            return Err(BadSummary::Unreadable(format!(
                "summary format {format} is newer than this release reads; upgrade Proofmark"
            )));
        }
        let origin = serde_json::from_slice(json).map_err(unreadable)?;
        let Summary { totals, selection: Chosen { selection, left_out }, trials } =
            serde_json::from_slice(json).map_err(unreadable)?;
        let listed: Totals = trials.iter().map(|trial| trial.status).collect();
        if listed != totals {
            return Err(BadSummary::Inconsistent(format!(
                "its totals say {totals}, and its trials add up to {listed}"
            )));
        }
        Ok(Self { origin, cells: cells(&trials), selection, left_out })
    }

    /// These results as another run's baseline. `is_chosen` says which cases that run asks for.
    pub fn into_baseline(mut self, is_chosen: impl Fn(&CaseResults) -> bool) -> Baseline {
        for cell in &mut self.cells {
            cell.filtered_out = !is_chosen(cell);
        }
        Baseline { origin: self.origin, cells: self.cells }
    }

    /// How many trials ended with each status.
    pub fn totals(&self) -> Totals {
        self.cells.iter().flat_map(|cell| cell.statuses.iter().copied()).collect()
    }
}

fn cells(trials: &[SummaryTrial]) -> Vec<CaseResults> {
    let repeats = grouped(trials, |t| {
        (&t.suite, &t.case, &t.harness, t.requested_runtime(), t.requested_model())
    });
    let cell = |repeats: Vec<&SummaryTrial>| {
        let first = repeats[0];
        let swapped = repeats.iter().find(|trial| {
            trial.model != trial.requested_model() || trial.runtime != trial.requested_runtime()
        });
        CaseResults {
            suite: first.suite.clone(),
            case: first.case.clone(),
            setup: Setup {
                harness: first.harness.clone(),
                runtime: first.requested_runtime().to_owned(),
                model: first.requested_model().to_owned(),
            },
            statuses: repeats.iter().map(|trial| trial.status).collect(),
            runtime_version: repeats.iter().find_map(|trial| trial.runtime_version.clone()),
            served_by: swapped.map(|trial| match trial.runtime == trial.requested_runtime() {
                true => trial.model.clone(),
                false => format!("{} on {}", trial.model, trial.runtime),
            }),
            filtered_out: false,
            trials: repeats.iter().map(|trial| trial.id.clone()).collect(),
            tags: first.tags.clone(),
        }
    };
    repeats.into_iter().map(cell).collect()
}
