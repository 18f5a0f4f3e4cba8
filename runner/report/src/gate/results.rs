//! What the gate needs to know of a run, whether that comes from its log or from its summary.

use std::collections::{BTreeMap, BTreeSet};

use proofmark_evidence::{Digest, Run, Status, Totals};
use serde::{Deserialize, Serialize};

use crate::statistics::{Score, Setup, grouped};

/// A baseline is stored in this form, in the first event of the run that is held to it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Results {
    #[serde(flatten)]
    pub origin: Origin,
    pub cells: Vec<Cell>,
    #[serde(skip)]
    pub selection: Selection,
}

/// Which run it was, and what went into it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Origin {
    pub run: String,
    /// False for a run that was interrupted or killed.
    #[serde(default = "sealed_unless_stated")]
    pub sealed: bool,
    /// The SHA-256 of the log's last line.
    pub head: Option<Digest>,
    pub runner_version: Option<String>,
    pub sandbox: Option<String>,
    /// Its model replies were those of an earlier run.
    #[serde(default)]
    pub replayed: bool,
    /// The run whose stored answers it judged again.
    pub regrade_of: Option<String>,
    /// The SHA-256 of each spec, by its path from where the run was started.
    #[serde(default)]
    pub specs: BTreeMap<String, String>,
}

fn sealed_unless_stated() -> bool {
    true
}

/// How a run narrowed its suites. The names are those in the first event's `options`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    pub harnesses: Vec<String>,
    pub runtimes: Vec<String>,
    pub models: Vec<String>,
    pub filters: Vec<String>,
    pub tags: Vec<String>,
    pub shard: Option<Shard>,
    /// The ids of the trials that were run again.
    pub only: Option<BTreeSet<String>>,
    /// By suite, the cases that exist and that have no trial here.
    pub left_out: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    /// From 1.
    pub index: u64,
    pub count: u64,
}

/// The repeats of one case on one setup.
#[derive(Debug, Serialize, Deserialize)]
pub struct Cell {
    pub suite: String,
    pub case: String,
    /// With the model that was asked for.
    #[serde(flatten)]
    pub setup: Setup,
    pub statuses: Vec<Status>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime_version: Option<String>,
    /// What answered, where that was another model or runtime.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub served_by: Option<String>,
    /// For a baseline: the new run's filters or tags would not have chosen it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub filtered_out: bool,
    #[serde(skip)]
    pub trials: Vec<String>,
    #[serde(skip)]
    pub tags: Vec<String>,
}

impl Cell {
    pub fn totals(&self) -> Totals {
        self.statuses.iter().copied().collect()
    }

    pub fn score(&self) -> Score {
        Score::of(self.totals())
    }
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

#[derive(Debug)]
pub enum BadSummary {
    Unreadable(String),
    /// It is a summary, and has lost trials or been changed.
    Inconsistent(String),
}

impl Results {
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
        Self { origin: Origin::of(run), cells, selection: Selection::of(run) }
    }

    pub fn of_summary(json: &[u8]) -> Result<Self, BadSummary> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        #[derive(Deserialize)]
        struct Summary {
            totals: Totals,
            #[serde(default)]
            selection: Selection,
            trials: Vec<SummaryTrial>,
        }
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let unreadable = |error| BadSummary::Unreadable(format!("not a summary.json: {error}"));
        let Version { format } = serde_json::from_slice(json).map_err(unreadable)?;
        if format > crate::summary::FORMAT {
            return Err(BadSummary::Unreadable(format!(
                "summary format {format} is newer than this release reads; upgrade Proofmark"
            )));
        }
        let origin = serde_json::from_slice(json).map_err(unreadable)?;
        let Summary { totals, selection, trials } =
            serde_json::from_slice(json).map_err(unreadable)?;
        let listed: Totals = trials.iter().map(|trial| trial.status).collect();
        if listed != totals {
            return Err(BadSummary::Inconsistent(format!(
                "its totals say {totals}, and its trials add up to {listed}"
            )));
        }
        Ok(Self { origin, cells: cells(&trials), selection })
    }

    pub fn totals(&self) -> Totals {
        self.cells.iter().flat_map(|cell| cell.statuses.iter().copied()).collect()
    }
}

fn cells(trials: &[SummaryTrial]) -> Vec<Cell> {
    let repeats = grouped(trials, |t| {
        (&t.suite, &t.case, &t.harness, t.requested_runtime(), t.requested_model())
    });
    let cell = |repeats: Vec<&SummaryTrial>| {
        let first = repeats[0];
        let swapped = repeats.iter().find(|trial| {
            trial.model != trial.requested_model() || trial.runtime != trial.requested_runtime()
        });
        Cell {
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

impl Origin {
    pub fn of(run: &Run) -> Self {
        let specs = run.specs.iter().map(|spec| (run.relative(&spec.path), spec.sha256.clone()));
        let cited = run.options["cites"]["run"].as_str().map(str::to_owned);
        Self {
            run: run.id.clone(),
            sealed: run.is_sealed(),
            head: Some(run.scan.head),
            runner_version: Some(run.runner_version.clone()),
            sandbox: run.options["sandbox"].as_str().map(str::to_owned),
            replayed: !run.options["replay"].is_null(),
            regrade_of: cited.filter(|_| run.command == "regrade"),
            specs: specs.collect(),
        }
    }
}

impl Selection {
    pub fn of(run: &Run) -> Self {
        // Without options, nothing of a baseline is excused as being outside the selection.
        let chosen = Self::deserialize(&run.options).unwrap_or_default();
        Self { left_out: run.left_out.clone(), ..chosen }
    }
}
