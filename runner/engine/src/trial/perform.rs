//! Runs an attempt's agents and its grader, and puts what they find in the record.

use std::sync::Arc;
use std::time::Duration;

use proofmark_evidence::Usage;
use proofmark_evidence::payload::{Purpose, TrialFinished};
use proofmark_grade::{
    Fault, Grader, GradingContext, OUTPUT_BYTES, TrialRecord, Tripwires, Witness,
};
use proofmark_runtimes::{Class, Context};
use serde_json::json;

use super::attempt::Attempt;
use super::conversation::Conversation;
use super::tally::{self, Share};
use super::workflow::Team;
use crate::shared::services::TrialServices;
use crate::workspace::{self, Diff, DiffRules, LiveStart, Start};

/// A runtime that has just run, and what stood around it.
struct Watched<'a> {
    context: Arc<Context>,
    tripwires: &'a Tripwires,
}

impl Attempt<'_> {
    /// Fails with a fault that came before any agent ran. Later ones go into the record.
    pub(super) async fn perform(
        &self,
        start: Arc<Start>,
        record: &mut TrialRecord,
        result: &mut TrialFinished,
    ) -> Result<(), Fault> {
        let (binding, machine) = (&self.bound.binding, &self.run.sandboxes.machine);
        for finding in self.findings().iter().filter(|finding| finding.class == Class::Warning) {
            self.log.warn("harness", finding.to_string()).await;
        }
        self.note_preparation(&start).await;
        let tripwires = Tripwires::set(self.case, &self.scratch)?;
        let task = self.task();
        let services = TrialServices {
            models: &self.run.models,
            suite: self.suite,
            log: &self.log,
            scratch: &self.scratch,
            runtimes: binding.agents().into_iter().map(|(_, agent)| &*agent.descriptor).collect(),
            cancel: &self.run.cancel,
            task: task.as_ref(),
            workdir: self.stack.get().map(|stack| &*stack.used.workdir),
            consulted: Default::default(),
        };
        let set_up = self.set_up.get().map(|result| &result.template);
        let original = LiveStart {
            start: start.clone(),
            set_up,
            scratch: &self.scratch,
            cancel: &self.run.cancel,
        };
        let grader = Grader::live(GradingContext {
            suite: self.suite,
            case: self.case,
            harness: Some(&binding.cell.harness),
            log: self.log.clone(),
            start: &start.manifests,
            listings: &self.run.listings,
            original: Some(&original),
            scratch: &self.scratch,
            sandbox: self.sandbox(binding, self.checks.clone())?,
            machine,
            services: &services,
            cancel: &self.run.cancel,
        });

        self.play_fix().await?;
        let mut watched = None;
        let (transcript, shares) = match &binding.cell.harness.workflow {
            Some(workflow) => Box::pin(Team::run(self, workflow, record)).await,
            None => {
                let (log, scratch) = (self.log.clone(), self.scratch.clone());
                let agent = self.agent(binding, log, scratch, &tripwires, Duration::ZERO).await?;
                let context = agent.context.clone();
                let watched = watched.insert(Watched { context, tripwires: &tripwires });
                let mut conversation = Conversation::new(self, agent);
                let held =
                    self.take_turns(&mut conversation, watched, (&grader, &services), record).await;
                let (transcript, held) = conversation.end(held).await;
                held.unwrap_or_else(|fault| record.add_fault(fault));
                self.review_listing(&watched.context).await;
                let share = Share::of(&watched.context, &transcript, self.suite).await;
                (transcript, vec![share])
            }
        };
        tally::add_up(&shares, self.asked_runtime, self.log.redactor(), result);
        // A recorded reply comes at once, so a replay takes at least as long as its recording did.
        let recorded = self
            .run
            .models
            .replay_of(self.log.trial())
            .and_then(|run| run.agent_ms(self.log.trial()));
        result.agent_ms = Some(transcript.time.as_millis() as u64).max(recorded);
        result.output = self.log.redactor().head(&transcript.last.answer, OUTPUT_BYTES);
        for violation in shares.iter().filter_map(|share| share.violation.clone()) {
            record.add_violation(violation);
        }
        self.scratch.check_room().unwrap_or_else(|full| record.add_fault(full.into()));
        self.take_stock().await.unwrap_or_else(|fault| record.add_fault(fault));
        self.retire_home().unwrap_or_else(|fault| record.add_fault(fault));

        let Diff { changes, fault } = self.record_changes(start.clone()).await;
        fault.into_iter().for_each(|fault| record.add_fault(fault));
        grader.weigh_changes(record, &changes, self.frozen_by()).await;
        result.reached_checks = !record.has_fault();
        if self.run.feed.is_some() {
            grader.accept_session(record);
        } else {
            if watched.is_none() && result.reached_checks {
                grader.grade_turn(record, &transcript.last, None).await;
            }
            let witness = watched.as_ref().map(|watched| watched as &dyn Witness);
            grader.grade_case(record, &transcript.last, &changes, result, witness).await;
        }
        grader.finish().await;
        result.judge_usage = services.usage_of(Purpose::Judge);
        result.user_usage = services.usage_of(Purpose::User).map(Box::new);
        Ok(())
    }

    /// Makes the changes of the case's `fix`, where this trial is to prove them.
    async fn play_fix(&self) -> Result<(), Fault> {
        let Some(fix) = self.case.fix.as_ref().filter(|fix| fix.is_played) else {
            return Ok(());
        };
        Box::pin(self.run.sources.apply_fix(fix, self.scratch.workspace().into())).await?;
        self.push().await
    }

    async fn take_turns(
        &self,
        conversation: &mut Conversation<'_>,
        watched: &Watched<'_>,
        (grader, services): (&Grader<'_>, &TrialServices<'_>),
        record: &mut TrialRecord,
    ) -> Result<(), Fault> {
        conversation.begin().await?;
        if let Some(feed) = &self.run.feed {
            return Box::pin(conversation.serve(&mut *feed.lock().await)).await;
        }
        let (task, mut said) = (services.task, Vec::new());
        for (index, turn) in self.case.turns.iter().enumerate() {
            // Each step of a task is a session of its own, with its own time.
            let step = self.case.task.as_ref().map(|task| &task.steps[index]);
            if let Some(task) = task.filter(|_| index > 0) {
                task.begin_step(index, self.is_scripted()).await?;
                conversation.spent = Duration::ZERO;
            }
            conversation.limit = step.and_then(|step| step.timeout).unwrap_or(self.timeout().0);
            if step.is_some() && index > 0 {
                conversation.begin().await?;
            }
            let is_last = index + 1 == self.case.turns.len();
            let ends = (is_last && self.case.user.is_none()) || step.is_some();
            conversation.exchange(turn, ends, None).await?;
            if let Some(user) = &self.case.user {
                let answer = &conversation.transcript.last.answer;
                said.extend(
                    turn.prompt.iter().map(|prompt| json!({"user": prompt, "agent": answer})),
                );
                if is_last {
                    Box::pin(conversation.talk_with(user, std::mem::take(&mut said), services))
                        .await?;
                }
            }
            if !is_last || !turn.checks.is_empty() {
                self.pull().await?;
            }
            self.scratch.check_room()?;
            grader.grade_turn(record, &conversation.transcript.last, Some(watched)).await;
            if !turn.checks.is_empty() {
                self.push().await?;
            }
            task.map_or(Ok(()), |task| task.end_step(index))?;
        }
        Ok(())
    }

    async fn record_changes(&self, start: Arc<Start>) -> Diff {
        if !self.scratch.is_made() {
            return Diff::default();
        }
        let binding = &self.bound.binding;
        let agents = binding.agents();
        let rules = DiffRules {
            ignore: &self.suite.ignore,
            litter: workspace::litter(agents.iter().map(|(_, agent)| &*agent.descriptor)),
            counts_litter: binding.probing,
            protected: self.case.protected.as_ref(),
            is_frozen: self.frozen_by().is_some(),
        };
        let (root, cancel) = (self.scratch.workspace(), &self.run.cancel);
        Box::pin(workspace::record_changes(start, &root, rules, &self.log, cancel)).await
    }

    /// The field by which nothing may change, if that is so for every agent and in every mode.
    fn frozen_by(&self) -> Option<&'static str> {
        let binding = &self.bound.binding;
        let agents =
            if binding.team.is_empty() { std::slice::from_ref(binding) } else { &binding.team };
        let mut first = None;
        for policy in agents.iter().map(|agent| &agent.cell.harness.policy) {
            let modes = self.case.turns.iter().filter_map(|turn| turn.permission_mode);
            for profile in [policy.profile].into_iter().chain(modes) {
                first.get_or_insert(policy.under(profile).freezes_workspace(self.approvals)?);
            }
        }
        first
    }
}

impl Witness for Watched<'_> {
    fn left_behind(&self) -> Option<String> {
        self.context.recorder.left_behind()
    }

    fn wire_usage(&self) -> Usage {
        self.context.route.usage()
    }

    fn was_asked_before(&self, path: &str) -> bool {
        self.context.permissions.was_asked_before(path)
    }

    fn reached_listener(&self) -> bool {
        self.tripwires.was_reached()
    }

    fn written_outside(&self) -> Vec<String> {
        self.tripwires.written_outside()
    }
}
