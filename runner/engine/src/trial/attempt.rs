//! What the parts of one attempt share.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use proofmark_evidence::TrialLog;
use proofmark_gateway::{Meter, Traffic};
use proofmark_grade::reads_events;
use proofmark_runtimes::Finding;
use proofmark_sandbox::Scratch;
use proofmark_spec::{Approvals, Case, Span, Suite};

use crate::containers::Stack;
use crate::setup::SetUp;
use crate::shared::fallbacks::Bound;
use crate::shared::scratch;
use crate::shared::state::RunState;
use crate::tickets::resume::Ticket;
use crate::workspace::Stamped;

/// One try at a trial, on one choice of runtime and model.
pub(super) struct Attempt<'a> {
    pub run: &'a RunState,
    pub asked_runtime: &'a str,
    pub suite: &'a Suite,
    pub case: &'a Case,
    pub bound: &'a Bound,
    pub approvals: Approvals,
    pub log: TrialLog,
    pub scratch: Arc<Scratch>,
    /// The checks' home and temporary folder, which no agent has.
    pub checks: Arc<Scratch>,
    /// What its `setup` left, once that has run.
    pub set_up: OnceLock<Arc<SetUp>>,
    /// How long it waited for that, its source and its images, which is no part of its duration.
    pub shared_wait: Mutex<Duration>,
    /// Its containers, once they run.
    pub stack: OnceLock<Stack>,
    /// How often the trial has been retried.
    pub retries: u32,
    /// The trial's budget, which its agents share.
    pub meter: Arc<Meter>,
    /// What its agents and checks ask of the network.
    pub traffic: Arc<Traffic>,
}

impl<'a> Attempt<'a> {
    pub fn new(run: &'a RunState, id: &str, ticket: Ticket, case: &'a Case) -> Self {
        let (suite, choices) = (run.plan.suite(ticket.trial), &run.choices(ticket.trial).all);
        let bound = choices.get(ticket.fallback as usize).unwrap_or(&choices[0]);
        let binding = &bound.binding;
        // A replay holds each tool's success against the recording's.
        let keeps_events =
            run.models.replay_of(id).is_some() || reads_events(case, Some(&binding.cell.harness));
        let log = TrialLog::new(&run.log, id).keeping(keeps_events);
        // Where the host answers, a spec can only say no.
        let unstated =
            if binding.hooks.approve.is_some() { Approvals::Allow } else { Approvals::Deny };
        let area = scratch::area(&run.sandboxes.machine, binding);
        Self {
            run,
            asked_runtime: &run.plan.cell(ticket.trial).runtime.name,
            suite,
            case,
            bound,
            approvals: case.approvals.or(suite.approvals).unwrap_or(unstated),
            scratch: Arc::new(Scratch::under(area)),
            checks: Arc::new(Scratch::under(area)),
            set_up: Default::default(),
            shared_wait: Default::default(),
            stack: Default::default(),
            retries: ticket.retries,
            meter: Arc::new(Meter::new(suite.budget.trial)),
            traffic: Arc::new(Traffic::new(&log)),
            log,
        }
    }

    /// Begins their removal, which only the end of the run waits for. A workspace that is `stamped`
    /// is kept as a spare, if nothing runs in it.
    pub fn remove_directories(&self, stamped: Option<Stamped>) {
        let remove = |scratch: &Arc<Scratch>| {
            if scratch.is_made() {
                let scratch = scratch.clone();
                self.run.tidying.spawn_blocking(move || scratch.remove());
            }
        };
        match stamped.filter(|_| self.scratch.is_idle() && self.checks.is_idle()) {
            Some(stamped) => self.run.spares.keep(self.scratch.clone(), stamped),
            None => remove(&self.scratch),
        }
        remove(&self.checks);
    }

    /// How long the agent may work.
    pub fn timeout(&self) -> Span {
        self.case.timeout.unwrap_or(self.suite.timeout)
    }

    /// What the runtime cannot do, or does in its own way.
    pub fn findings(&self) -> &[Finding] {
        self.bound.findings(self.worst_answer())
    }

    /// The host's approver may say no to anything.
    pub fn worst_answer(&self) -> Approvals {
        if self.bound.binding.hooks.approve.is_some() { Approvals::Deny } else { self.approvals }
    }
}
