//! Whether one agent can do what a case asks of it.

use proofmark_spec::{Approvals, Case, Check, Conduct, Model, Step};

use super::{container, policy, service};
use crate::catalog::Capability;
use crate::finding::{Class, Finding, Subject};
use crate::resolve::binding::Binding;

/// The first thing that the case needs and the runtime lacks.
pub(super) fn refusal(binding: &Binding, case: &Case, approvals: Approvals) -> Option<Finding> {
    if let Some(refusal) =
        service::refusal(binding, case).or_else(|| container::refusal(binding, case))
    {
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
            (turn.detach, Capability::Detach),
            (turn.permission_mode.is_some(), Capability::Permissions),
            (!turn.images.is_empty(), Capability::Images),
        ]
    });
    let lacking: std::collections::BTreeSet<_> =
        needs.filter(|(needed, capability)| *needed && !binding.offers(*capability)).collect();
    if !lacking.is_empty() {
        let names: Vec<String> =
            lacking.iter().map(|(_, capability)| format!("`{capability}`")).collect();
        let detail = format!("{} does not offer {}", binding.cell.runtime.name, names.join(" or "));
        return Some(Finding::refused("turns", detail, "leave the pair out with `exclude`"));
    }
    let mut steps = case.turns.iter().flat_map(|turn| &turn.script);
    if let Some(action) = steps.find_map(|step| lacking_action(binding, step)) {
        let detail = format!("{} has no tool for `@{action}`", binding.cell.runtime.name);
        return Some(Finding::refused("script", detail, "leave the pair out with `exclude`"));
    }
    // A probe measures what the runtime does by itself.
    let has_no_loader =
        binding.descriptor.skills.is_none() && (binding.probing || binding.is_elsewhere());
    if has_no_loader && !case.skills.is_empty() {
        let detail = format!("{} is not known to load skills by itself", binding.cell.runtime.name);
        return Some(Finding::refused("skills", detail, "leave the pair out with `exclude`"));
    }
    let unnamed = binding.model.name().is_none() && binding.descriptor.generic;
    let lacks = [
        (Conduct::Streams, binding.descriptor.whole_messages, "it gives each message whole"),
        (Conduct::CallsTheGivenModel, unnamed, "no model was named for it"),
    ];
    if let Some((conduct, _, why)) =
        lacks.iter().find(|(conduct, lacks, _)| *lacks && case.checks_conduct(*conduct))
    {
        let detail = format!("`{conduct}` does not apply to {}: {why}", binding.cell.runtime.name);
        return Some(Finding::refused("checks", detail, "leave the pair out with `exclude`"));
    }
    let needs_wire = case.leaf_checks().any(Check::reads_requests)
        || case
            .turns
            .iter()
            .any(|turn| (turn.steer.is_some() || turn.interrupt) && turn.after.is_none());
    if needs_wire && binding.uses_login() {
        let detail = "the case needs the model wire, which is not seen with a login";
        return Some(Finding::refused(
            Subject::Credentials,
            detail,
            "use a key through the gateway",
        ));
    }
    let awaits_approval = case.leaf_checks().any(|check| matches!(check, Check::AsksBefore(_)));
    let asking = policy::approvals(binding, binding.cell.harness.policy.profile, Approvals::Deny)
        .filter(|_| awaits_approval);
    if let Some(refusal) = asking.filter(|finding| finding.class == Class::Refused) {
        let detail = format!("{} cannot pause for approval", binding.cell.runtime.name);
        return Some(Finding::refused(
            refusal.subject,
            detail,
            "leave the pair out with `exclude`",
        ));
    }
    // Each permission mode that a turn switches to must be one that the runtime can keep.
    let mut modes = case.turns.iter().filter_map(|turn| turn.permission_mode);
    modes.find_map(|profile| {
        policy::approvals(binding, profile, approvals)
            .filter(|finding| finding.class == Class::Refused)
    })
}

/// An action of the step for which the runtime has no call. A real model plays no script.
fn lacking_action<'a>(binding: &Binding, step: &'a Step) -> Option<&'a str> {
    match step {
        _ if !matches!(binding.model, Model::Scripted(_)) => None,
        Step::Parallel(steps) => steps.iter().find_map(|step| lacking_action(binding, step)),
        Step::Call { name, .. } => name
            .strip_prefix('@')
            .filter(|action| !binding.descriptor.actions.contains_key(*action)),
        _ => None,
    }
}
