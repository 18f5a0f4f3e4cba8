//! A run's progress, on stderr: bars on a terminal, and plain lines elsewhere.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use proofmark_engine::Progress;
use proofmark_evidence::payload::TrialFinished;
use proofmark_evidence::{Status, Totals};
use proofmark_report::counted;
use proofmark_report::render::text::{clip, printable};

use crate::console;

/// More running trials than this are counted, but get no line of their own.
const SPINNERS: usize = 12;

/// Shows one run's progress.
#[derive(Default)]
pub struct Display {
    bars: Option<Bars>,
    totals: Totals,
    planned: usize,
}

struct Bars {
    all: MultiProgress,
    overall: ProgressBar,
    running: HashMap<String, ProgressBar>,
}

impl Display {
    /// Takes the run's next step.
    pub fn show(&mut self, progress: Progress<'_>) {
        match progress {
            Progress::RunStarted { run, trials } => {
                console::note(&format!(
                    "run {}: {trials} {}",
                    run.id(),
                    if trials == 1 { "trial" } else { "trials" }
                ));
                self.planned = trials;
                self.bars = std::io::stderr().is_terminal().then(|| Bars::new(trials));
            }
            Progress::RoundAdded { reason, trials } => {
                self.line(&format!("{reason}\nadding {}", counted(trials, "trial")));
                self.planned += trials;
                self.bars.iter().for_each(|bars| bars.overall.inc_length(trials as u64));
            }
            Progress::Reused { carried, regraded } => {
                let left = self.planned.saturating_sub(carried + regraded);
                self.line(&format!("{carried} reused, {regraded} regraded, {left} to run"))
            }
            Progress::Warning(message) => self.line(&format!("warning: {message}")),
            Progress::TrialStarted { id } => self.bars.iter_mut().for_each(|bars| bars.start(id)),
            Progress::Spending(line) | Progress::Preparing(line) => self.line(&printable(line)),
            Progress::TrialRetried { id, result } => {
                self.bars.iter_mut().for_each(|bars| bars.remove(id));
                let reason = clip(result.reason.as_deref().unwrap_or_default(), 200);
                self.line(&format!(
                    "retrying {id}, since attempt {} was `{}`: {reason}",
                    result.attempt, result.status
                ));
            }
            Progress::TrialFinished { id, result } => {
                self.totals.add(result.status);
                self.bars.iter_mut().for_each(|bars| bars.finish(id, self.totals));
                let routine = result.status == Status::Cancelled
                    || (result.status == Status::Pass
                        && (self.bars.is_some() || result.recorded.is_some()));
                if !routine {
                    self.line(&finish_line(
                        (self.totals.trials(), self.planned as u64),
                        id,
                        result,
                    ));
                }
            }
        }
    }

    fn line(&self, text: &str) {
        match &self.bars {
            Some(bars) => bars.all.suspend(|| console::note(text)),
            None => console::note(text),
        }
    }
}

impl Bars {
    fn new(trials: usize) -> Self {
        let all = MultiProgress::new();
        let overall = all.add(
            ProgressBar::new(trials as u64)
                .with_style(style("{bar:30} {pos}/{len} {elapsed} {wide_msg}")),
        );
        overall.enable_steady_tick(Duration::from_millis(250));
        Self { all, overall, running: HashMap::new() }
    }

    fn start(&mut self, id: &str) {
        if self.running.len() < SPINNERS {
            let spinner = self.all.add(
                ProgressBar::new_spinner().with_style(style("{spinner} {elapsed:>4} {wide_msg}")),
            );
            spinner.set_message(printable(id));
            spinner.enable_steady_tick(Duration::from_millis(250));
            self.running.insert(id.to_owned(), spinner);
        }
    }

    fn remove(&mut self, id: &str) {
        if let Some(spinner) = self.running.remove(id) {
            spinner.finish_and_clear();
            self.all.remove(&spinner);
        }
    }

    fn finish(&mut self, id: &str, totals: Totals) {
        self.remove(id);
        self.overall.set_message(totals.to_string());
        self.overall.inc(1);
    }
}

impl Drop for Bars {
    fn drop(&mut self) {
        self.overall.finish_and_clear();
    }
}

/// The line for an attempt that has ended, with how many trials have.
pub fn finish_line((done, planned): (u64, u64), id: &str, result: &TrialFinished) -> String {
    let seconds = result.duration_ms as f64 / 1000.0;
    format!("[{done}/{planned}] {:<11} {seconds:>6.2}s  {id}", result.status)
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates are fixed")
}
