//! Regrades one stored trial.

use std::sync::Arc;

use proofmark_evidence::payload::{Purpose, TrialFinished, TrialStarted};
use proofmark_evidence::{
    BlobRef, Blobs, Error, Fingerprint, History, Payload, Source, StoredTrial, TrialLog,
};
use proofmark_gateway::{NetworkRules, Traffic};
use proofmark_grade::{
    Fault, Gap, GapKind, Grader, GradingContext, Stored, TrialRecord, TurnRecord, decide,
    reads_events, runs_code,
};
use proofmark_runtimes::{Catalog, Descriptor};
use proofmark_sandbox::{Access, Sandbox};
use proofmark_spec::harness::SandboxKind;
use proofmark_spec::{Case, Harness, Suite};

use super::blobs::Carrier;
use super::container;
use super::setup::Missing;
use super::stored::{self, carry_over};
use crate::containers::{Site, TaskRun};
use crate::setup::Recipe;
use crate::shared::services::TrialServices;
use crate::shared::state::RunState;
use crate::workspace::{self, DiffRules, rebuild};

/// Brings an earlier run's trials into a new one.
pub(crate) struct Regrader<'a> {
    run: &'a RunState,
    /// The stored run measured runtimes, so their litter counts.
    is_probe: bool,
    old_blobs: Blobs,
    carrier: Carrier,
}

/// What a stored trial is to be in the new run.
pub(crate) struct Target<'a> {
    pub id: &'a str,
    /// Its first event, with its new fingerprint.
    pub started: TrialStarted,
    pub suite: &'a Suite,
    pub case: &'a Case,
    /// The harness that it ran under, as it is now, if the plan has it.
    pub own_harness: Option<&'a Harness>,
    /// The harness that grades it.
    pub harness: Option<&'a Harness>,
}

/// Whether the checks, hidden files and scripts are those that the trial was judged by.
fn has_same_graders(trial: &StoredTrial, now: Option<&Fingerprint>) -> bool {
    match (&trial.start.fingerprint, now) {
        (Some(then), Some(now)) => {
            then.grading == now.grading && !now.unknown.iter().any(|part| part.is_grading())
        }
        _ => false,
    }
}

impl<'a> Regrader<'a> {
    pub fn new(run: &'a RunState, old_blobs: Blobs, is_probe: bool) -> Self {
        let machine = run.sandboxes.machine.clone();
        let carrier = Carrier::new(old_blobs.clone(), run.log.clone(), machine, run.cancel.clone());
        Self { run, is_probe, old_blobs, carrier }
    }

    /// Carries a trial over with its verdict.
    pub async fn copy(
        &self,
        history: &History<'_>,
        target: Target<'_>,
    ) -> Result<TrialFinished, Error> {
        let log = TrialLog::new(&self.run.log, target.id);
        carry_over(history, (target.started.clone(), true), &self.carrier, &log).await?;
        let mut result = stored::result(history, &target.started, target.suite);
        result.mark_as_recorded();
        log.emit(Source::Runner, Payload::TrialFinished(result.clone())).await;
        Ok(result)
    }

    /// Carries a trial over, and judges it anew.
    pub async fn regrade(
        &self,
        history: &History<'_>,
        target: Target<'_>,
    ) -> Result<TrialFinished, Error> {
        let Target { id, ref started, suite, case, harness, .. } = target;
        let log = TrialLog::new(&self.run.log, id).keeping(reads_events(case, harness));
        let start = carry_over(history, (started.clone(), false), &self.carrier, &log).await?;
        let mut result =
            TrialFinished { judge_usage: None, ..stored::result(history, started, suite) };
        let mut record = TrialRecord::default();
        stored::violations(history).for_each(|violation| record.add_violation(violation));
        let traffic = Arc::new(Traffic::new(&log));
        for request in stored::connections(history) {
            traffic.recall(request).await;
        }
        let graded =
            self.grade((history, &start), &target, (&log, &traffic), &mut record, &mut result);
        graded.await.unwrap_or_else(|fault| record.add_fault(fault));
        result.scores = record.scores();
        decide(&record).state_in(&mut result, log.redactor());
        traffic.close(&mut result).await;
        if started.reused_from.is_some() || history.trial.end.recorded.is_some() {
            // Only its judges were paid in this run.
            let judge_usage = result.judge_usage.take();
            result.mark_as_recorded();
            result.judge_usage = judge_usage;
        }
        log.emit(Source::Runner, Payload::TrialFinished(result.clone())).await;
        Ok(result)
    }

    /// Fills the record as the live trial would have, under the case as it is now.
    async fn grade(
        &self,
        (history, start): (&History<'_>, &[BlobRef]),
        target: &Target<'_>,
        (log, traffic): (&TrialLog, &Arc<Traffic>),
        record: &mut TrialRecord,
        result: &mut TrialFinished,
    ) -> Result<(), Fault> {
        let Target { suite, case, own_harness, harness, .. } = *target;
        let old = history.trial;
        let (run, machine) = (self.run, &self.run.sandboxes.machine);
        let graders_unchanged = has_same_graders(old, target.started.fingerprint.as_deref());
        let (graded_turns, faults) = stored::outcome(history, case, harness, log.redactor());
        faults.into_iter().for_each(|fault| record.add_fault(fault));
        result.reached_checks = !record.has_fault();
        record.state_faults_in(result, log.redactor());
        result.graded_turns = if result.reached_checks { 0 } else { graded_turns as u32 };
        if run.cancel.is_cancelled() {
            return Err(Fault::interrupted());
        }

        stored::refuse_blind_checks(history, case)?;

        // A workflow's runtimes are named together, as in `claude-code+codex`.
        let names = old.start.runtime.split('+').chain([&*old.start.backend]);
        let runtimes: Vec<_> = names.filter_map(Catalog::get).collect();
        let runtimes: Vec<&Descriptor> = runtimes.iter().map(|runtime| &**runtime).collect();
        let rules = DiffRules {
            ignore: &suite.ignore,
            litter: workspace::litter(runtimes.iter().copied()),
            counts_litter: self.is_probe,
            protected: case.protected.as_ref(),
            is_frozen: false,
        };
        let (changes, mut gaps) = stored::changes(history, &rules);
        let scratch = Arc::new(machine.scratch());
        let site = Site {
            containers: &run.containers,
            sandboxes: &run.sandboxes,
            sources: &run.sources,
            setups: &run.setups,
            suite,
            case,
            policy: own_harness.map(|own| &own.policy),
            log,
            traffic,
            cancel: &run.cancel,
            retries: 0,
        };
        let (is_contained, mut stack) = (case.image.is_some() || old.start.image.is_some(), None);
        if is_contained {
            run.setups.hold(suite, case);
            // With the graders unchanged, each command keeps its result and no engine is needed.
            let started =
                match result.reached_checks && !graders_unchanged && runs_code(case, harness) {
                    true => Box::pin(container::start_again(site, history, &scratch)).await,
                    false => Err("its container is gone".to_owned()),
                };
            run.setups.release(suite, case, &run.tidying);
            stack =
                started.map_err(|path| gaps.insert(0, Gap { path, kind: GapKind::Container })).ok();
        }
        if result.reached_checks {
            let rebuilt = history.final_files(&self.old_blobs).map_err(std::io::Error::other);
            if is_contained
                || runs_code(case, harness)
                || rebuilt.as_ref().is_ok_and(|files| !files.is_empty())
            {
                scratch.make()?;
            }
            let rebuilt =
                rebuilt.and_then(|files| rebuild(&files, &self.old_blobs, &scratch.workspace()));
            match rebuilt {
                Ok(more) => gaps.extend(more),
                Err(error) => {
                    record.add_fault(Fault::machinery(format!(
                        "cannot rebuild the workspace: {error}"
                    )));
                }
            }
        }
        stored::unseen_protection(history, case, &rules)
            .into_iter()
            .for_each(|fault| record.add_fault(fault));
        let mut sandbox = self.sandbox(target).await;
        let network = NetworkRules::new(suite, own_harness.map(|own| &own.policy));
        sandbox.egress = Some(run.sandboxes.proxy(network, traffic, log));
        run.sources.survey(case).await;
        run.sources.conceal(case, &mut sandbox);
        let task = stack.as_ref().and_then(|stack| TaskRun::new(site, stack));
        if let Some(stack) = &stack {
            container::supply(history, &scratch, &mut gaps)
                .map_err(|error| Fault::machinery(error.to_string()))?;
            site.enter(&mut sandbox, &stack.main, &stack.network);
        }
        if result.reached_checks
            && let Some(missing) = Missing::find(history, &self.old_blobs, &mut gaps)
            && !graders_unchanged
            && !record.has_fault()
            && runs_code(case, harness)
            && !is_contained
        {
            run.setups.hold(suite, case);
            let recipe = Recipe {
                suite,
                case,
                sandbox: self.sandbox(target).await,
                home: None,
                spares: None,
                sources: &run.sources,
                log: &run.log,
                notices: &run.sandboxes.notices,
                cancel: &run.cancel,
            };
            let supplied =
                missing.supply((&run.setups, &recipe), (&scratch, &mut sandbox), &mut gaps).await;
            run.setups.release(suite, case, &run.tidying);
            let message = match supplied {
                Ok(()) => "`setup` was run again, for what the evidence does not hold".to_owned(),
                Err(fault) => format!("`setup` could not be run again: {}", fault.reason),
            };
            log.warn("setup_repeated", message).await;
        }
        let stored = Stored {
            results: stored::results(history),
            graders_unchanged,
            harness_is_gone: own_harness.is_none(),
            gaps,
            calls_redacted: stored::calls_redacted(history),
            unset_secret: suite.unset_secret(&machine.env).map(str::to_owned),
        };
        let services = TrialServices {
            models: &run.models,
            suite,
            log,
            scratch: &scratch,
            runtimes,
            cancel: &run.cancel,
            task: task.as_ref(),
            workdir: old.start.image.as_ref().map(|image| &*image.workdir),
            consulted: Default::default(),
        };
        let grading = GradingContext {
            suite,
            case,
            harness,
            log: log.clone(),
            start,
            listings: &run.listings,
            original: None,
            scratch: &scratch,
            sandbox,
            machine,
            services: &services,
            cancel: &run.cancel,
        };
        let grader = Grader::of_stored(grading, stored);
        let turns =
            stored::turns(history, case, graded_turns, log.redactor()).unwrap_or_else(|fault| {
                record.add_fault(fault);
                Vec::new()
            });
        for turn in &turns {
            grader.grade_turn(record, turn, None).await;
        }
        grader.weigh_changes(record, &changes, None).await;
        grader
            .grade_case(
                record,
                turns.last().unwrap_or(&TurnRecord::default()),
                &changes,
                result,
                None,
            )
            .await;
        grader.finish().await;
        result.judge_usage = services.usage_of(Purpose::Judge);
        Ok(())
    }

    /// The agent's code is confined as this regrade is asked to, however it ran at first: the stored
    /// run may be a stranger's.
    async fn sandbox(&self, target: &Target<'_>) -> Sandbox {
        let (run, case, harness) = (self.run, target.case, target.own_harness);
        let asked = run.plan.selection.sandbox.as_deref();
        let asked = case.image.as_ref().map(|_| SandboxKind::Container.as_str()).or(asked);
        let name = asked.or(harness.map(Harness::sandbox)).unwrap_or_default();
        let kind = SandboxKind::parse(name).unwrap_or(SandboxKind::Auto);
        let backend = run.sandboxes.machine.backend_if_needed(kind).await;
        let access =
            Access { write: true, network: harness.is_some_and(|harness| harness.policy.network) };
        let scratch = Arc::new(run.sandboxes.machine.scratch());
        run.sandboxes.open(backend, scratch, target.suite, access)
    }
}
