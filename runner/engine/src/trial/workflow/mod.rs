//! Workflows. The engine runs each agent as a conversation of its own, in the one workspace.

mod delegation;
mod modes;
mod step;

use std::collections::HashMap;

use parking_lot::{Mutex, MutexGuard};
use proofmark_evidence::payload::{TurnFinished, TurnOutcome, TurnStarted};
use proofmark_evidence::{Payload, Source, Usage};
use proofmark_spec::Step;
use proofmark_spec::harness::Workflow;
use tokio::time::Instant;

use super::tally::Share;
use super::{Attempt, Transcript};
use crate::verdict::Verdict;

pub(super) struct Team<'a> {
    attempt: &'a Attempt<'a>,
    workflow: &'a Workflow,
    deadline: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    shares: Vec<Share>,
    /// Of the agent that ended last.
    transcript: Transcript,
    /// What is left of each agent's own script, and of the one that the others share.
    scripts: HashMap<String, Vec<Step>>,
    shared_script: Vec<Step>,
    /// How often each step has run.
    runs: HashMap<String, u32>,
}

impl<'a> Team<'a> {
    /// The whole workflow is the trial's one turn.
    pub async fn run(
        attempt: &'a Attempt<'a>,
        workflow: &'a Workflow,
        deadline: Instant,
    ) -> (Transcript, Vec<Share>, Result<(), Verdict>) {
        let (turn, began) = (&attempt.case.turns[0], Instant::now());
        let state = State {
            scripts: attempt.case.scripts.clone().into_iter().collect(),
            shared_script: turn.script.clone(),
            ..State::default()
        };
        let team = Self { attempt, workflow, deadline, state: Mutex::new(state) };
        let task = turn.prompt.clone().unwrap_or_default();
        let started =
            TurnStarted { turn: 1, follow_up: 0, prompt: task.clone(), images: Vec::new() };
        attempt.log.emit(Source::Runner, Payload::TurnStarted(started)).await;
        let answered = team.answer(&task).await;
        let finished = TurnFinished {
            turn: 1,
            outcome: if answered.is_ok() { TurnOutcome::Completed } else { TurnOutcome::Failed },
            reason: answered.as_ref().err().map(|verdict| verdict.reason.clone()),
            output: answered.clone().unwrap_or_default(),
            usage: Usage::default(),
        };
        let State { shares, mut transcript, .. } = team.state.into_inner();
        (transcript.answer, transcript.time) = (finished.output.clone(), began.elapsed());
        attempt.log.emit(Source::Runner, Payload::TurnFinished(finished)).await;
        (transcript, shares, answered.map(drop))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    fn id(&self, member: usize) -> &str {
        &self.workflow.members[member].id
    }

    /// One line an agent, for a model that must choose among them.
    fn roster(&self, members: &[usize]) -> String {
        let line = |member: &usize| {
            format!(
                "- {}: {}\n",
                self.id(*member),
                self.workflow.members[*member].role.as_deref().unwrap_or("no role given")
            )
        };
        members.iter().map(line).collect()
    }
}

fn section(title: &str, text: &str) -> String {
    format!("## {title}\n\n{text}")
}
