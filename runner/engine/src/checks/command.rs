//! Checks that run a program.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use proofmark_evidence::Status;
use proofmark_sandbox::{Ending, Finished, Phase, Program, Sandbox, Scratch, copy_tree, place};
use proofmark_spec::Command;
use tokio::time::Instant;

use super::{EXCERPT_BYTES, Judge, Observation, Subject};
use crate::verdict::{Verdict, blocking};

/// A check gets this long even if the agent used up the trial's time.
const LEAST_TIME: Duration = Duration::from_secs(2);
/// The variables that name the answer and the events, with their files.
const HANDED_OVER: [(&str, &str); 2] = [
    ("PROOFMARK_ANSWER_FILE", "proofmark-answer.txt"),
    ("PROOFMARK_EVENTS_FILE", "proofmark-events.jsonl"),
];

impl Judge<'_> {
    pub(super) fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now()).max(LEAST_TIME)
    }

    pub(super) async fn command(
        &self,
        command: &Command,
        subject: Subject<'_>,
        limit: Duration,
    ) -> Observation {
        let expected = format!("`{command}` to exit 0");
        let (argv, limit) = (command.argv(), limit.min(self.time_left()));
        let run = async {
            let mut program = Program::new(argv.clone(), Phase::Check);
            self.hand_over(subject, &mut program).await?;
            // While the agent is still there, it must not be charged with what a check writes.
            let copy =
                if subject.turn.is_some() { Some(self.copy_of_workspace().await?) } else { None };
            self.run(&self.sandbox, program, copy.as_ref().unwrap_or(self.scratch), limit).await
        };
        let finished = match run.await {
            Ok(finished) => finished,
            Err(failure) => return Observation::unjudged(expected, failure),
        };
        let said = |what: String| self.with_output(what, &finished);
        let unstarted = |why: String| said(format!("a checker that cannot start{why}"));
        let error = |actual| Observation::either_way(Status::Error, expected.clone(), actual);
        match &finished.ending {
            None => Observation::either_way(
                Status::Timeout,
                expected,
                said(format!("no exit within {limit:.1?}")),
            ),
            Some(lost @ Ending::SupervisorLost(_)) => error(said(format!("a checker that {lost}"))),
            Some(Ending::NotStarted(cause)) => error(unstarted(format!(": {cause}"))),
            Some(Ending::Exited(1..)) if let Some(script) = self.missing_script(&argv) => {
                error(unstarted(format!(", since there is no {script}")))
            }
            // A command that crashed has not shown the opposite.
            Some(Ending::Signalled(signal)) => Observation {
                negated: Status::Error,
                ..Observation::new(false, expected, said(format!("death by signal {signal}")))
            },
            Some(Ending::Exited(code @ 129..=192)) => Observation {
                negated: Status::Error,
                ..Observation::new(false, expected, said(format!("exit {code}")))
            },
            Some(Ending::Exited(code @ (126 | 127))) => error(unstarted(format!(" (exit {code})"))),
            Some(Ending::Exited(code)) => {
                Observation::new(*code == 0, expected, said(format!("exit {code}")))
            }
        }
    }

    /// Runs a program in the workspace of `place`.
    pub(super) async fn run(
        &self,
        sandbox: &Sandbox,
        program: Program,
        place: &Scratch,
        limit: Duration,
    ) -> Result<Finished, Verdict> {
        place.make()?;
        let program = Program { workspace: Some(place.workspace()), ..program };
        let ran = self.cancel.run_until_cancelled(sandbox.run(&program, limit)).await;
        Ok(ran.ok_or_else(Verdict::interrupted)??)
    }

    pub(super) fn with_output(&self, what: String, finished: &Finished) -> String {
        match finished.tail(self.log.redactor(), EXCERPT_BYTES) {
            tail if tail.is_empty() => what,
            tail => format!("{what}: {tail}"),
        }
    }

    /// The files are written anew for each command, since an earlier one ran the agent's code.
    async fn hand_over(&self, subject: Subject<'_>, program: &mut Program) -> Result<(), Verdict> {
        self.sandbox.scratch.make()?;
        let folder = self.sandbox.scratch.temporary();
        let [answer, events] = HANDED_OVER.map(|(variable, name)| {
            program
                .variables
                .insert(variable.into(), self.sandbox.inside(&folder.join(name)).into());
            place(&folder, Path::new(name), |_| Ok(()))
                .and_then(|()| File::create_new(folder.join(name)))
        });
        let write = async {
            answer?.write_all(subject.transcript.answer.as_bytes())?;
            self.log.copy_kept(&mut events?).await
        };
        let failed = |error: io::Error| {
            Verdict::error(format!("cannot hand the trial to the checker: {error}"))
        };
        write.await.map_err(failed)
    }

    async fn copy_of_workspace(&self) -> Result<Scratch, Verdict> {
        let (from, copy) = (self.scratch.workspace(), self.machine.scratch());
        self.scratch.make().and_then(|()| copy.make())?;
        blocking("copy the workspace", move || copy_tree(&from, &copy.workspace()).map(|()| copy))
            .await
    }

    /// An interpreter's script that the suite names beside itself, and that is not there.
    fn missing_script<'c>(&self, argv: &'c [String]) -> Option<&'c String> {
        let script = argv.iter().skip(1).find(|word| !word.starts_with('-'))?;
        let path = Path::new(script);
        (path.is_absolute() && path.starts_with(&self.suite.directory) && !path.exists())
            .then_some(script)
    }
}
