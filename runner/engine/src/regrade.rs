//! Applies a suite's checks to a stored run, without running an agent.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path};
use std::sync::Arc;

use proofmark_evidence::payload::{
    Change, FileState, FileType, PolicyViolated, Purpose, TrialFinished,
};
use proofmark_evidence::{
    Blobs, Error, Log, Payload, Redactor, RunDir, Source, Status, Store, Totals, TrialLog,
};
use proofmark_model::Request;
use proofmark_report::{History, Moment, Run, TrialRecord, each_history};
use proofmark_runtimes::{Binder, Catalog, Scratch, place};
use proofmark_spec::{Case, Check, Harness, Plan, Suite, TextOr};
use serde_json::json;
use tokio::time::Instant;

use crate::checks::{Judge, Subject, reads_events};
use crate::models::Models;
use crate::run::{RunOptions, opening, redactor};
use crate::trial::{Transcript, surroundings};
use crate::verdict::Verdict;
use crate::workspace::Sources;
use crate::{Outcome, Progress};

struct Regrader<'a> {
    suite: &'a Suite,
    options: &'a RunOptions,
    sources: Sources,
    binder: Binder,
    models: Models,
    old_blobs: Blobs,
    log: Log,
}

/// Makes a new run that cites the old one's head. It must not be called on an async thread.
pub fn regrade(
    directory: &RunDir,
    old: &Run,
    plan: &Plan,
    options: &RunOptions,
    mut progress: impl FnMut(Progress<'_>),
) -> Result<Outcome, Error> {
    let (suite, runtime) = (&plan.suites[0].suite, tokio::runtime::Handle::current());
    // A suite of new checks may have a new name, where the run has only one.
    let one_suite = old.trials.iter().all(|trial| trial.start.suite == old.trials[0].start.suite);
    let cases: BTreeMap<&str, usize> =
        (0..suite.cases.len()).map(|case| (suite.cases.id(case), case)).collect();
    let case_of = |trial: &TrialRecord| {
        cases
            .get(&*trial.start.case)
            .copied()
            .filter(|_| one_suite || trial.start.suite == suite.name)
    };
    let stored: BTreeSet<usize> = old.trials.iter().filter_map(case_of).collect();
    for case in 0..suite.cases.len() {
        let problem = match stored.contains(&case) {
            true => live_check(suite.cases.shape(case)),
            false => Some(format!("run {} has no trial of it", old.id)),
        };
        problem.map_or(Ok(()), |problem| {
            Err(Error::Usage(format!(
                "cannot regrade the case `{}`: {problem}",
                suite.cases.id(case)
            )))
        })?;
    }
    let mut binder = Binder::new(&options.helper);
    binder.hooks = options.hooks.clone();
    let models = Models::new(plan, &binder, None);
    let trials = old.trials.iter().filter_map(case_of).count();
    let run = Store::new(&options.store).create_run()?;
    let started = opening(
        &run,
        "regrade",
        plan,
        trials,
        json!({"cites": {"run": old.id, "head": old.scan.head}}),
    );
    let log = runtime.block_on(Log::create(run, redactor(plan, &binder, &[])?.0, started))?;
    progress(Progress::RunStarted { run: log.run(), trials });
    if trials < old.trials.len() {
        let message = format!(
            "{} trials of run {} are of cases that the suite lacks, and are left out",
            old.trials.len() - trials,
            old.id
        );
        progress(Progress::Warning(&message));
        runtime.block_on(log.append(Payload::warning("run", message)));
    }
    let sources =
        Sources::new(plan, options.private.iter().cloned().chain([options.store.clone()]));
    let regrader =
        Regrader { suite, options, sources, binder, models, old_blobs: directory.blobs(), log };
    let mut totals = Totals::default();
    each_history(
        directory,
        old,
        |trial| case_of(trial).is_some(),
        |history| {
            let case = suite.cases.get(case_of(history.trial).expect("only these were wanted"));
            let case = case.map_err(|problem| Error::Usage(problem.to_string()))?;
            let result = runtime.block_on(regrader.trial(&history, &case))?;
            totals.add(result.status);
            progress(Progress::TrialFinished { id: &history.trial.id, result: &result });
            Ok::<_, Error>(())
        },
    )?;
    let interrupted = options.cancel.is_cancelled();
    if !interrupted {
        runtime.block_on(regrader.log.seal(totals, options.signer.as_ref()))?;
    }
    Ok(Outcome {
        run: regrader.log.run().clone(),
        interrupted,
        missing_runtimes: Default::default(),
    })
}

/// A check that only a running agent can answer.
fn live_check(case: &Case) -> Option<String> {
    let midway = case
        .turns
        .iter()
        .flat_map(|turn| &turn.checks)
        .flat_map(Check::leaves)
        .find(|check| !reads_answer(check) && !matches!(check, Check::RequestContains(_)));
    let watching =
        case.leaf_checks().find(|check| matches!(check, Check::Conduct(_) | Check::AsksBefore(_)));
    midway
        .or(watching)
        .map(|check| format!("its `{}` check needs the agent to be running", check.key()))
}

/// Whether it looks at the answer, and at nothing else.
fn reads_answer(check: &Check) -> bool {
    match check {
        Check::OutputContains(_)
        | Check::OutputEquals(_)
        | Check::OutputMatches(_)
        | Check::JsonSchema(_) => true,
        Check::JsonPath(TextOr::Full(query)) => query.file.is_none(),
        Check::Judge(TextOr::Full(rubric)) => rubric.files.is_empty(),
        // A template's checks are still as they were written.
        other => matches!(other, Check::JsonPath(_) | Check::Judge(_)),
    }
}

impl Regrader<'_> {
    async fn trial(&self, history: &History<'_>, case: &Case) -> Result<TrialFinished, Error> {
        let old = history.trial;
        let log = TrialLog::new(&self.log, &old.id).keeping(reads_events(case, self.harness(old)));
        let files = history.final_files(&self.old_blobs)?;
        self.carry_over(history, &log).await?;
        let mut result = TrialFinished { judge_usage: None, ..old.end.clone() };
        if let Some(price) = self.suite.prices.of(&result.model) {
            result.usage.cost_usd = price.cost(&result.usage);
        }
        // Only a trial that got as far as its checks can be judged by other checks.
        if old.end.reached_checks {
            let verdict = self.judge(history, case, &files, &log, &mut result).await.err();
            result.status = verdict.as_ref().map_or(Status::Pass, |verdict| verdict.status);
            result.reason = verdict
                .map(|verdict| log.redactor().head(&verdict.reason, crate::trial::REASON_BYTES));
        }
        log.emit(Source::Runner, Payload::TrialFinished(result.clone())).await;
        self.log.sync().await.map(|()| result)
    }

    fn harness(&self, trial: &TrialRecord) -> Option<&Harness> {
        self.suite
            .harnesses
            .iter()
            .map(Arc::as_ref)
            .find(|harness| harness.name == trial.start.harness)
    }

    /// Copies what happened, and not how it was judged, so that the new run stands by itself.
    async fn carry_over(&self, history: &History<'_>, log: &TrialLog) -> Result<(), Error> {
        let mut references = history.trial.start.workspace.clone();
        for manifest in &history.trial.start.workspace {
            references.extend(self.old_blobs.listed_in(*manifest)?);
        }
        for payload in history.payloads() {
            match payload {
                Payload::TurnStarted(turn) => references.extend(&turn.images),
                Payload::WorkspaceChanged(changed) => {
                    references.extend(changed.after.as_ref().and_then(|state| state.content))
                }
                _ => {}
            }
        }
        for reference in references
            .into_iter()
            .filter(|reference| !self.log.run().blobs().path(reference.blob).exists())
        {
            self.log.copy_blob(&self.old_blobs, reference).await?;
        }
        let mut started = history.trial.start.clone();
        started.runtime = history.trial.requested_runtime.clone().unwrap_or(started.runtime);
        log.emit(Source::Runner, Payload::TrialStarted(started)).await;
        for moment in &history.moments {
            let is_judges = |number| {
                history.request(number).is_some_and(|request| request.purpose == Purpose::Judge)
            };
            let judged_anew = match &moment.payload {
                Payload::CheckFinished(_) => true,
                Payload::PolicyViolated(violation) => violation.field == "protected",
                Payload::ModelRequested(request) => request.purpose == Purpose::Judge,
                Payload::ModelResponded(response) => is_judges(response.request),
                _ => false,
            };
            if !judged_anew {
                log.for_step(moment.step.as_deref())
                    .emit(moment.source, moment.payload.clone())
                    .await;
            }
        }
        Ok(())
    }

    async fn judge(
        &self,
        history: &History<'_>,
        case: &Case,
        files: &BTreeMap<String, FileState>,
        log: &TrialLog,
        result: &mut TrialFinished,
    ) -> Result<(), Verdict> {
        if self.options.cancel.is_cancelled() {
            return Err(Verdict::interrupted());
        }
        let turns = transcripts(history, case, log.redactor())?;
        let changed = self.weigh_changes(history, case, log).await?;
        let scratch = Scratch::default();
        scratch.make().map_err(Verdict::error)?;
        let redacted_files = rebuild(files, &self.old_blobs, &scratch.workspace())
            .map_err(|error| Verdict::error(format!("cannot rebuild the workspace: {error}")))?;
        let met_redaction = case.leaf_checks().any(|check| match check {
            _ if reads_answer(check) => {
                turns.iter().any(|turn| turn.answer.contains(Redactor::MARK))
            }
            Check::RequestContains(_) => turns
                .iter()
                .flat_map(|turn| &turn.turn.wire.last_request)
                .any(|request| request.body.to_string().contains(Redactor::MARK)),
            Check::FileContains { path, .. }
            | Check::FileEquals { path, .. }
            | Check::FileMatches { path, .. } => redacted_files.contains(path),
            Check::Command(_) | Check::Reward | Check::JsonPath(_) | Check::Judge(_) => {
                !redacted_files.is_empty()
            }
            _ => false,
        });
        if met_redaction {
            log.warn(
                "redacted_text",
                "a check met redacted text, and may not say what it would of the real text",
            )
            .await;
        }

        // The agent's code is run no more freely than it was the first time.
        let was_confined = history.payloads().any(|payload| matches!(payload, Payload::RuntimeStarted(start) if start.enforcement.iter().any(|means| means == "bubblewrap")));
        let bubblewrap = self
            .binder
            .sandbox(if was_confined || case.task.is_some() { "bubblewrap" } else { "local" })
            .await;
        let bubblewrap =
            bubblewrap.map_err(|refusal| Verdict::new(Status::Unsupported, refusal.to_string()))?;
        let harness = self.harness(history.trial);
        let row = Catalog::row(&history.trial.start.backend).unwrap_or_default();
        let sandbox = bubblewrap
            .map(|program| (program, harness.is_some_and(|harness| harness.policy.network)));
        let mut judge = Judge {
            log: log.clone(),
            scratch: &scratch,
            surroundings: surroundings(
                self.suite,
                &self.sources,
                &self.options.helper,
                sandbox,
                Arc::default(),
            ),
            suite: self.suite,
            case,
            row: &row,
            models: &self.models,
            deadline: Instant::now() + case.timeout.unwrap_or(self.suite.timeout).0,
            cancel: &self.options.cancel,
            judged: 0,
            failures: Vec::new(),
            consulted: Vec::new(),
        };
        for ((turn, transcript), number) in case.turns.iter().zip(&turns).zip(1..) {
            judge
                .judge(
                    &turn.checks,
                    Subject {
                        turn: Some(number),
                        transcript,
                        live: None,
                        changed: &[],
                        ended: None,
                    },
                )
                .await;
        }
        let subject = Subject {
            turn: None,
            transcript: &turns[turns.len() - 1],
            live: None,
            changed: &changed,
            ended: Some(result),
        };
        let verdict = judge.judge_case(harness, subject).await;
        result.judge_usage = judge.judge_usage();
        judge.surroundings.quiet().await;
        verdict
    }

    /// The changed paths, unless the policy or the case's `protected` forbids one.
    async fn weigh_changes(
        &self,
        history: &History<'_>,
        case: &Case,
        log: &TrialLog,
    ) -> Result<Vec<String>, Verdict> {
        let (mut changed, mut skipped) = (Vec::new(), Vec::new());
        for payload in history.payloads() {
            match payload {
                Payload::PolicyViolated(PolicyViolated { field, message })
                    if field != "protected" =>
                {
                    return Err(Verdict::new(Status::Fail, format!("{message} ({field})")));
                }
                Payload::WorkspaceChanged(event) if event.change == Change::Skipped => {
                    skipped.push(event.path.as_str())
                }
                Payload::WorkspaceChanged(event) => changed.push(event.path.clone()),
                _ => {}
            }
        }
        if let Some(path) = changed
            .iter()
            .find(|path| case.protected.as_ref().is_some_and(|globs| globs.matches(path)))
        {
            let message = format!("protected files changed: {path}");
            log.emit(
                Source::Runner,
                Payload::PolicyViolated(PolicyViolated {
                    field: "protected".into(),
                    message: message.clone(),
                }),
            )
            .await;
            return Err(Verdict::new(Status::Fail, format!("{message} (protected)")));
        }
        if !skipped.is_empty() {
            log.warn(
                "not_rebuilt",
                format!(
                    "the diff skipped these, so their changes are not rebuilt: {}",
                    skipped.join(", ")
                ),
            )
            .await;
        }
        Ok(changed)
    }
}

/// Each stored turn, if the case still asks the same things.
fn transcripts(
    history: &History<'_>,
    case: &Case,
    redactor: &Redactor,
) -> Result<Vec<Transcript>, Verdict> {
    let (mut prompts, mut turns, mut last_request) = (Vec::new(), Vec::new(), None);
    for Moment { step, payload, .. } in &history.moments {
        match payload {
            Payload::TurnStarted(_) | Payload::TurnFinished(_) if step.is_some() => {}
            Payload::TurnStarted(turn) if turn.follow_up > 0 => drop(turns.pop()),
            Payload::TurnStarted(turn) => prompts.push(turn.prompt.as_str()),
            Payload::ModelRequested(request) if request.purpose == Purpose::Main => {
                last_request = Some(request)
            }
            Payload::TurnFinished(turn) => {
                let mut transcript =
                    Transcript { answer: turn.output.clone(), ..Transcript::default() };
                transcript.turn.wire.last_request = last_request
                    .take()
                    .and_then(|request| Request::stored(request, history.conversation(request)))
                    .map(Arc::new);
                turns.push(transcript);
            }
            _ => {}
        }
    }
    let asked =
        case.turns.iter().map(|turn| redactor.text(turn.prompt.as_deref().unwrap_or_default()));
    match asked.eq(prompts) && turns.len() == case.turns.len() {
        true => Ok(turns),
        false => {
            Err(Verdict::error("the case's prompt is not the one that the stored trial was given"))
        }
    }
}

/// Returns the files that hold redacted text.
fn rebuild(
    files: &BTreeMap<String, FileState>,
    blobs: &Blobs,
    workspace: &Path,
) -> io::Result<Vec<String>> {
    let mut redacted = Vec::new();
    for (name, state) in files {
        let path = Path::new(name);
        if name.is_empty() || !path.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(io::Error::other(format!("`{name}` is not a path inside a workspace")));
        }
        place(workspace, path, |target| match (state.file_type, state.content, &state.target) {
            (FileType::Directory, ..) => fs::create_dir(target),
            (FileType::Link, _, Some(destination)) => symlink(destination, target),
            (FileType::File, Some(content), _) => {
                let bytes = blobs.read(content).map_err(io::Error::other)?;
                redacted.extend(
                    String::from_utf8_lossy(&bytes).contains(Redactor::MARK).then(|| name.clone()),
                );
                fs::write(target, bytes)?;
                fs::set_permissions(
                    target,
                    Permissions::from_mode(if state.executable { 0o755 } else { 0o644 }),
                )
            }
            _ => Err(io::Error::other(format!("the content of {name} was not kept"))),
        })?;
    }
    Ok(redacted)
}
