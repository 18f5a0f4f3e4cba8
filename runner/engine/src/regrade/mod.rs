//! Applies a suite's checks to a stored run, without running an agent.

mod needs;
mod stored;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use needs::{live_check, meets_redaction};
use proofmark_evidence::payload::{FileState, TrialFinished};
use proofmark_evidence::{
    Blobs, Error, History, Log, Payload, Run, RunDir, Source, Status, Store, StoredTrial, Totals,
    TrialLog, each_history,
};
use proofmark_runtimes::{Binder, Catalog};
use proofmark_sandbox::Access;
use proofmark_spec::{Case, Harness, Plan, Suite};
use stored::{carry_over, transcripts, weigh_changes};
use tokio::time::Instant;

use crate::checks::{Judge, Subject, reads_events};
use crate::models::Models;
use crate::run::{RunOptions, opening, redactor};
use crate::sandboxes::Sandboxes;
use crate::verdict::Verdict;
use crate::workspace::{Sources, rebuild};
use crate::{Outcome, Progress};

struct Regrader<'a> {
    suite: &'a Suite,
    options: &'a RunOptions,
    sandboxes: Sandboxes,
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
    let case_of = |trial: &StoredTrial| {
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
    let mut binder = Binder::new(&options.machine);
    binder.hooks = options.hooks.clone();
    let models = Models::new(plan, &binder, None);
    let trials = old.trials.iter().filter_map(case_of).count();
    let run = Store::new(&options.store).create_run()?;
    let started = opening(
        &run,
        "regrade",
        plan,
        trials,
        old.manifest.regraded(old.citation(), options.manifest.clone()),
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
    let sources = Sources::new(
        plan,
        options.machine.clone(),
        options.private.iter().cloned().chain([options.store.clone()]),
    );
    let regrader = Regrader {
        suite,
        options,
        sandboxes: Sandboxes::new(options.machine.clone(), &sources.private),
        binder,
        models,
        old_blobs: directory.blobs(),
        log,
    };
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

impl Regrader<'_> {
    async fn trial(&self, history: &History<'_>, case: &Case) -> Result<TrialFinished, Error> {
        let old = history.trial;
        let log = TrialLog::new(&self.log, &old.id).keeping(reads_events(case, self.harness(old)));
        let files = history.final_files(&self.old_blobs)?;
        carry_over(history, &self.old_blobs, &log).await?;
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

    fn harness(&self, trial: &StoredTrial) -> Option<&Harness> {
        self.suite
            .harnesses
            .iter()
            .map(Arc::as_ref)
            .find(|harness| harness.name == trial.start.harness)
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
        let changed = weigh_changes(history, case, log).await?;
        let scratch = self.options.machine.scratch();
        scratch.make()?;
        let redacted_files = rebuild(files, &self.old_blobs, &scratch.workspace())
            .map_err(|error| Verdict::error(format!("cannot rebuild the workspace: {error}")))?;
        if meets_redaction(case, &turns, &redacted_files) {
            log.warn(
                "redacted_text",
                "a check met redacted text, and may not say what it would of the real text",
            )
            .await;
        }

        // The agent's code is run no more freely than it was the first time.
        let was_confined = history.payloads().any(|payload| matches!(payload, Payload::RuntimeStarted(start) if start.enforcement.iter().any(|means| means == "bubblewrap")));
        let backend = self
            .binder
            .sandbox(if was_confined || case.task.is_some() { "bubblewrap" } else { "local" })
            .await;
        let backend =
            backend.map_err(|refusal| Verdict::new(Status::Unsupported, refusal.to_string()))?;
        let harness = self.harness(history.trial);
        let row = Catalog::get(&history.trial.start.backend).unwrap_or_default();
        let machine = &self.options.machine;
        let network = harness.is_some_and(|harness| harness.policy.network);
        let mut judge = Judge {
            log: log.clone(),
            scratch: &scratch,
            sandbox: self.sandboxes.open(
                backend,
                Arc::new(machine.scratch()),
                self.suite,
                Access { write: true, network },
            ),
            machine,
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
        judge.sandbox.wait_for_stopped().await;
        verdict
    }
}
