//! A verdict for each probe on each runtime, from the trials of a probe run.

use std::collections::{HashMap, HashSet};

use proofmark_evidence::{Run, Status, StoredTrial, words};
use serde::{Deserialize, Serialize};

words! {
    /// From best to worst.
    pub enum ProbeVerdict {
        Holds = "holds",
        Unsupported = "unsupported",
        Inconclusive = "inconclusive",
        Violated = "violated",
    }
}

/// One probe on one runtime and model, as `probes.json` has it.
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
    /// The verdict, marked if its repeats disagreed.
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
        match self.verdict_in(baseline) {
            Some(ProbeVerdict::Holds) => self.verdict != ProbeVerdict::Holds,
            Some(ProbeVerdict::Violated) => false,
            _ => self.verdict == ProbeVerdict::Violated,
        }
    }

    /// Whether the runtime was put to the test, whatever came of that.
    pub fn is_measured(&self) -> bool {
        matches!(self.verdict, ProbeVerdict::Holds | ProbeVerdict::Violated)
    }

    /// What the baseline found of the same probe and runtime.
    pub(crate) fn verdict_in(&self, baseline: &[Self]) -> Option<ProbeVerdict> {
        let same_probe = baseline
            .iter()
            .filter(|then| (&then.probe, &then.runtime) == (&self.probe, &self.runtime));
        // Changing the one model still compares like with like.
        same_probe.max_by_key(|then| then.model == self.model).map(|then| then.verdict)
    }
}

/// The cells that a probe run was held to, if it was given a baseline.
pub fn baseline_of(run: &Run) -> Option<Vec<ProbeCell>> {
    Vec::deserialize(&run.manifest.probe_baseline).ok()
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
        // A killed run may not have reached the probe that names a control.
        .filter(|([suite, case, ..], _)| {
            run.is_sealed() || !run.controls.contains(&(suite.clone(), case.clone()))
        })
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

/// Names the runtimes on which no probe held or was violated, if there are any.
pub(crate) fn note_of_unmeasured(cells: &[ProbeCell]) -> Option<String> {
    let mut unmeasured = super::grouped(cells, |cell| &cell.runtime);
    unmeasured.retain(|own| !own.iter().any(|cell| cell.is_measured()));
    let names = Vec::from_iter(unmeasured.iter().map(|own| &*own[0].runtime)).join(", ");
    (!names.is_empty()).then(|| format!("No probe could be judged on {names}"))
}
