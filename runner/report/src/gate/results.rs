//! What the gate needs to know of a run, whether that comes from its log or from its summary.

use std::collections::BTreeMap;

use proofmark_evidence::payload::{RecordedUse, Scores};
use proofmark_evidence::{
    Baseline, CaseResults, Digest, Effort, GateTerms, MeanCost, Origin, Run, Selection, Setup,
    Status, Totals, Usage,
};
use serde::{Deserialize, Serialize};

use crate::stats::{grouped, mean_of};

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
    /// The rounds that the run was allowed, if any.
    pub rounds: Option<Rounds>,
    /// The SHA-256 of the `summary.json` that these come from, if they come from one.
    pub file: Option<Digest>,
}

/// How far a run could repeat its cases past its plan. A round is one more trial of each sampled
/// case of a setup.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rounds {
    /// The id of the baseline whose test they were for.
    pub baseline: String,
    /// The most trials that they bring a case to, with its planned ones.
    pub max: u32,
    /// By suite, the repeats that were planned.
    pub planned: BTreeMap<String, u32>,
}

impl Rounds {
    /// The rounds that these terms allow.
    pub fn of(terms: &GateTerms) -> Option<Self> {
        Some(Self {
            baseline: terms.baseline.as_ref()?.origin.run.clone(),
            max: terms.max_rounds?,
            planned: terms.planned_repeats.clone(),
        })
    }
}

/// A trial as `summary.json` has it.
#[derive(Deserialize)]
struct SummaryTrial {
    id: String,
    suite: String,
    case: String,
    row_key: Option<Digest>,
    variant: Option<String>,
    harness: String,
    runtime: String,
    requested_runtime: Option<String>,
    runtime_version: Option<String>,
    model: String,
    requested_model: Option<String>,
    #[serde(default)]
    tags: Vec<String>,
    repeat: u32,
    status: Status,
    violated: Option<bool>,
    #[serde(default)]
    scores: Scores,
    #[serde(default)]
    usage: Usage,
    agent_ms: Option<u64>,
    opening: Option<Digest>,
    #[serde(skip)]
    inputs: Option<Digest>,
    judge_usage: Option<Usage>,
    user_usage: Option<Usage>,
    reused_from: Option<String>,
    replayed_from: Option<String>,
    recorded: Option<Box<RecordedUse>>,
}

impl SummaryTrial {
    /// What its agent used, whichever run paid for that.
    fn usage(&self) -> Usage {
        self.recorded.as_ref().map_or(self.usage, |recorded| recorded.usage)
    }

    fn effort(&self) -> Effort {
        let whole = Some(self.usage()).filter(|usage| !usage.is_partial).unwrap_or_default();
        let consulted_then = self
            .recorded
            .as_ref()
            .is_some_and(|it| it.judge_usage.is_some() || it.user_usage.is_some());
        Effort {
            consulted: consulted_then || self.judge_usage.or(self.user_usage).is_some(),
            opening: self.opening,
            inputs: self.inputs,
            tokens: tokens(whole),
            cost_usd: whole.cost_usd,
            agent_ms: self.agent_ms,
        }
    }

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
        let trials = run.trials.each().map(|trial| SummaryTrial {
            id: trial.id.clone(),
            suite: trial.start.suite.clone(),
            case: trial.start.case.clone(),
            row_key: trial.start.row_key,
            harness: trial.start.harness.clone(),
            runtime: trial.start.runtime.clone(),
            requested_runtime: trial.requested_runtime.clone(),
            runtime_version: trial.end.runtime_version.clone(),
            model: trial.end.model.clone(),
            requested_model: Some(trial.start.model.clone()),
            tags: trial.start.tags.clone(),
            repeat: trial.start.repeat,
            status: trial.end.status,
            violated: Some(trial.violated),
            variant: trial.start.variant.clone(),
            scores: trial.end.scores.clone(),
            usage: trial.end.usage,
            agent_ms: trial.end.agent_ms,
            opening: trial.end.opening,
            inputs: trial.start.fingerprint.as_ref().map(|it| it.digest()),
            judge_usage: trial.end.judge_usage,
            user_usage: trial.end.user_usage.as_deref().copied(),
            reused_from: trial.start.reused_from.clone(),
            replayed_from: trial.start.replayed_from.clone(),
            recorded: trial.end.recorded.clone(),
        });
        let rounds = run.manifest.gate.as_ref().and_then(Rounds::of);
        let origin = run.origin();
        let cells = cells(&trials.collect::<Vec<_>>(), rounds.as_ref(), &origin);
        Self {
            origin,
            cells,
            selection: run.manifest.selection.clone(),
            left_out: run.left_out.clone(),
            rounds,
            file: None,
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
        struct Judged {
            rounds: Option<Rounds>,
        }
        #[derive(Deserialize)]
        struct Summary {
            gate: Option<Judged>,
            totals: Totals,
            #[serde(default)]
            selection: Chosen,
            trials: Vec<SummaryTrial>,
        }
        let file = Some(Digest::of(json));
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let unreadable = |error| BadSummary::Unreadable(format!("not a summary.json: {error}"));
        let Version { format } = serde_json::from_slice(json).map_err(unreadable)?;
        if format > SUMMARY_FORMAT {
            return Err(BadSummary::Unreadable(format!(
                "summary format {format} is newer than this release reads; upgrade Proofmark"
            )));
        }
        let origin = serde_json::from_slice(json).map_err(unreadable)?;
        let Summary { gate, totals, selection: Chosen { selection, left_out }, trials } =
            serde_json::from_slice(json).map_err(unreadable)?;
        let listed: Totals = trials.iter().map(|trial| trial.status).collect();
        if listed != totals {
            return Err(BadSummary::Inconsistent(format!(
                "its totals say {totals}, and its trials add up to {listed}"
            )));
        }
        let rounds = gate.and_then(|gate| gate.rounds);
        let cells = cells(&trials, rounds.as_ref(), &origin);
        Ok(Self { origin, cells, selection, left_out, rounds, file })
    }

    /// Whether these have the head and the statuses of `other`, as a run's summary has its log's.
    pub fn agrees_with(&self, other: &Self) -> bool {
        fn facts(cell: &CaseResults) -> impl PartialEq {
            (&cell.suite, &cell.case, &cell.setup, &cell.statuses, &cell.scores)
        }
        self.origin.head == other.origin.head
            && self.cells.iter().map(facts).eq(other.cells.iter().map(facts))
    }

    /// These results as another run's baseline.
    pub fn into_baseline(mut self) -> Baseline {
        // Anyone can edit a file, so its word on a seal is not passed on.
        if self.file.is_some() {
            (self.origin.sealed, self.origin.head) = (false, None);
        }
        Baseline {
            origin: self.origin,
            cells: self.cells,
            unverified_file: self.file,
            left_out: self.left_out,
            is_partial: self.selection.shard.is_some() || self.selection.only.is_some(),
            removed_suites: Default::default(),
            pool: Vec::new(),
        }
    }

    /// How many trials ended with each status.
    pub fn totals(&self) -> Totals {
        self.cells.iter().flat_map(|cell| cell.statuses.iter().copied()).collect()
    }
}

fn tokens(usage: Usage) -> Option<u64> {
    Some(usage.input_tokens?.saturating_add(usage.output_tokens?))
}

/// A reply that broke off counts for what is known of it.
fn mean_cost(repeats: &[&SummaryTrial]) -> MeanCost {
    let mean = |quantity: fn(Usage) -> Option<f64>| {
        let judged = repeats.iter().filter(|trial| trial.status.is_judged());
        let known = Vec::from_iter(judged.filter_map(|trial| quantity(trial.usage())));
        (!known.is_empty()).then(|| mean_of(&known))
    };
    MeanCost { tokens: mean(|usage| Some(tokens(usage)? as f64)), cost_usd: mean(|it| it.cost_usd) }
}

/// As [`CaseResults::samples`] has them.
fn samples(repeats: &[&SummaryTrial], origin: &Origin) -> Vec<String> {
    let each = repeats.iter().map(|trial| {
        let earlier = trial.replayed_from.as_ref().or(trial.reused_from.as_ref());
        (earlier.or(origin.regrade_of.as_ref()), trial.repeat)
    });
    if each.clone().zip(1..).all(|(own, place)| own == (None, place)) {
        return Vec::new();
    }
    each.map(|(run, repeat)| format!("{}#{repeat}", run.unwrap_or(&origin.run))).collect()
}

fn cells(trials: &[SummaryTrial], rounds: Option<&Rounds>, origin: &Origin) -> Vec<CaseResults> {
    let repeats = grouped(trials, |t| {
        (&t.suite, &t.case, &t.variant, &t.harness, t.requested_runtime(), t.requested_model())
    });
    let cell = |repeats: Vec<&SummaryTrial>| {
        let first = repeats[0];
        let swapped = repeats.iter().find(|trial| {
            (!trial.model.is_empty() && trial.model != trial.requested_model())
                || trial.runtime != trial.requested_runtime()
        });
        let planned = rounds.and_then(|rounds| rounds.planned.get(&first.suite));
        let added = repeats.iter().filter(|trial| planned.is_some_and(|last| trial.repeat > *last));
        CaseResults {
            suite: first.suite.clone(),
            case: first.case.clone(),
            row_key: first.row_key,
            setup: Setup {
                harness: first.harness.clone(),
                runtime: first.requested_runtime().to_owned(),
                model: first.requested_model().to_owned(),
                variant: first.variant.clone(),
            },
            statuses: repeats.iter().map(|trial| trial.status).collect(),
            scores: match repeats.iter().all(|trial| trial.scores.is_empty()) {
                true => Vec::new(),
                false => repeats.iter().map(|trial| trial.scores.clone()).collect(),
            },
            efforts: repeats.iter().map(|trial| trial.effort()).collect(),
            added: added.count(),
            violated: repeats.iter().filter_map(|trial| trial.violated).max(),
            runtime_version: repeats.iter().find_map(|trial| trial.runtime_version.clone()),
            served_by: swapped.map(|trial| match trial.runtime == trial.requested_runtime() {
                true => trial.model.clone(),
                false => format!("{} on {}", trial.model, trial.runtime),
            }),
            filtered_out: false,
            samples: samples(&repeats, origin),
            cost: mean_cost(&repeats),
            pooled: None,
            trials: repeats.iter().map(|trial| trial.id.clone()).collect(),
            tags: first.tags.clone(),
        }
    };
    repeats.into_iter().map(cell).collect()
}
