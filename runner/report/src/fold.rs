//! Folds a log into one record a trial.

use std::collections::HashMap;

use proofmark_evidence::payload::{SpecFile, TrialFinished, TrialStarted};
use proofmark_evidence::{
    Blobs, Error, Event, Kind, Payload, RunDir, Scan, Status, Totals, Usage, scan,
};
use serde::Deserialize;
use serde_json::Value;

#[derive(Debug)]
pub struct Run {
    pub id: String,
    pub command: String,
    /// The command with the options that chose its trials.
    pub command_line: String,
    pub options: Value,
    /// With their digests only.
    pub specs: Vec<SpecFile>,
    /// RFC 3339.
    pub started: String,
    pub started_micros: i64,
    /// How many trials the run planned; more than `trials` holds if it was killed.
    pub planned: u64,
    /// In the order of the plan.
    pub trials: Vec<TrialRecord>,
    pub totals: Totals,
    pub scan: Scan,
}

impl Run {
    pub fn is_probe(&self) -> bool {
        self.command == "probe"
    }

    pub fn is_sealed(&self) -> bool {
        self.scan.seal.is_some()
    }

    /// What a reader must know about a run that did not finish.
    pub fn caveat(&self) -> Option<String> {
        let finished = self.totals.trials() - self.totals.cancelled;
        (!self.is_sealed()).then(|| {
            format!("This run is unfinished and has no seal: {finished} of {} trials ended, and only its chain was checked.", self.planned)
        })
    }
}

/// A trial's last attempt.
#[derive(Debug)]
pub struct TrialRecord {
    pub id: String,
    pub start: TrialStarted,
    pub end: TrialFinished,
    pub started_micros: Option<i64>,
    pub finished_micros: Option<i64>,
    pub warnings: Vec<String>,
}

/// Enough to notice a problem; the log has them all.
const WARNINGS_KEPT: usize = 10;

pub(crate) struct Fold {
    blobs: Blobs,
    opening: Opening,
    started: (String, i64),
    trials: HashMap<String, TrialRecord>,
}

#[derive(Default, Deserialize)]
struct Opening {
    run: String,
    command: String,
    trials: u64,
    options: Value,
    specs: Vec<SpecFile>,
}

impl Opening {
    fn command_line(&self) -> String {
        let flags = [
            ("runtimes", "runtime"),
            ("models", "model"),
            ("sandbox", "sandbox"),
            ("repeats", "repeats"),
            ("filters", "filter"),
        ];
        let given = flags.into_iter().filter_map(|(key, flag)| {
            let value = match &self.options[key] {
                Value::Null => return None,
                Value::Array(items) => items
                    .iter()
                    .filter_map(Value::as_str)
                    .collect::<Vec<_>>()
                    .join(if key == "filters" { " --filter " } else { "," }),
                Value::String(text) => text.clone(),
                other => other.to_string(),
            };
            (!value.is_empty()).then(|| format!(" --{flag} {value}"))
        });
        format!("proofmark {}{}", self.command, given.collect::<String>())
    }
}

impl Fold {
    pub fn new(blobs: Blobs) -> Self {
        Self {
            blobs,
            opening: Opening::default(),
            started: Default::default(),
            trials: HashMap::new(),
        }
    }

    pub fn run_id(&self) -> &str {
        &self.opening.run
    }

    /// Returns the attempt that the event belongs to.
    pub fn add(&mut self, event: &Event<'_>) -> Result<Option<u32>, Error> {
        let kind = event.known_kind();
        let Some(id) = event.trial() else {
            if kind == Some(Kind::RunStarted) {
                self.opening =
                    serde_json::from_value(event.inflated_data(&self.blobs)?).unwrap_or_default();
                self.opening.specs.iter_mut().for_each(|spec| spec.resolved = Value::Null);
                self.started = (event.ts.to_owned(), event.unix_micros().unwrap_or_default());
            }
            return Ok(None);
        };
        let matters =
            matches!(kind, Some(Kind::TrialStarted | Kind::TrialFinished | Kind::Warning));
        let payload = if matters { event.payload(&self.blobs)? } else { None };
        match (payload, self.trials.get_mut(id)) {
            (Some(Payload::TrialStarted(start)), _) => {
                let end = unfinished(&start);
                let record = TrialRecord {
                    id: id.into(),
                    start,
                    end,
                    started_micros: event.unix_micros(),
                    finished_micros: None,
                    warnings: Vec::new(),
                };
                self.trials.insert(id.to_owned(), record);
            }
            (Some(Payload::TrialFinished(end)), Some(record)) => {
                (record.end, record.finished_micros) = (end, event.unix_micros())
            }
            (Some(Payload::Warning(warning)), Some(record))
                if record.warnings.len() < WARNINGS_KEPT =>
            {
                let line =
                    format!("{}: {}", warning.code, crate::text::clip(&warning.message, 500));
                if !record.warnings.contains(&line) {
                    record.warnings.push(line);
                }
            }
            _ => {}
        }
        Ok(self.trials.get(id).map(|record| record.start.attempt))
    }

    pub fn finish(self, scan: Scan) -> Run {
        let mut trials: Vec<TrialRecord> = self.trials.into_values().collect();
        trials.sort_by_key(|trial| trial.start.index);
        let (started, started_micros) = self.started;
        let command_line = self.opening.command_line();
        let Opening { command, trials: planned, options, specs, .. } = self.opening;
        Run {
            id: scan.run.clone(),
            command,
            command_line,
            options,
            specs,
            started,
            started_micros,
            planned,
            trials,
            totals: scan.totals,
            scan,
        }
    }
}

fn unfinished(start: &TrialStarted) -> TrialFinished {
    TrialFinished {
        status: Status::Cancelled,
        reason: Some("the run ended before this trial did".into()),
        attempt: start.attempt,
        reached_checks: false,
        output: String::new(),
        model: start.model.clone(),
        runtime_version: start.runtime_version.clone(),
        usage: Usage::default(),
        usage_source: None,
        model_requests: 0,
        tool_calls: 0,
        duration_ms: 0,
    }
}

/// The whole answer of a trial's last turn.
pub fn last_answer(run: &RunDir, trial: &str) -> Result<String, Error> {
    let mut answer = String::new();
    scan(run, |event| {
        if event.known_kind() == Some(Kind::TurnFinished)
            && event.trial() == Some(trial)
            && let Some(Payload::TurnFinished(turn)) = event.payload(&run.blobs())?
        {
            answer = turn.output;
        }
        Ok::<_, Error>(())
    })?;
    Ok(answer)
}
