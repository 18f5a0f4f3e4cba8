//! Judges a trial's checks. A check that cannot be judged is an error, never a wrong answer.

mod command;
mod conduct;
mod content;
mod observation;
mod observe;
mod reward;
mod rubric;
mod trajectory;

use proofmark_evidence::payload::{CheckFinished, TrialFinished};
use proofmark_evidence::{Payload, Source, Status, TrialLog, Usage};
use proofmark_runtimes::{Context, Descriptor};
use proofmark_sandbox::{Machine, Sandbox, Scratch};
use proofmark_spec::{Case, Check, Harness, Suite};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub(crate) use self::conduct::Tripwires;
use self::observation::Observation;
use crate::models::Models;
use crate::trial::Transcript;
use crate::verdict::{Verdict, blocking};
use crate::workspace::reveal;

/// How much of an output or a file is shown beside what was expected.
const EXCERPT_BYTES: usize = 1500;

/// What checks look at.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    /// `None` for the whole case, once the agent is gone.
    pub turn: Option<u32>,
    pub transcript: &'a Transcript,
    /// `None` for a stored trial.
    pub live: Option<(&'a Context, &'a Tripwires)>,
    /// Known only once the agent is gone.
    pub changed: &'a [String],
    pub ended: Option<&'a TrialFinished>,
}

pub(crate) struct Judge<'a> {
    pub log: TrialLog,
    /// The agent's.
    pub scratch: &'a Scratch,
    /// With a home and a temporary folder that the agent never had.
    pub sandbox: Sandbox,
    pub machine: &'a Machine,
    pub suite: &'a Suite,
    pub case: &'a Case,
    pub row: &'a Descriptor,
    pub models: &'a Models,
    pub deadline: Instant,
    pub cancel: &'a CancellationToken,
    pub judged: u32,
    pub failures: Vec<Verdict>,
    /// What each `judge` check spent.
    pub consulted: Vec<Usage>,
}

impl Judge<'_> {
    pub async fn judge(&mut self, checks: &[Check], subject: Subject<'_>) {
        for check in checks {
            let began = Instant::now();
            let observation = self.observe(check, subject).await;
            self.record(check.key(), subject.turn, true, observation, began).await;
        }
    }

    /// Puts the hidden files in place, and judges all that is judged once the agent is gone.
    pub async fn judge_case(
        &mut self,
        harness: Option<&Harness>,
        subject: Subject<'_>,
    ) -> Result<(), Verdict> {
        let case = self.case;
        if case.hidden.is_some() {
            self.scratch.make()?;
            let (workspace, directory) =
                (self.scratch.workspace(), case.hidden_directory().map(ToOwned::to_owned));
            let files = case.hidden_files().cloned().unwrap_or_default();
            blocking("put the hidden files in place", move || {
                reveal(&workspace, directory.as_deref(), &files)
            })
            .await?;
        }
        self.require(&case.requires, subject).await;
        self.judge(&case.checks, subject).await;
        if let Some(harness) = harness.filter(|harness| !harness.check_steps.is_empty()) {
            Box::pin(self.judge_harness(harness, subject)).await;
        }
        self.verdict()?;
        if case.all_checks().next().is_none()
            && subject.transcript.answer.trim().is_empty()
            && subject.ended.is_none_or(|ended| ended.tool_calls == 0)
        {
            return Err(Verdict::new(
                Status::Fail,
                "the case has no checks, and the agent gave no answer and called no tool",
            ));
        }
        Ok(())
    }

    /// A requirement that is not met says that the trial proved nothing, not that the agent failed.
    async fn require(&mut self, checks: &[Check], subject: Subject<'_>) {
        let before = self.failures.len();
        self.judge(checks, subject).await;
        for failure in
            self.failures[before..].iter_mut().filter(|failure| failure.status == Status::Fail)
        {
            *failure = Verdict::error(format!("a requirement was not met: {}", failure.reason));
        }
    }

    /// The harness's own steps, which fail the trial only under `fail_on_error`.
    async fn judge_harness(&mut self, harness: &Harness, subject: Subject<'_>) {
        for step in &harness.check_steps {
            let began = Instant::now();
            let observation = self.command(&step.command, subject, step.timeout).await;
            let name = format!("harness:{}", step.name);
            self.record(&name, None, step.required, observation, began).await;
        }
    }

    /// A check that failed is a verdict on the agent, whatever became of the others.
    fn verdict(&self) -> Result<(), Verdict> {
        let order =
            [Status::Cancelled, Status::Fail, Status::Error, Status::Timeout, Status::Unsupported];
        let Some(first) = order
            .iter()
            .find_map(|status| self.failures.iter().find(|failure| failure.status == *status))
        else {
            return Ok(());
        };
        let others = (self.failures.len() > 1)
            .then(|| format!(" (and {} more checks did not pass)", self.failures.len() - 1));
        Err(Verdict::new(first.status, format!("{}{}", first.reason, others.unwrap_or_default())))
    }

    async fn record(
        &mut self,
        name: &str,
        turn: Option<u32>,
        required: bool,
        observation: Observation,
        began: Instant,
    ) {
        let Observation { status, expected, actual, .. } = observation;
        let expected = self.log.redactor().head(&expected, EXCERPT_BYTES);
        if status != Status::Pass {
            let place = turn.map(|turn| format!("turn {turn}: ")).unwrap_or_default();
            let reason = format!("{place}{name}: expected {expected}; got {actual}");
            match required {
                true => self.failures.push(Verdict::new(status, reason)),
                false => self.log.warn("harness_check", reason).await,
            }
        }
        let duration_ms = began.elapsed().as_millis() as u64;
        let finished = CheckFinished {
            index: self.judged,
            turn,
            check: name.into(),
            status,
            required,
            expected,
            actual,
            duration_ms,
        };
        self.judged += 1;
        self.log.emit(Source::Runner, Payload::CheckFinished(finished)).await;
    }

    fn excerpt(&self, text: &str) -> String {
        self.log.redactor().head(text, EXCERPT_BYTES)
    }

    fn quoted(&self, text: &str) -> String {
        format!("{:?}{}", self.excerpt(text), if text.len() > EXCERPT_BYTES { "…" } else { "" })
    }
}

/// Whether some check will read the trial's events.
pub(crate) fn reads_events(case: &Case, harness: Option<&Harness>) -> bool {
    harness.is_some_and(|harness| !harness.check_steps.is_empty())
        || case.leaf_checks().any(|check| {
            matches!(check, Check::Command(_) | Check::ToolCalled(_) | Check::ToolOrder(_))
        })
}
