//! Checks that run a program.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use proofmark_evidence::Status;
use proofmark_runtimes::process::{Confinement, Finished, Surroundings, View};
use proofmark_runtimes::{Scratch, copy_tree, place};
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
            let surroundings = self.handing_over(subject).await?;
            // While the agent is still there, it must not be charged with what a check writes.
            let copy =
                if subject.turn.is_some() { Some(self.copy_of_workspace().await?) } else { None };
            self.run(&surroundings, &argv, copy.as_ref().unwrap_or(self.scratch), limit).await
        };
        let finished = match run.await {
            Ok(finished) => finished,
            Err(failure) => return Observation::unjudged(expected, failure),
        };
        let said = |what: String| self.with_output(what, &finished);
        let unstarted = |why: String| said(format!("a checker that cannot start{why}"));
        match finished.code {
            None => Observation::either_way(
                Status::Timeout,
                expected,
                said(format!("no exit within {limit:.1?}")),
            ),
            Some(1..) if let Some(script) = self.missing_script(&argv) => Observation::either_way(
                Status::Error,
                expected,
                unstarted(format!(", since there is no {script}")),
            ),
            // A command that crashed has not shown the opposite.
            Some(code @ 129..=192) => Observation {
                negated: Status::Error,
                ..Observation::new(false, expected, said(format!("death by signal {}", code - 128)))
            },
            Some(code) if finished.could_not_start() => Observation::either_way(
                Status::Error,
                expected,
                unstarted(format!(" (exit {code})")),
            ),
            Some(code) => Observation::new(code == 0, expected, said(format!("exit {code}"))),
        }
    }

    pub(super) async fn run(
        &self,
        surroundings: &Surroundings,
        argv: &[String],
        place: &Scratch,
        limit: Duration,
    ) -> Result<Finished, Verdict> {
        let mut view = View { writable_workspace: true, ..View::default() };
        if surroundings.bubblewrap.is_some() {
            view = view.showing_command(argv);
        }
        place.make().map_err(Verdict::error)?;
        let workspace = place.workspace();
        let run = surroundings.run(argv, &workspace, Confinement::Sandbox(view), limit);
        self.cancel
            .run_until_cancelled(run)
            .await
            .ok_or_else(Verdict::interrupted)?
            .map_err(Verdict::error)
    }

    pub(super) fn with_output(&self, what: String, finished: &Finished) -> String {
        match finished.tail(self.log.redactor(), EXCERPT_BYTES) {
            tail if tail.is_empty() => what,
            tail => format!("{what}: {tail}"),
        }
    }

    /// The files are written anew for each command, since an earlier one ran the agent's code.
    async fn handing_over(&self, subject: Subject<'_>) -> Result<Surroundings, Verdict> {
        let mut surroundings = self.surroundings.clone();
        surroundings.scratch.make().map_err(Verdict::error)?;
        let folder = surroundings.scratch.temporary();
        let [answer, events] = HANDED_OVER.map(|(variable, name)| {
            surroundings.environment.insert(variable.into(), folder.join(name).into());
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
        write.await.map(|()| surroundings).map_err(failed)
    }

    async fn copy_of_workspace(&self) -> Result<Scratch, Verdict> {
        let (from, copy) = (self.scratch.workspace(), Scratch::default());
        self.scratch.make().and_then(|()| copy.make()).map_err(Verdict::error)?;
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
