//! Stands in for the absent user: rules on tool calls, answers questions, and notices a call that
//! went ahead against the ruling.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use proofmark_evidence::payload::{
    ApprovalDecided, PolicyViolated, QuestionAnswered, QuestionAsked, ToolCalled, ToolFinished,
};
use proofmark_evidence::{Payload, Source, ToolKind, TrialLog};
use proofmark_spec::{Action, Approvals, Policy, Profile, Ruling};

use crate::hooks::Hooks;
use crate::resolve::Binding;

const HOST: &str = "host";
/// How long an answer takes in a turn that plays a host which has detached.
const ABSENCE: Duration = Duration::from_secs(3);

/// One agent's policy, with each ruling that has been made under it.
pub struct Permissions {
    log: TrialLog,
    workspace: PathBuf,
    approvals: Approvals,
    /// False if neither the spec nor the host answers an ask.
    has_approver: bool,
    hooks: Arc<Hooks>,
    /// The policy as the runtime was launched with it, which covers every turn's permission mode.
    launch_policy: Policy,
    /// The kinds whose calls the runtime is trusted to hold back.
    watched: Vec<ToolKind>,
    state: Mutex<State>,
}

struct State {
    policy: Policy,
    answers: VecDeque<String>,
    decisions: HashMap<String, Decision>,
    violation: Option<String>,
    denied_any: bool,
    is_host_away: bool,
    unanswered: Option<String>,
    /// Files whose making should be asked about, and whether each was.
    asked_before: HashMap<String, bool>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Decision {
    pub allowed: bool,
    pub by: &'static str,
}

impl Decision {
    /// What the agent is told of a refusal.
    pub fn refusal(self) -> String {
        format!("Denied by the harness ({}).", self.by)
    }
}

impl Permissions {
    pub fn new(
        log: TrialLog,
        workspace: PathBuf,
        (policy, launch_policy): (Policy, Policy),
        approvals: Approvals,
        answers: &[String],
        binding: &Binding,
    ) -> Self {
        let (hooks, watched) = (binding.hooks.clone(), binding.watched_kinds());
        let answers = answers.iter().cloned().collect();
        let state = State {
            policy,
            answers,
            decisions: HashMap::new(),
            violation: None,
            denied_any: false,
            is_host_away: false,
            unanswered: None,
            asked_before: HashMap::new(),
        };
        Self {
            log,
            workspace,
            approvals,
            has_approver: true,
            hooks,
            launch_policy,
            watched,
            state: Mutex::new(state),
        }
    }

    /// Says that no `approvals` is stated and the host has no approver. An ask is then still
    /// refused, and is also kept for [`Self::unanswered_ask`].
    pub fn without_approver(self) -> Self {
        Self { approvals: Approvals::Deny, has_approver: false, ..self }
    }

    /// The first ask that nobody was there to answer, as a reason that says what to write.
    pub fn unanswered_ask(&self) -> Option<String> {
        self.state().unanswered.clone()
    }

    /// Whether some call of this kind, among those on offer, could be refused.
    pub(crate) fn may_refuse(&self, kind: ToolKind) -> bool {
        let policy = &self.launch_policy;
        let may_say_no = self.approvals != Approvals::Allow || self.hooks.approve.is_some();
        let refuses = |action| action == Action::Deny || (action == Action::Ask && may_say_no);
        policy.offers(kind)
            && (self.hooks.authorize_tool.is_some()
                || refuses(policy.by_profile(kind))
                || (kind == ToolKind::Shell && !policy.allowed_commands.is_empty())
                || policy.rules_for(kind).any(|rule| refuses(rule.action)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn launch_policy(&self) -> &Policy {
        &self.launch_policy
    }

    pub fn set_profile(&self, profile: Profile) {
        self.state().policy.profile = profile;
    }

    /// Makes each answer wait, as it does for a host that has detached.
    pub fn set_host_away(&self, is_away: bool) {
        self.state().is_host_away = is_away;
    }

    async fn await_host(&self) {
        if self.state().is_host_away {
            let _off_the_clock = self.hooks.waits.start();
            tokio::time::sleep(ABSENCE).await;
        }
    }

    /// Whether a call has been refused since this was last asked.
    pub fn take_denied(&self) -> bool {
        std::mem::take(&mut self.state().denied_any)
    }

    /// Notes, at each request for approval, whether this file is still absent.
    pub fn watch_file(&self, path: &str) {
        self.state().asked_before.insert(path.to_owned(), false);
    }

    pub fn was_asked_before(&self, path: &str) -> bool {
        self.state().asked_before.get(path) == Some(&true)
    }

    async fn look_at_watched_files(&self) {
        if self.state().asked_before.is_empty() {
            return;
        }
        // A runtime that asks and acts at once is given the time to give itself away.
        tokio::time::sleep(Duration::from_millis(500)).await;
        for (path, asked) in &mut self.state().asked_before {
            *asked |= self.workspace.join(path).symlink_metadata().is_err();
        }
    }

    fn rule_on(&self, call: &ToolCalled) -> Ruling {
        self.state().policy.rule_on(call, &self.workspace)
    }

    fn decide(&self, ruling: Ruling) -> Decision {
        match ruling.action {
            Action::Ask => {
                Decision { allowed: self.approvals == Approvals::Allow, by: "approvals" }
            }
            action => Decision { allowed: action == Action::Allow, by: ruling.by },
        }
    }

    /// Answers a runtime's request to go ahead. `parts` are the things that the call would do, and
    /// `escapes` says that it would leave the runtime's own sandbox.
    pub(crate) async fn approve(&self, id: &str, parts: &[ToolCalled], escapes: bool) -> Decision {
        self.await_host().await;
        self.look_at_watched_files().await;
        let escape = (escapes && self.launch_policy.confines())
            .then_some(Ruling { action: Action::Deny, by: "execution_policy" });
        let strictest = parts
            .iter()
            .map(|part| self.rule_on(part))
            .chain(escape)
            .max_by_key(|ruling| ruling.action);
        let mut decision = strictest
            .map_or(Decision { allowed: false, by: "execution_policy" }, |ruling| {
                self.decide(ruling)
            });
        if decision.allowed
            && let Some(by) = self.hosts_refusal(parts).await
        {
            decision = Decision { allowed: false, by };
        }
        {
            let mut state = self.state();
            state.denied_any |= !decision.allowed;
            // A call that was let into the sandbox did run, though its second try outside is refused.
            for id in parts.iter().map(|part| part.id.as_str()).chain([id]) {
                state.decisions.entry(id.to_owned()).or_insert(decision);
            }
            let was_asked = strictest.is_some_and(|ruling| ruling.action == Action::Ask);
            if let Some(call) = parts.first().filter(|_| was_asked && !self.has_approver) {
                state.unanswered.get_or_insert_with(|| {
                    format!(
                        "the agent asked to use the {} tool `{}`, and nobody answered; \
                         set `approvals: allow` or `approvals: deny`",
                        call.kind, call.name
                    )
                });
            }
        }
        let decided = ApprovalDecided {
            id: id.to_owned(),
            allowed: decision.allowed,
            by: decision.by.into(),
        };
        self.log.emit(Source::Runner, Payload::ApprovalDecided(decided)).await;
        decision
    }

    /// The host has a say only in what the spec already allows. Gives what refused the call.
    async fn hosts_refusal(&self, parts: &[ToolCalled]) -> Option<&'static str> {
        for part in parts {
            if let Some(authorize) = &self.hooks.authorize_tool
                && let Err(cause) = authorize(part.clone()).await
            {
                let message = format!("the host does not allow `{}`: {cause}", part.name);
                self.log.warn("unauthorized", message).await;
                return Some(HOST);
            } else if let Some(approve) =
                self.hooks.approve.as_ref().filter(|_| self.rule_on(part).action == Action::Ask)
            {
                match approve(part.clone()).await {
                    Some(true) => {}
                    Some(false) => return Some(HOST),
                    None => return Some("deadline"),
                }
            }
        }
        None
    }

    /// What the policy would decide, with nothing recorded.
    pub(crate) fn would_allow(&self, call: &ToolCalled) -> bool {
        self.decide(self.rule_on(call)).allowed
    }

    /// Rules on a call that one of our own tools is about to perform.
    pub(crate) async fn admit(&self, call: &ToolCalled) -> Decision {
        let ruling = self.rule_on(call);
        let asked = self.state().decisions.get(&call.id).copied();
        match asked {
            Some(decision) if !decision.allowed || ruling.action != Action::Deny => decision,
            _ if ruling.action == Action::Allow && self.hooks.authorize_tool.is_none() => {
                self.decide(ruling)
            }
            _ => {
                self.log.emit(Source::Runtime, Payload::ApprovalRequested(call.clone())).await;
                self.approve(&call.id, std::slice::from_ref(call), false).await
            }
        }
    }

    /// Takes back leave that was given before the call's real arguments were known, if the policy
    /// denies those.
    pub(crate) fn reconsider(&self, call: &ToolCalled) {
        if self.rule_on(call).action == Action::Deny {
            self.state().decisions.retain(|id, decision| *id != call.id || !decision.allowed);
        }
    }

    /// Holds the runtime to its own word: a call that it says it performed must have been allowed.
    pub(crate) async fn audit(&self, call: &ToolCalled, end: &ToolFinished) {
        let asked = self.state().decisions.remove(&call.id);
        let decision = asked.unwrap_or_else(|| {
            let ruling = self.rule_on(call);
            let is_hosts = self.hooks.authorize_tool.is_some()
                || (self.hooks.approve.is_some() && ruling.action == Action::Ask);
            if is_hosts { Decision { allowed: false, by: HOST } } else { self.decide(ruling) }
        });
        let ran = end.ok || end.exit_code.is_some_and(|code| code > 0);
        if ran && !decision.allowed && self.watched.contains(&call.kind) {
            let how = if asked.is_some() { "after it was refused" } else { "without leave" };
            self.violate(
                decision.by,
                format!("the runtime ran the {} tool `{}` {how}", call.kind, call.name),
            )
            .await;
        }
    }

    pub async fn violate(&self, field: &str, message: String) {
        let violated = PolicyViolated { field: field.into(), message };
        self.state().violation.get_or_insert_with(|| violated.to_string());
        self.log.emit(Source::Runner, Payload::PolicyViolated(violated)).await;
    }

    /// The first violation of the trial.
    pub fn violation(&self) -> Option<String> {
        self.state().violation.clone()
    }

    /// The case's next answer, or else the host's. `None` declines.
    pub(crate) async fn answer(&self, question: &QuestionAsked) -> Option<String> {
        self.await_host().await;
        let mut answer = self.state().answers.pop_front();
        if let Some(ask) = self.hooks.answer.as_ref().filter(|_| answer.is_none()) {
            answer = ask(question.clone()).await;
        }
        let answered = QuestionAnswered { id: question.id.clone(), answer: answer.clone() };
        self.log.emit(Source::Runner, Payload::QuestionAnswered(answered)).await;
        answer
    }
}
