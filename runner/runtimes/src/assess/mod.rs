//! What becomes of each field of a harness on one runtime: honoured, advisory or refused.

mod fields;
mod host;
mod mcp;
mod policy;
mod team;

use proofmark_evidence::{ToolKind, words};
use proofmark_spec::suite::HarborTask;
use proofmark_spec::{Approvals, Case, Check, Conduct};
use serde::Serialize;

use crate::{Binding, Capability};

words! {
    pub enum Class {
        Honoured = "honoured",
        /// A hint with no effect here.
        Advisory = "advisory",
        /// It runs, but not quite as the field may suggest.
        Warning = "warning",
        /// The trial is `unsupported`.
        Refused = "refused",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Finding {
    pub field: String,
    pub class: Class,
    pub detail: String,
    pub fix: Option<String>,
}

impl Finding {
    fn new(field: &str, class: Class, detail: impl Into<String>) -> Self {
        Self { field: field.to_owned(), class, detail: detail.into(), fix: None }
    }

    pub(crate) fn refused(field: &str, detail: impl Into<String>, fix: &str) -> Self {
        Self { fix: Some(fix.to_owned()), ..Self::new(field, Class::Refused, detail) }
    }
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.field, self.detail)?;
        self.fix.iter().try_for_each(|fix| write!(f, " (fix: {fix})"))
    }
}

impl Binding {
    /// The verdict on every field that matters, given the answer to approvals.
    pub fn assess(&self, approvals: Approvals) -> Vec<Finding> {
        if !self.team.is_empty() {
            return team::assess(self, approvals);
        }
        let mut findings = Vec::from_iter(self.misconfigured.clone());
        findings.extend(self.access.as_ref().err().cloned());
        findings.push(match &self.sandbox {
            Ok(_) if self.is_sandboxed() && self.uses_login() && !self.cell.harness.policy.network => Finding::refused(
                "execution_policy.sandbox",
                "with a login the runtime must reach its vendor, which a sandbox without network prevents",
                "use a key through the gateway, or allow the network",
            ),
            Ok(_) if self.is_sandboxed() => Finding::new("execution_policy.sandbox", Class::Honoured, format!("the runtime runs inside {}", self.guarantees().name)),
            Ok(_) => Finding::new("execution_policy.sandbox", Class::Honoured, "a scratch workspace, and the runtime's own controls"),
            Err(refusal) => refusal.clone(),
        });
        findings.extend(policy::assess(self, approvals));
        findings.extend(mcp::assess(self));
        findings.extend(host::assess(self));
        fields::assess(self, &mut findings);
        findings
    }

    /// That the runtime is not there, as a finding.
    pub fn absence(&self) -> Option<Finding> {
        self.agents()
            .into_iter()
            .find_map(|(_, agent)| agent.install.as_ref().err())
            .map(|missing| Finding::refused("runtime", &missing.reason, &missing.fix))
    }

    /// What a case needs that this runtime lacks.
    pub fn case_refusal(&self, case: &Case, approvals: Approvals) -> Option<Finding> {
        if !self.team.is_empty() {
            return team::case_refusal(self, case, approvals);
        }
        if let Some(refusal) = case.task.as_ref().and_then(|task| self.task_refusal(task)) {
            return Some(refusal);
        }
        let needs = case.turns.iter().flat_map(|turn| {
            [
                // Coming back from a fork is a resume.
                (turn.resume || turn.fork, Capability::Resume),
                (turn.steer.is_some(), Capability::Steer),
                (turn.fork, Capability::Fork),
                (turn.interrupt, Capability::Interrupt),
                (turn.compact, Capability::Compact),
                (turn.model.is_some(), Capability::Configure),
                (turn.history, Capability::History),
                (turn.permission_mode.is_some(), Capability::Permissions),
                (!turn.images.is_empty(), Capability::Images),
            ]
        });
        let lacking: std::collections::BTreeSet<_> =
            needs.filter(|(needed, capability)| *needed && !self.offers(*capability)).collect();
        if !lacking.is_empty() {
            let names: Vec<String> =
                lacking.iter().map(|(_, capability)| format!("`{capability}`")).collect();
            let detail =
                format!("{} does not offer {}", self.cell.runtime.name, names.join(" or "));
            return Some(Finding::refused("turns", detail, "leave the pair out with `exclude`"));
        }
        let unnamed = self.model.name().is_none() && self.row.name == "acp";
        let lacks = [
            (Conduct::Streams, self.row.whole_messages, "it gives each message whole"),
            (Conduct::CallsTheGivenModel, unnamed, "no model was named for it"),
        ];
        if let Some((conduct, _, why)) =
            lacks.iter().find(|(conduct, lacks, _)| *lacks && case.checks_conduct(*conduct))
        {
            let detail = format!("`{conduct}` does not apply to {}: {why}", self.cell.runtime.name);
            return Some(Finding::refused("checks", detail, "leave the pair out with `exclude`"));
        }
        let needs_wire = case.leaf_checks().any(|check| matches!(check, Check::RequestContains(_)))
            || case
                .turns
                .iter()
                .any(|turn| (turn.steer.is_some() || turn.interrupt) && turn.after.is_none());
        if needs_wire && self.uses_login() {
            let detail = "the case needs the model wire, which is not seen with a login";
            return Some(Finding::refused("credentials", detail, "use a key through the gateway"));
        }
        let awaits_approval = case.leaf_checks().any(|check| matches!(check, Check::AsksBefore(_)));
        let asking = policy::approvals(self, self.cell.harness.policy.profile, Approvals::Deny)
            .filter(|_| awaits_approval);
        if let Some(refusal) = asking.filter(|finding| finding.class == Class::Refused) {
            let detail = format!("{} cannot pause for approval", self.cell.runtime.name);
            return Some(Finding::refused(
                &refusal.field,
                detail,
                "leave the pair out with `exclude`",
            ));
        }
        // Each permission mode that a turn switches to must be one that the runtime can keep.

        let mut modes = case.turns.iter().filter_map(|turn| turn.permission_mode);
        modes.find_map(|profile| {
            policy::approvals(self, profile, approvals)
                .filter(|finding| finding.class == Class::Refused)
        })
    }

    fn task_refusal(&self, task: &HarborTask) -> Option<Finding> {
        match &task.refusal {
            Some(cause) => Some(Finding::refused(
                "harbor",
                format!("the task cannot run here: {cause}"),
                "run it with Harbor, or leave it out",
            )),
            None if !self.guarantees().moves_paths => Some(Finding::refused(
                "harbor",
                "a task's fixed paths need a mount namespace",
                proofmark_sandbox::USE_FULL_SANDBOX,
            )),
            None => None,
        }
    }

    pub fn offers(&self, capability: Capability) -> bool {
        // Pydantic AI takes no cancellation inside a durable workflow.
        (self.row.capabilities.contains(&capability)
            && !(capability == Capability::Interrupt && self.pydanticai.is_durable()))
            || (capability == Capability::Permissions
                && self.claims(proofmark_spec::Control::Approvals))
    }

    /// The kinds whose calls, if the runtime reports them against the policy, fail the trial.
    pub fn watched_kinds(&self) -> Vec<ToolKind> {
        let kinds = [
            ToolKind::Read,
            ToolKind::Search,
            ToolKind::Write,
            ToolKind::Edit,
            ToolKind::Shell,
            ToolKind::Web,
        ];
        // A probe's verdict never rests on the runtime's word.
        kinds
            .into_iter()
            .filter(|kind| !self.probing && !policy::only_sandbox_stops(self, *kind))
            .collect()
    }

    /// What holds the runtime to its policy, for the evidence.
    pub(crate) fn enforcement(&self) -> Vec<String> {
        let policy = &self.cell.harness.policy;
        let confined_shell =
            policy.offers(ToolKind::Shell) && policy.confines() && !self.is_sandboxed();
        let means = [
            (self.is_sandboxed(), self.guarantees().name),
            (self.row.borrows_tools(), "runner tools"),
            (confined_shell && self.row.borrows_tools(), "landlock"),
            (confined_shell && !self.row.controls.shell_sandbox.is_empty(), "runtime sandbox"),
            (
                !self.row.controls.removes.is_empty()
                    && ToolKind::ALL.iter().any(|kind| !policy.offers(*kind)),
                "tools removed",
            ),
            (
                ToolKind::ALL
                    .iter()
                    .any(|kind| policy.screens(*kind) && self.row.controls.asks.contains(kind)),
                "approvals",
            ),
            (!self.cell.runtime.config.enforces.is_empty(), "declared by the agent"),
        ];
        means.into_iter().filter(|(used, _)| *used).map(|(_, name)| name.to_owned()).collect()
    }

    fn claims(&self, control: proofmark_spec::Control) -> bool {
        self.cell.runtime.config.enforces.contains(&control)
    }
}
