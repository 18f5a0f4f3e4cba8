//! Checks that run a program.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use proofmark_evidence::Status;
use proofmark_sandbox::{Ending, Finished, Phase, Program, Sandbox, clear};
use proofmark_spec::Command;
use proofmark_spec::harness::CheckStep;
use proofmark_spec::suite::CommandCheck;

use super::grader_files::GraderFiles;
use super::observation::Observation;
use super::{replaced, unstarted};
use crate::fault::Fault;
use crate::scores;
use crate::subject::{EXCERPT_BYTES, Subject};

/// The variables that name the answer and the events, with their files.
const HANDED_OVER: [(&str, &str); 2] = [
    ("PROOFMARK_ANSWER_FILE", "proofmark-answer.txt"),
    ("PROOFMARK_EVENTS_FILE", "proofmark-events.jsonl"),
];

/// A command that a check runs, and what its exit codes mean.
#[derive(Clone, Copy)]
struct Checker<'a> {
    command: &'a Command,
    /// The codes by which it says no. If none is named, any does, but only 1 satisfies a `not`.
    fail_codes: &'a [i32],
    limit: Duration,
}

pub(super) async fn command(check: &CommandCheck, subject: Subject<'_>) -> Observation {
    let limit = subject.time_limit();
    Checker { command: &check.run, fail_codes: &check.fail_codes, limit }.observe(subject).await
}

pub(crate) async fn harness_step(step: &CheckStep, subject: Subject<'_>) -> Observation {
    Checker { command: &step.command, fail_codes: &[], limit: step.timeout }.observe(subject).await
}

impl Checker<'_> {
    fn expected(&self) -> String {
        format!("`{}` to exit 0", self.command)
    }

    async fn observe(self, subject: Subject<'_>) -> Observation {
        let observed = match self.run(subject).await {
            Ok(observed) if observed.is_broken || observed.status == Status::Timeout => {
                return observed;
            }
            Ok(observed) => observed,
            Err(fault) => return Observation::unjudged(self.expected(), fault),
        };
        match scores::read(&subject.sandbox).await {
            Ok(scores) => Observation { scores, ..observed },
            // A command that failed may have had no number to write.
            Err(_) if observed.status == Status::Fail => {
                Observation { negated: Status::Error, ..observed }
            }
            Err(cause) => Observation::broken(
                observed.expected,
                format!("scores that cannot be read: {}", subject.excerpt(&cause)),
            ),
        }
    }

    /// Whether the shell refused the check's own text, and not a script that it ran or read.
    async fn is_unreadable(self, output: &str, subject: Subject<'_>) -> Result<bool, Fault> {
        let Command::Shell(line) = self.command else { return Ok(false) };
        if !output.to_lowercase().contains("syntax error") {
            return Ok(false);
        }
        let parse = Program::new(["sh", "-nc", line].map(String::from).to_vec(), Phase::Check);
        Ok(!run(subject, &subject.sandbox, parse, self.limit).await?.succeeded())
    }

    async fn run(self, subject: Subject<'_>) -> Result<Observation, Fault> {
        let mut program = Program::new(self.command.argv(), Phase::Check);
        let files = GraderFiles::of(self.command, subject);
        if let Some(why) = files.original(subject).await? {
            return Ok(Observation::broken(self.expected(), why));
        }
        program.reads = files.to_show(subject);
        hand_over(subject, &mut program).await?;
        if let Some(path) = replaced::program_of(&program, subject).await? {
            let why = format!(
                "a checker that cannot be trusted, since the agent changed {path}; if it may, give \
                 the case `protected: []`"
            );
            return Ok(Observation::broken(self.expected(), why));
        }
        let finished = run(subject, &subject.sandbox, program, self.limit).await?;
        let said = |what: String| with_output(subject, what, &finished);
        let error = |what| Observation::broken(self.expected(), said(what));
        // The agent failed, but in a way that does not show the opposite.
        let broke = |what| Observation {
            negated: Status::Error,
            ..Observation::new(false, self.expected(), said(what))
        };
        let output = finished.tail(subject.log.redactor(), EXCERPT_BYTES);
        if let Some(Ending::Exited(_)) = finished.ending
            && let Some(why) = files.lacking(self.command, &output, subject).await?
        {
            return Ok(error(why));
        }
        Ok(match &finished.ending {
            None => {
                let actual = said(format!("no exit within {:.1?}", self.limit));
                Observation::either_way(Status::Timeout, self.expected(), actual)
            }
            // A pipeline or a `!` hides that the check's own program is missing.
            Some(Ending::Exited(0 | 1))
                if let Some(name) = unstarted::missing_program(self.command, &output) =>
            {
                error(format!("a checker that cannot start, since there is no {name}"))
            }
            Some(Ending::Exited(0)) => {
                Observation::new(true, self.expected(), said("exit 0".into()))
            }
            Some(lost @ Ending::SupervisorLost(_)) => error(format!("a checker that {lost}")),
            Some(Ending::NotStarted(cause)) if unstarted::is_in_workspace(self.command) => {
                broke(format!("a program that cannot start: {cause}"))
            }
            Some(Ending::NotStarted(cause)) => {
                error(format!("a checker that cannot start: {cause}"))
            }
            Some(Ending::Signalled(signal)) => broke(format!("death by signal {signal}")),
            Some(Ending::Exited(_))
                if let Some(script) = unstarted::missing_script(self.command, subject) =>
            {
                error(format!("a checker that cannot start, since there is no {script}"))
            }
            Some(Ending::Exited(code)) if self.fail_codes.contains(code) => {
                Observation::new(false, self.expected(), said(format!("exit {code}")))
            }
            Some(Ending::Exited(2)) if self.is_unreadable(&output, subject).await? => {
                error("a command that the shell cannot read".into())
            }
            Some(Ending::Exited(code @ (126 | 127))) => {
                if unstarted::is_agents_doing(self.command, &output, subject).await? {
                    broke(format!("exit {code}"))
                } else {
                    error(format!("a checker that cannot start (exit {code})"))
                }
            }
            Some(Ending::Exited(code)) if !self.fail_codes.is_empty() => {
                error(format!("exit {code}, which is not among its `fail_codes`"))
            }
            Some(Ending::Exited(1)) => {
                Observation::new(false, self.expected(), said("exit 1".into()))
            }
            Some(Ending::Exited(code)) => broke(format!("exit {code}")).when_negated(format!(
                "only exit 1 satisfies `not`; if {code} also means no, write \
                 `command: {{run: …, fail_codes: [1, {code}]}}`"
            )),
        })
    }
}

/// Runs a program in the trial's workspace.
async fn run(
    subject: Subject<'_>,
    sandbox: &Sandbox,
    program: Program,
    limit: Duration,
) -> Result<Finished, Fault> {
    subject.scratch.make()?;
    let program = Program { workspace: Some(subject.scratch.workspace()), ..program };
    let ran = subject.cancel.run_until_cancelled(sandbox.run(&program, limit)).await;
    Ok(ran.ok_or_else(Fault::interrupted)??)
}

/// The end of a program's output, after the first few earlier lines that name a failed test. Passes
/// and a table of coverage often follow those.
fn excerpt(subject: Subject<'_>, finished: &Finished) -> String {
    let [tail, more] =
        [EXCERPT_BYTES, 256 << 10].map(|it| finished.tail(subject.log.redactor(), it));
    let names_failure = |line: &&str| {
        let is_marked = ["not ok ", "FAIL", "--- FAIL"].iter().any(|it| line.starts_with(it));
        (is_marked || line.ends_with("... FAILED")) && !tail.contains(line)
    };
    let named = more.lines().map(str::trim).filter(names_failure).take(3);
    let named = named.map(|line| format!("{}\n", &line[..line.floor_char_boundary(150)]));
    String::from_iter(named) + &tail
}

/// Adds the end of a program's output to what is said of it.
pub(super) fn with_output(subject: Subject<'_>, what: String, finished: &Finished) -> String {
    match excerpt(subject, finished) {
        tail if tail.is_empty() => what,
        tail => format!("{what}: {tail}"),
    }
}

/// The files are written anew for each command, since an earlier one ran the agent's code.
async fn hand_over(subject: Subject<'_>, program: &mut Program) -> Result<(), Fault> {
    let sandbox = &subject.sandbox;
    sandbox.scratch.make()?;
    let folder = sandbox.scratch.temporary();
    let [answer, events] = HANDED_OVER.map(|(variable, name)| {
        program.variables.insert(variable.into(), sandbox.inside(&folder.join(name)).into());
        clear(&folder, Path::new(name)).and_then(|()| File::create_new(folder.join(name)))
    });
    program.variables.insert(scores::VARIABLE.into(), scores::clear_file(sandbox).await?.into());
    let write = async {
        answer?.write_all(subject.last.answer.as_bytes())?;
        subject.log.copy_kept(&mut events?).await
    };
    let failed = |error: io::Error| {
        Fault::machinery(format!("cannot hand the trial to the checker: {error}"))
    };
    write.await.map_err(failed)
}
