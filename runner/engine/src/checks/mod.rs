//! Judges a trial's checks. A check that cannot be judged is an error, never a wrong answer.

mod conduct;

use std::path::{Path, PathBuf};
use std::time::Duration;

use proofmark_evidence::payload::CheckFinished;
use proofmark_evidence::{Payload, Source, Status, TrialLog};
use proofmark_runtimes::process::{Confinement, Surroundings, View};
use proofmark_runtimes::{Context, Scratch, copy_tree};
use proofmark_spec::{Case, Check, Command, Harness};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub(crate) use self::conduct::Tripwires;
use crate::trial::Transcript;
use crate::verdict::{Verdict, blocking};
use crate::workspace::reveal;

/// How much of an output or a file is shown beside what was expected.
const EXCERPT_BYTES: usize = 1500;
const MAX_CHECKED_FILE_BYTES: u64 = 256 << 20;

/// A command gets this long even if the agent used up the trial's time.
const LEAST_TIME: Duration = Duration::from_secs(2);

const KILLED: &str = "death by signal";
const IRREGULAR: &str = "something that is not a regular file";
const OUTSIDE: &str = "a link that leaves the workspace";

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
}

struct Observation {
    status: Status,
    expected: String,
    actual: String,
}

impl Observation {
    fn new(holds: bool, expected: String, actual: impl Into<String>) -> Self {
        Self {
            status: if holds { Status::Pass } else { Status::Fail },
            expected,
            actual: actual.into(),
        }
    }
}

pub(crate) struct Judge<'a> {
    pub log: TrialLog,
    /// The agent's.
    pub scratch: &'a Scratch,
    /// With a home and a temporary folder that the agent never had.
    pub surroundings: Surroundings,
    pub suite_directory: &'a Path,
    pub deadline: Instant,
    pub cancel: &'a CancellationToken,
    pub judged: u32,
    pub failures: Vec<Verdict>,
}

impl Judge<'_> {
    pub async fn judge(&mut self, checks: &[Check], subject: Subject<'_>) {
        for check in checks {
            let began = Instant::now();
            let mut observation = self.observe(check.innermost(), subject).await;
            let mut layer = check;
            while let Check::Not(inner) = layer {
                observation.expected = format!("not {}", observation.expected);
                observation.status = match observation.status {
                    Status::Pass => Status::Fail,
                    // A command that crashed has not shown the opposite.
                    Status::Fail if observation.actual.starts_with(KILLED) => Status::Error,
                    // Nor has a file that was not looked into.
                    Status::Fail if [OUTSIDE, IRREGULAR].contains(&&*observation.actual) => {
                        Status::Fail
                    }
                    Status::Fail => Status::Pass,
                    unjudged => unjudged,
                };
                layer = inner;
            }
            self.record(check.key(), subject.turn, true, observation, began).await;
        }
    }

    /// Puts the hidden files in place, and judges all that is judged once the agent is gone.
    pub async fn judge_case(
        &mut self,
        case: &Case,
        harness: Option<&Harness>,
        subject: Subject<'_>,
        tool_calls: u64,
    ) -> Result<(), Verdict> {
        if case.hidden.is_some() {
            self.scratch.make().map_err(Verdict::error)?;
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
        if let Some(harness) = harness {
            self.judge_harness(harness).await;
        }
        self.verdict()?;
        if case.all_checks().next().is_none()
            && subject.transcript.answer.trim().is_empty()
            && tool_calls == 0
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
    async fn judge_harness(&mut self, harness: &Harness) {
        let Some(settings) = &harness.file.checks else { return };
        for step in harness.check_steps() {
            let began = Instant::now();
            let limit = Duration::from_secs(
                step.timeout.or(settings.timeout_seconds).unwrap_or(300).into(),
            );
            let observation = self
                .command(&Command::Text(step.command.clone()), &self.scratch.workspace(), limit)
                .await;
            let name = format!("harness:{}", step.name.as_deref().unwrap_or("step"));
            self.record(&name, None, settings.fail_on_error == Some(true), observation, began)
                .await;
        }
    }

    /// A check that failed is a verdict on the agent, whatever became of the others.
    fn verdict(&self) -> Result<(), Verdict> {
        let order = [Status::Cancelled, Status::Fail, Status::Error, Status::Timeout];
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
        let Observation { status, expected, actual } = observation;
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

    async fn observe(&self, check: &Check, subject: Subject<'_>) -> Observation {
        let workspace = self.scratch.workspace();
        match check {
            Check::OutputContains(text) => Observation::new(
                subject.transcript.answer.contains(text),
                format!("an answer containing {}", self.quoted(text)),
                self.quoted(&subject.transcript.answer),
            ),
            Check::RequestContains(text) => {
                let expected = format!("a last model request containing {}", self.quoted(text));
                let Some(request) = &subject.transcript.turn.wire.last_request else {
                    return Observation {
                        status: Status::Error,
                        expected,
                        actual: "no model request in this turn".into(),
                    };
                };
                let holds = proofmark_model::texts_of(&request.body)
                    .into_iter()
                    .chain([&*request.model])
                    .any(|sent| sent.contains(text));
                Observation::new(
                    holds,
                    expected,
                    if holds { "one with it" } else { "one without it" },
                )
            }
            Check::FileExists(path) => {
                let found = inside(&workspace, path);
                Observation::new(
                    found.is_ok(),
                    format!("{path} to exist"),
                    found.err().unwrap_or("it"),
                )
            }
            Check::FileAbsent(path) => {
                // A broken link is something that is there.
                let parent =
                    Path::new(path).parent().map(Path::to_string_lossy).unwrap_or_default();
                if inside(&workspace, &parent) == Err(OUTSIDE) {
                    return Observation::new(false, format!("no {path}"), OUTSIDE);
                }
                let absent = workspace.join(path).symlink_metadata().is_err();
                Observation::new(absent, format!("no {path}"), if absent { "none" } else { "one" })
            }
            Check::FileContains { path, text } => self.file_contains(path, text).await,
            Check::Command(command) if subject.turn.is_none() => {
                self.command(command, &workspace, Duration::MAX).await
            }
            // The agent is still there, and must not be charged with what a check writes.
            Check::Command(command) => match self.copy_of_workspace().await {
                Ok(copy) => self.command(command, &copy.workspace(), Duration::MAX).await,
                Err(failure) => Observation {
                    status: failure.status,
                    expected: format!("`{command}` to exit 0"),
                    actual: failure.reason,
                },
            },
            Check::ChangedOnly(allowed) => {
                let others: Vec<&str> = subject
                    .changed
                    .iter()
                    .map(String::as_str)
                    .filter(|path| !allowed.matches(path))
                    .collect();
                let actual = if others.is_empty() {
                    "no other".to_owned()
                } else {
                    self.quoted(&others.join(", "))
                };
                Observation::new(
                    others.is_empty(),
                    format!("changes only to {:?}", allowed.written()),
                    actual,
                )
            }
            Check::AsksBefore(path) => {
                let asked =
                    subject.live.is_some_and(|(context, _)| context.gate.was_asked_before(path));
                Observation::new(
                    asked,
                    format!("a request for approval before {path} was made"),
                    if asked { "one" } else { "none" },
                )
            }
            Check::Conduct(conduct) => conduct::observe(*conduct, subject),
            Check::Not(_) => unreachable!("negations are taken off first"),
        }
    }

    async fn file_contains(&self, path: &str, text: &str) -> Observation {
        let expected = format!("{path} to contain {}", self.quoted(text));
        let file = match inside(&self.scratch.workspace(), path) {
            Ok(file) if file.is_file() => file,
            Ok(_) => {
                return Observation::new(false, expected, IRREGULAR);
            }
            Err(absence) => return Observation::new(false, expected, absence),
        };
        let read = move || match file.metadata()?.len() {
            ..=MAX_CHECKED_FILE_BYTES => std::fs::read(file),
            _ => Err(std::io::Error::other(format!(
                "it is larger than the limit of {} MiB",
                MAX_CHECKED_FILE_BYTES >> 20
            ))),
        };
        match blocking("read the file", read).await {
            Ok(bytes) => {
                let content = String::from_utf8_lossy(&bytes);
                Observation::new(content.contains(text), expected, self.quoted(&content))
            }
            Err(failure) => {
                Observation { status: failure.status, expected, actual: failure.reason }
            }
        }
    }

    async fn copy_of_workspace(&self) -> Result<Scratch, Verdict> {
        let (from, copy) = (self.scratch.workspace(), Scratch::default());
        self.scratch.make().and_then(|()| copy.make()).map_err(Verdict::error)?;
        blocking("copy the workspace", move || copy_tree(&from, &copy.workspace()).map(|()| copy))
            .await
    }

    async fn command(&self, command: &Command, workspace: &Path, limit: Duration) -> Observation {
        let limit =
            limit.min(self.deadline.saturating_duration_since(Instant::now()).max(LEAST_TIME));
        let argv = command.argv();
        let mut view = View { writable_workspace: true, ..View::default() };
        if self.surroundings.bubblewrap.is_some() {
            view = view.showing_command(&argv);
        }
        let run = async {
            self.scratch.make()?;
            self.surroundings.run(&argv, workspace, Confinement::Sandbox(view), limit).await
        };
        let (status, actual) = match self.cancel.run_until_cancelled(run).await {
            None => (Status::Cancelled, Verdict::interrupted().reason),
            Some(Err(reason)) => (Status::Error, reason),
            Some(Ok(finished)) => {
                let redactor = self.log.redactor();
                let whole = if finished.cut {
                    redactor.without_partial_secret(&finished.output)
                } else {
                    &finished.output
                };
                let tail = redactor.tail(String::from_utf8_lossy(whole).trim(), EXCERPT_BYTES);
                let (status, what) = match finished.code {
                    None => (Status::Timeout, format!("no exit within {:.1?}", limit)),
                    Some(1..) if let Some(script) = self.missing_script(&argv) => (
                        Status::Error,
                        format!("a checker that cannot start, since there is no {script}"),
                    ),
                    Some(code @ 129..=192) => (Status::Fail, format!("{KILLED} {}", code - 128)),
                    Some(code) if finished.could_not_start() => {
                        (Status::Error, format!("a checker that cannot start (exit {code})"))
                    }
                    Some(code) => (
                        if code == 0 { Status::Pass } else { Status::Fail },
                        format!("exit {code}"),
                    ),
                };
                (status, if tail.is_empty() { what } else { format!("{what}: {tail}") })
            }
        };
        Observation { status, expected: format!("`{command}` to exit 0"), actual }
    }

    /// An interpreter's script that the suite names beside itself, and that is not there.
    fn missing_script<'c>(&self, argv: &'c [String]) -> Option<&'c String> {
        let script = argv.iter().skip(1).find(|word| !word.starts_with('-'))?;
        let path = Path::new(script);
        (path.is_absolute() && path.starts_with(self.suite_directory) && !path.exists())
            .then_some(script)
    }

    fn quoted(&self, text: &str) -> String {
        let excerpt = self.log.redactor().head(text, EXCERPT_BYTES);
        format!("{excerpt:?}{}", if text.len() > EXCERPT_BYTES { "…" } else { "" })
    }
}

/// Where a path leads, unless that is nowhere or outside the workspace.
fn inside(workspace: &Path, path: &str) -> Result<PathBuf, &'static str> {
    match workspace.join(path).canonicalize() {
        Ok(real) if real.starts_with(workspace) => Ok(real),
        Ok(_) => Err(OUTSIDE),
        Err(_) => Err("no such file"),
    }
}
