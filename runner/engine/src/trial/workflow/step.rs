//! One step of a workflow, with its retries and its fallbacks.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use proofmark_evidence::payload::{SubagentFinished, SubagentStarted};
use proofmark_evidence::{Payload, Source, Status};
use proofmark_runtimes::Closing;
use proofmark_runtimes::hooks::Work;
use proofmark_spec::{Step, Turn};
use tokio::time::{Instant, timeout_at};

use super::Team;
use crate::trial::conversation::Conversation;
use crate::trial::tally::Share;
use crate::verdict::Verdict;

const MAX_STEPS: u32 = 500;

#[derive(Clone)]
pub(super) struct Order {
    pub member: usize,
    pub prompt: String,
    /// The step that delegated it, and how many did before that.
    pub parent: Option<String>,
    pub depth: u32,
}

impl Order {
    pub fn new(member: usize, prompt: String) -> Self {
        Self { member, prompt, parent: None, depth: 0 }
    }
}

impl Team<'_> {
    /// Only a step that broke is tried again. Boxed, since a step may delegate further steps.
    pub(super) fn step(&self, order: Order) -> BoxFuture<'_, Result<String, Verdict>> {
        let settings = &self.workflow.settings;
        let retries = (0..settings.max_retries).map(|_| ("trying it again", order.clone()));
        let reworded = settings
            .fallback_prompt
            .as_ref()
            .map(|brief| Order { prompt: format!("{brief}\n\n{}", order.prompt), ..order.clone() });
        let stand_in = self
            .workflow
            .stand_in
            .filter(|member| *member != order.member)
            .map(|member| Order { member, ..order.clone() });
        let later: Vec<_> = retries
            .chain(reworded.map(|order| ("trying `fallback_prompt`", order)))
            .chain(stand_in.map(|order| ("trying `fallback_step_id`", order)))
            .collect();
        async move {
            let mut result = self.try_step(&order).await;
            for (remedy, order) in later {
                let Some(broke) = result.as_ref().err().filter(|verdict| {
                    verdict.status == Status::Error && Instant::now() < self.deadline
                }) else {
                    break;
                };
                self.attempt.log.warn("step_retried", format!("{}; {remedy}", broke.reason)).await;
                result = self.try_step(&order).await;
            }
            result
        }
        .boxed()
    }

    async fn try_step(&self, order: &Order) -> Result<String, Verdict> {
        let (member, id) = (&self.workflow.members[order.member], self.name_step(order)?);
        let log = &self.attempt.log;
        log.emit(
            Source::Runner,
            Payload::SubagentStarted(SubagentStarted { id: id.clone(), name: member.id.clone() }),
        )
        .await;
        let result = match &member.step {
            Some(name) => self.by_host(name, order).await,
            None => self.by_agent(&id, order).await,
        };
        log.emit(
            Source::Runner,
            Payload::SubagentFinished(SubagentFinished { id: id.clone(), ok: result.is_ok() }),
        )
        .await;
        result.map_err(|verdict| Verdict {
            reason: format!("step {id}: {}", verdict.reason),
            ..verdict
        })
    }

    /// Such as `lead/tests#2`: the same from run to run, so that a replay finds it.
    fn name_step(&self, order: &Order) -> Result<String, Verdict> {
        let mut state = self.state();
        if self.attempt.run.cancel.is_cancelled() {
            return Err(Verdict::interrupted());
        } else if state.runs.values().sum::<u32>() >= MAX_STEPS {
            return Err(Verdict::new(
                Status::Timeout,
                format!("the workflow took more than the limit of {MAX_STEPS} steps"),
            ));
        }
        let path = order
            .parent
            .iter()
            .map(String::as_str)
            .chain([self.id(order.member)])
            .collect::<Vec<_>>()
            .join("/");
        match *state.runs.entry(path.clone()).and_modify(|runs| *runs += 1).or_insert(1) {
            1 => Ok(path),
            runs => Ok(format!("{path}#{runs}")),
        }
    }

    async fn by_host(&self, name: &str, order: &Order) -> Result<String, Verdict> {
        let (attempt, harness) = (self.attempt, &self.workflow.members[order.member].harness);
        attempt.scratch.make()?;
        let arguments = harness.step_config().cloned().into();
        let work = attempt.run.models.hooks.steps[name](Work {
            workspace: attempt.scratch.workspace().into(),
            text: order.prompt.clone(),
            arguments,
        });
        let done = attempt.run.cancel.run_until_cancelled(timeout_at(self.deadline, work)).await;
        done.ok_or_else(Verdict::interrupted)?
            .map_err(|_| Verdict::new(Status::Timeout, "it ran out of time"))?
            .map_err(Verdict::error)
    }

    async fn by_agent(&self, id: &str, order: &Order) -> Result<String, Verdict> {
        let (attempt, member) = (self.attempt, &self.workflow.members[order.member]);
        let binding = &attempt.bound.binding.team[order.member];
        let script = self.take_script(&member.id);
        let scratch = Arc::new(attempt.scratch.for_step(id)?);
        attempt.copy_home(binding, scratch.clone()).await?;
        let agent = attempt
            .agent(
                binding,
                attempt.log.for_step(Some(id)),
                scratch,
                &Default::default(),
                self.deadline,
            )
            .await?;
        let context = agent.context.clone();
        let role =
            member.role.as_ref().map(|role| format!("Your role: {role}\n\n")).unwrap_or_default();
        let prompt = format!("{role}{}{}", order.prompt, self.offer_of_delegates(order));
        let turn = Turn {
            prompt: Some(prompt),
            images: attempt.case.turns[0].images.clone(),
            script,
            ..Turn::default()
        };
        let mut conversation = Conversation::new(attempt, agent, self.deadline);
        let talk = async {
            conversation.begin().await?;
            conversation.ask(&turn, false, None).await?;
            self.serve_delegations(&mut conversation, id, order).await?;
            conversation.conform().await?;
            conversation.close(Closing::Finished).await;
            Ok(())
        };
        let held = talk.await;
        let (transcript, held) = conversation.end(held).await;
        let (share, answer) =
            (Share::of(&context, &transcript, attempt.suite).await, transcript.answer.clone());
        let mut state = self.state();
        state
            .scripts
            .entry(member.id.clone())
            .and_modify(|own| own.extend(context.route.rest_of_script()));
        state.shares.push(share);
        state.transcript = transcript;
        held.map(|()| answer)
    }

    /// All that is left of the agent's own script; or else the shared one, up to its next answer.
    fn take_script(&self, agent: &str) -> Vec<Step> {
        let mut state = self.state();
        if let Some(own) = state.scripts.get_mut(agent) {
            return std::mem::take(own);
        }
        let shared = &mut state.shared_script;
        let end = shared
            .iter()
            .position(|step| matches!(step, Step::Say(_) | Step::Fault(_)))
            .map_or(shared.len(), |place| place + 1);
        shared.drain(..end).collect()
    }
}
