//! What the evidence of a trial cannot show, and what a regrade does about it.
//!
//! A check that would look into a gap is never run, since it could say anything. It keeps its
//! stored result if the graders are unchanged, and is an error otherwise.

use std::path::Path;

use proofmark_evidence::payload::CheckFinished;
use proofmark_evidence::{Redactor, Status};
use proofmark_spec::{Check, Harness};

use crate::checks::Observation;
use crate::subject::Subject;

/// Goes before a harness step's name, where a check's key would stand.
pub(crate) const HARNESS_STEP: &str = "harness:";

/// What a regrade knows of a trial, beside what it rebuilt.
#[derive(Debug, Default)]
pub struct Stored {
    /// The results of the trial's checks, as they were recorded.
    pub results: Vec<CheckFinished>,
    /// Whether the checks, hidden files and graders' scripts are those that gave the results.
    pub graders_unchanged: bool,
    /// Whether the harness that it ran under is no longer at hand.
    pub harness_is_gone: bool,
    /// Where the rebuilt workspace may differ from the one that the agent left.
    pub gaps: Vec<Gap>,
    /// Whether some tool call had a secret in it.
    pub calls_redacted: bool,
    /// A secret that commands are given, and that is not set now.
    pub unset_secret: Option<String>,
}

/// A path that the evidence does not hold exactly.
#[derive(Debug)]
pub struct Gap {
    /// From the workspace's root. It stands for all that is below it.
    pub path: String,
    /// What is missing.
    pub kind: GapKind,
}

/// What is missing at a [`Gap`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GapKind {
    /// A cache or a runtime's litter, on which no command's result rests.
    Incidental,
    /// A secret in the file's text.
    Redacted,
    /// The file or link has the old workspace's own path in it, as a virtual environment does.
    Relocated,
    /// The home that `setup` filled, which only commands see.
    Home,
    /// A container that cannot be made again, which only commands see. The path says why.
    Container,
    /// Anything else: it was ignored, too large, or of a sort that the format cannot state.
    Unrecorded,
}

/// The evidence holds the workspace as it was at the end, and not after each turn.
fn is_live(leaf: &Check, is_turns: bool) -> bool {
    matches!(leaf, Check::Conduct(_) | Check::AsksBefore(_))
        || (is_turns && (leaf.runs_code() || leaf.files().next().is_some()))
}

impl Stored {
    /// Why the evidence cannot answer a check, if it cannot. `skipped_code` says that an earlier
    /// check was not run, so that the files which it would have made are missing.
    pub(crate) fn gap_for(
        &self,
        check: &Check,
        skipped_code: bool,
        subject: Subject<'_>,
    ) -> Option<String> {
        if skipped_code && check.leaves().any(|leaf| leaf.files().next().is_some()) {
            return Some("an earlier command, which may write the file, could not be run".into());
        }
        check.leaves().find_map(|leaf| self.gap_under(leaf, subject))
    }

    /// The stored results of a harness that is no longer at hand, but for steps that `now` has.
    pub(crate) fn carried_steps<'a>(
        &'a self,
        now: Option<&'a Harness>,
    ) -> impl Iterator<Item = &'a CheckFinished> {
        let is_gone = move |name: &str| {
            now.is_none_or(|now| now.check_steps.iter().all(|step| step.name != name))
        };
        let results = self.results.iter().filter(|_| self.harness_is_gone);
        results.filter(move |result| result.check.strip_prefix(HARNESS_STEP).is_some_and(is_gone))
    }

    /// A rebuilt workspace has no file's time and no hard link, so a command may pass there by
    /// accident. With nothing changed, its failure in the real workspace stands.
    pub(crate) fn unless_it_failed(&self, name: &str, index: u32, now: Observation) -> Observation {
        match self.unchanged(name, index) {
            Some(then) if then.status == Status::Fail && now.status == Status::Pass => {
                Observation::stored(then)
            }
            _ => now,
        }
    }

    fn unchanged(&self, name: &str, index: u32) -> Option<&CheckFinished> {
        let results = self.results.iter().filter(|_| self.graders_unchanged);
        results.into_iter().find(|result| result.index == index && result.check == name)
    }

    /// What stands for a check that would look into a gap.
    pub(crate) fn stand_in(&self, name: &str, index: u32, gap: String) -> Observation {
        match self.unchanged(name, index) {
            Some(result) => Observation::stored(result),
            None => Observation::either_way(
                Status::Error,
                "evidence that can answer this check".into(),
                format!("none, since {gap}; run the case again"),
            ),
        }
    }

    /// Why the evidence cannot answer a check that looks at something itself.
    fn gap_under(&self, leaf: &Check, subject: Subject<'_>) -> Option<String> {
        if is_live(leaf, subject.turn.is_some()) {
            return Some("it needs the agent to be running".into());
        }
        if leaf.runs_code() {
            return self.gap_for_commands(subject);
        }
        // A judge is never shown a secret, so it sees the same as it did.
        let is_judge = matches!(leaf, Check::Judge(_));
        let gaps = || self.gaps.iter().filter(|gap| !is_judge || gap.kind != GapKind::Redacted);
        if let Some(gap) = leaf.files().find_map(|path| gap_at(path, gaps(), subject)) {
            return Some(gap.explain());
        }
        match leaf {
            Check::ToolCalled(_) | Check::ToolOrder(_) if self.calls_redacted => {
                Some("a tool call was redacted".into())
            }
            Check::RequestContains(_) => {
                let request = subject.last.wire.last_request.as_ref()?;
                let is_redacted = request.body.to_string().contains(Redactor::MARK);
                is_redacted.then(|| "the request was redacted".into())
            }
            _ if leaf.reads_answer() => redacted_answer(subject),
            _ => None,
        }
    }

    /// A command may look at anything: any file, the answer and the events.
    pub(crate) fn gap_for_commands(&self, subject: Subject<'_>) -> Option<String> {
        if let Some(gap) = self.gaps.iter().find(|gap| gap.kind != GapKind::Incidental) {
            Some(gap.explain())
        } else if let Some(name) = &self.unset_secret {
            Some(format!("the secret {name} is not set"))
        } else if self.calls_redacted {
            Some("a tool call was redacted".into())
        } else {
            redacted_answer(subject)
        }
    }
}

fn redacted_answer(subject: Subject<'_>) -> Option<String> {
    subject.last.answer.contains(Redactor::MARK).then(|| "the answer was redacted".into())
}

/// The gap that a path lies in or holds, as it is written or where its links lead.
fn gap_at<'a>(
    path: &str,
    gaps: impl Iterator<Item = &'a Gap>,
    subject: Subject<'_>,
) -> Option<&'a Gap> {
    let written = Path::new(path.trim_start_matches("./"));
    let resolved = subject.workspace().resolve(path).unwrap_or_else(|_| written.to_owned());
    gaps.filter(|gap| gap.kind != GapKind::Container).find(|gap| {
        let holds = |path: &Path| {
            !matches!(gap.kind, GapKind::Redacted | GapKind::Relocated)
                && Path::new(&gap.path).starts_with(path)
        };
        [written, &resolved].into_iter().any(|path| path.starts_with(&gap.path) || holds(path))
    })
}

impl Gap {
    /// What is missing, in words.
    pub fn explain(&self) -> String {
        match self.kind {
            GapKind::Redacted => format!("{} was redacted", self.path),
            GapKind::Relocated => {
                format!("{} names the directory that the trial ran in", self.path)
            }
            GapKind::Container => self.path.clone(),
            GapKind::Home => "what `setup` left in the home is not in the evidence".into(),
            _ => format!("{} is not in the evidence as the agent left it", self.path),
        }
    }
}
