//! What the steps of a workflow share.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use proofmark_grade::Fault;
use proofmark_spec::Step;
use proofmark_spec::harness::Workflow;

use crate::trial::attempt::Attempt;
use crate::trial::conversation::Transcript;
use crate::trial::tally::Share;

/// The agents of one attempt's workflow.
pub(in crate::trial) struct Team<'a> {
    pub(super) attempt: &'a Attempt<'a>,
    pub(super) workflow: &'a Workflow,
    state: Mutex<State>,
}

/// A step that is to be run.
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

/// What changes as the steps run.
#[derive(Default)]
pub(super) struct State {
    pub shares: Vec<Share>,
    /// Of the agent that ended last.
    pub transcript: Transcript,
    /// What is left of each agent's own script, and of the one that the others share.
    pub scripts: HashMap<String, Vec<Step>>,
    pub shared_script: Vec<Step>,
    /// How often each step has run.
    pub runs: HashMap<String, u32>,
    /// How much of the trial's time is gone, on the longest line of steps.
    pub spent: Duration,
    /// The faults of steps that the workflow went on without, or that another's fault outweighed.
    pub faults: Vec<Fault>,
}

impl<'a> Team<'a> {
    pub(super) fn new(attempt: &'a Attempt<'a>, workflow: &'a Workflow) -> Self {
        let state = State {
            scripts: attempt.case.scripts.clone().into_iter().collect(),
            shared_script: attempt.case.turns[0].script.clone(),
            ..State::default()
        };
        Self { attempt, workflow, state: Mutex::new(state) }
    }

    /// Moves the workflow's clock up to a step's, and gives the later of the two.
    pub(super) fn catch_up(&self, spent: Duration) -> Duration {
        let mut state = self.state();
        state.spent = state.spent.max(spent);
        state.spent
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub(super) fn id(&self, member: usize) -> &str {
        &self.workflow.members[member].id
    }

    /// One line an agent, for a model that must choose among them.
    pub(super) fn roster(&self, members: &[usize]) -> String {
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

pub(super) fn section(title: &str, text: &str) -> String {
    format!("## {title}\n\n{text}")
}
