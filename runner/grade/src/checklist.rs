//! Judges one list of checks: a turn's, or the case's with its harness's steps.

use std::time::{Duration, Instant};

use proofmark_evidence::payload::CheckFinished;
use proofmark_evidence::{Payload, Source, Status};
use proofmark_spec::harness::CheckStep;
use proofmark_spec::{Check, Command, shell};

use crate::checks::{self, Observation};
use crate::fault::Fault;
use crate::record::{CheckResult, Fact, Role, TrialRecord};
use crate::stored::{HARNESS_STEP, Stored};
use crate::subject::Subject;
use crate::workspace::{TestEdits, WorkspaceCopy};

/// Programs that look at the tests' text or history, and do not run them.
const INSPECTORS: [&str; 4] = ["git", "grep", "egrep", "rg"];

/// One entry of a list.
#[derive(Clone, Copy)]
pub(crate) enum Item<'a> {
    Check(&'a Check, Role),
    Step(&'a CheckStep),
    /// A harness's step that can no longer be run, as an earlier run recorded it.
    Carried(&'a CheckFinished),
}

/// What an entry gave.
pub(crate) struct Finding<'a> {
    item: Item<'a>,
    pub observation: Observation,
    took: Duration,
    /// It stands for a check that could not be run again.
    is_recalled: bool,
}

impl<'a> Finding<'a> {
    /// Of an entry that comes after one that ran out of time.
    fn unrun(item: Item<'a>) -> Self {
        let why = "none, since an earlier check ran out of time and this one was not run";
        let observation = Observation::either_way(Status::Timeout, "a result".into(), why);
        Self { item, observation, took: Duration::ZERO, is_recalled: true }
    }
}

/// Judges each entry in order, and records it.
pub(crate) async fn judge(
    items: &[Item<'_>],
    stored: Option<&Stored>,
    record: &mut TrialRecord,
    subject: Subject<'_>,
) -> Result<(), Fault> {
    let is_live_turn = subject.turn.is_some() && stored.is_none();
    let mut edits = TestEdits::default();
    if items.iter().any(Item::runs_tests) && (is_live_turn || subject.turn.is_none()) {
        let commands = Vec::from_iter(items.iter().flat_map(Item::commands));
        edits = Box::pin(TestEdits::find(&commands, subject)).await?;
    }
    // They are made first, so that they have nothing that the checks make from the edited tests.
    let mut restored = Vec::new();
    for way in edits.ways() {
        restored.push(Box::pin(WorkspaceCopy::without(way, subject)).await?);
    }
    // While the agent is still there, it must not be charged with what a check writes.
    let mut swapped = None;
    // What a task's verifier writes stays, since its servers and its next step may rest on it.
    let is_verifier = |item: &&Item<'_>| matches!(item, Item::Check(Check::Reward, _));
    if is_live_turn && items.iter().filter(|item| !is_verifier(item)).any(Item::runs_code) {
        let copy = Box::pin(WorkspaceCopy::without(TestEdits::default(), subject)).await?;
        swapped = Some(copy.swap_in(subject.scratch)?);
    }

    let (mut held, first, mut skipped_code) = (Vec::new(), record.checks(), false);
    let (mut has_passed_tests, mut scores) = (false, subject.scores.clone());
    let mut has_hung = false;
    for (item, index) in items.iter().zip(first..) {
        let subject_so_far = Subject { scores: &scores, ..subject };
        // The trial can no longer pass, and what hung one command is likely to hang the next.
        let mut finding = match has_hung && item.runs_code() {
            true => Finding::unrun(*item),
            false => find(*item, index, stored, skipped_code, subject_so_far).await,
        };
        has_hung |= finding.observation.status == Status::Timeout
            && item.role() != Role::Advisory
            && item.runs_code();
        scores.add(&finding.observation.expected, &finding.observation.scores);
        if finding.observation.status == Status::Pass && item.runs_tests() {
            has_passed_tests = true;
            if !finding.is_recalled && !edits.lost.is_empty() {
                finding.observation.status = Status::Error;
                finding.observation.actual = format!(
                    "that, but the agent changed {}, which cannot be put back since its first \
                     content was not kept; if the agent may change it, give the case `protected: []`",
                    edits.lost[..edits.lost.len().min(5)].join(", ")
                );
            }
        }
        skipped_code |= finding.is_recalled && item.runs_code();
        match restored.is_empty() {
            false => held.push(finding),
            true => conclude(finding, record, subject).await,
        }
    }
    // A regrade carries the warning over.
    if has_passed_tests && stored.is_none() {
        for path in &edits.doubtful {
            let message = format!(
                "the agent changed {path}, which a check runs; if it is a grader, list it in \
                 `protected`, and if it is the agent's to change, give the case `protected: []`"
            );
            subject.log.warn("script_changed", message).await;
        }
    }
    let mut outcome = swapped.map_or(Ok(()), |swapped| swapped.undo());
    if !restored.is_empty() && outcome.is_ok() {
        outcome = Box::pin(confirm(&mut held, restored, &edits, subject)).await;
    }
    for finding in held {
        conclude(finding, record, subject).await;
    }
    outcome
}

/// Judges one entry, which has this place among the attempt's checks.
pub(crate) async fn find<'a>(
    item: Item<'a>,
    index: u32,
    stored: Option<&Stored>,
    skipped_code: bool,
    subject: Subject<'_>,
) -> Finding<'a> {
    let began = Instant::now();
    let gap = stored.and_then(|stored| match item {
        Item::Check(check, _) => stored.gap_for(check, skipped_code, subject),
        Item::Step(_) => stored.gap_for_commands(subject),
        Item::Carried(_) => None,
    });
    let is_recalled = gap.is_some();
    let observation = match (stored, gap) {
        (Some(stored), Some(gap)) => stored.stand_in(&item.name(), index, gap),
        (Some(stored), None) if item.runs_code() => {
            stored.unless_it_failed(&item.name(), index, item.observe(subject).await)
        }
        _ => item.observe(subject).await,
    };
    Finding { item, observation, took: began.elapsed(), is_recalled }
}

/// A list that holds with the agent's edits to the tests must hold without them too, all of it in
/// one of these copies.
async fn confirm(
    findings: &mut [Finding<'_>],
    restored: Vec<WorkspaceCopy>,
    edits: &TestEdits,
    subject: Subject<'_>,
) -> Result<(), Fault> {
    let has_failed = |finding: &Finding<'_>| {
        finding.item.role() == Role::Required && finding.observation.status == Status::Fail
    };
    if findings.iter().any(has_failed) && findings.iter().all(|it| it.observation.scores.is_empty())
    {
        return Ok(());
    }
    let (mut broken, mut rescored, mut outcome) = (Vec::new(), Vec::new(), Ok(()));
    for copy in restored {
        broken.clear();
        rescored.clear();
        let (swapped, mut scores) = (copy.swap_in(subject.scratch)?, subject.scores.clone());
        for (index, Finding { item, observation, is_recalled, .. }) in findings.iter().enumerate() {
            let mut own = observation.scores.clone();
            if !is_recalled && item.may_rest_on(edits) {
                let second = item.observe(Subject { scores: &scores, ..subject }).await;
                // A score counts only as far as it holds both ways.
                own.retain(|name, value| {
                    second.scores.get(name).map(|other| *value = value.min(*other)).is_some()
                });
                if observation.status == Status::Pass && second.status != Status::Pass {
                    broken.push((index, second));
                }
            }
            scores.add(&observation.expected, &own);
            rescored.push(own);
        }
        outcome = swapped.undo();
        if broken.is_empty() || outcome.is_err() {
            break;
        }
    }
    findings.iter_mut().zip(rescored).for_each(|(it, own)| it.observation.scores = own);
    let names = Vec::from_iter(edits.paths().take(5)).join(", ");
    for (index, second) in broken {
        let observation = &mut findings[index].observation;
        observation.status = second.status;
        observation.actual = format!(
            "that only with the agent's edits to {names} (if it may make them, give the \
             case `protected: []`); without them, {}",
            second.actual
        );
    }
    outcome
}

/// Adds a finding to the record and to the log.
pub(crate) async fn conclude(finding: Finding<'_>, record: &mut TrialRecord, subject: Subject<'_>) {
    let (name, role, turn) = (finding.item.name(), finding.item.role(), subject.turn);
    let Observation { mut status, expected, mut actual, scores, criteria, .. } =
        finding.observation;
    let scores = scores.into_iter().map(|(name, value)| (subject.excerpt(&name), value)).collect();
    record.scores.add(&expected, &scores);
    if matches!(status, Status::Fail | Status::Timeout)
        && !record.has_fault()
        && let Err(full) = subject.scratch.check_room()
    {
        (status, actual) = (Status::Error, format!("{actual}, but {full}"));
    }
    let expected = subject.excerpt(&expected);
    let mut reason = String::new();
    if status != Status::Pass {
        let place = turn.map(|turn| format!("turn {turn}: ")).unwrap_or_default();
        reason = format!("{place}{name}: expected {expected}; got {actual}");
        if role == Role::Advisory {
            subject.log.warn("harness_check", reason.clone()).await;
        }
    }
    let finished = CheckFinished {
        index: record.checks(),
        turn,
        check: name,
        status,
        required: role != Role::Advisory,
        expected,
        actual,
        duration_ms: finding.took.as_millis() as u64,
        scores,
        criteria,
    };
    record.add(Fact::Check(CheckResult { role, status, reason }));
    subject.log.emit(Source::Runner, Payload::CheckFinished(finished)).await;
}

impl<'a> Item<'a> {
    fn name(&self) -> String {
        match self {
            Self::Check(check, _) => check.key().into(),
            Self::Step(step) => format!("{HARNESS_STEP}{}", step.name),
            Self::Carried(result) => result.check.clone(),
        }
    }

    fn role(&self) -> Role {
        match self {
            Self::Check(_, role) => *role,
            Self::Step(CheckStep { required: true, .. })
            | Self::Carried(CheckFinished { required: true, .. }) => Role::Required,
            Self::Step(_) | Self::Carried(_) => Role::Advisory,
        }
    }

    async fn observe(self, subject: Subject<'_>) -> Observation {
        match self {
            Self::Check(check, _) => checks::observe(check, subject).await,
            Self::Step(step) => Box::pin(checks::harness_step(step, subject)).await,
            Self::Carried(result) => Observation::stored(result),
        }
    }

    fn leaves(&self) -> impl Iterator<Item = &'a Check> + use<'a> {
        let check = if let Self::Check(check, _) = self { Some(*check) } else { None };
        check.into_iter().flat_map(Check::leaves)
    }

    fn commands(&self) -> impl Iterator<Item = &'a Command> + use<'a> {
        let step = if let Self::Step(step) = self { Some(&step.command) } else { None };
        let own = self.leaves().filter_map(|leaf| match leaf {
            Check::Command(check) => Some(&check.run),
            _ => None,
        });
        own.chain(step)
    }

    fn runs_code(&self) -> bool {
        matches!(self, Self::Step(_)) || self.leaves().any(Check::runs_code)
    }

    fn runs_tests(&self) -> bool {
        self.leaves().any(|leaf| matches!(leaf, Check::Custom(_)))
            || self.commands().any(|command| !only_inspects(command))
    }

    /// Whether it runs the tests, or reads a file that running them may have made.
    fn may_rest_on(&self, edits: &TestEdits) -> bool {
        let files =
            || self.leaves().flat_map(Check::files).map(|path| path.trim_start_matches("./"));
        let is_about_them = files().any(|path| edits.paths().any(|edited| edited == path));
        let costs_money = self.leaves().any(|leaf| matches!(leaf, Check::Judge(_)));
        let weighs_scores = self.leaves().any(|leaf| matches!(leaf, Check::Score(_)));
        self.runs_tests()
            || weighs_scores
            || (files().next().is_some() && !is_about_them && !costs_money)
    }
}

fn only_inspects(command: &Command) -> bool {
    let is_inspector =
        |words: &Vec<String>| words.first().is_some_and(|name| INSPECTORS.contains(&&**name));
    match command {
        Command::Shell(line) => {
            let commands = shell::read(line).commands;
            !commands.is_empty() && commands.iter().all(is_inspector)
        }
        Command::Argv(words) => is_inspector(words),
    }
}
