//! Whether a runtime can keep each part of a policy. A policy is about effects, so switching off
//! the file tools is not enough while a shell can still write.

use proofmark_evidence::ToolKind;
use proofmark_sandbox::{USE_FULL_SANDBOX, tool_confinement_gap};
use proofmark_spec::{Action, Approvals, Control, Policy, Profile};

use crate::finding::{Class, Finding};
use crate::resolve::binding::Binding;

pub(super) fn assess(binding: &Binding, answer: Approvals) -> Vec<Finding> {
    let policy = &binding.cell.harness.policy;
    let switches: [(&str, bool, Control, &[ToolKind]); 4] = [
        ("allow_read", policy.read, Control::Read, &[ToolKind::Read, ToolKind::Search]),
        ("allow_write", policy.write, Control::Write, &[ToolKind::Write, ToolKind::Edit]),
        ("allow_shell", policy.shell, Control::Shell, &[ToolKind::Shell]),
        ("allow_network", policy.network, Control::Network, &[ToolKind::Web]),
    ];
    let each = switches.into_iter().map(|(key, allowed, control, kinds)| {
        let field: &str = &format!("execution_policy.{key}");
        match allowed {
            true if control == Control::Read
                && binding.descriptor.controls.reads_by_shell
                && !policy.offers(ToolKind::Shell) =>
            {
                Finding::new(
                    field,
                    Class::Warning,
                    format!(
                        "{} reads files only through its shell, which is off",
                        binding.descriptor.name
                    ),
                )
            }
            true => Finding::new(field, Class::Honoured, "allowed"),
            false => switched_off(binding, field, control, kinds),
        }
    });
    let others = [
        tool_list(binding),
        allowed_commands(binding),
        rules(binding, answer),
        approvals(binding, policy.profile, answer),
    ];
    each.chain(others.into_iter().flatten()).collect()
}

fn stops(binding: &Binding, kind: ToolKind) -> bool {
    let controls = &binding.descriptor.controls;
    controls.removes.contains(&kind) || controls.asks.contains(&kind)
}

fn is_declared(binding: &Binding, control: Control) -> bool {
    binding.claims(control)
        || (binding.cell.harness.policy.has_no_tools() && binding.claims(Control::Tools))
}

/// The runtime will still attempt such calls, and the sandbox leaves them without effect.
pub(super) fn only_sandbox_stops(binding: &Binding, kind: ToolKind) -> bool {
    let policy = &binding.cell.harness.policy;
    let without_effect = match kind {
        ToolKind::Write | ToolKind::Edit => !policy.write,
        ToolKind::Web => !policy.network,
        ToolKind::Shell => policy.read && !policy.write && !policy.network && !policy.shell,
        _ => false,
    };
    binding.is_sandboxed() && without_effect && !stops(binding, kind)
}

fn refusal(binding: &Binding, field: &str, control: Control, detail: String, fix: &str) -> Finding {
    if !binding.descriptor.is_self_declared() {
        return Finding::refused(field, detail, fix);
    }
    let detail = format!(
        "{} is taken to enforce no policy that it does not declare",
        binding.cell.runtime.name
    );
    Finding::refused(
        field,
        detail,
        &format!("if it does, list `{control}` in its `config.enforces`; otherwise {fix}"),
    )
}

fn switched_off(binding: &Binding, field: &str, control: Control, kinds: &[ToolKind]) -> Finding {
    let (policy, name) = (&binding.cell.harness.policy, &binding.descriptor.name);
    let honoured = |how: &str| Finding::new(field, Class::Honoured, how);
    let sandboxable = matches!(control, Control::Write | Control::Network);
    let fix = if sandboxable
        || (control == Control::Shell && policy.read && !policy.write && !policy.network)
    {
        USE_FULL_SANDBOX
    } else {
        "allow it"
    };
    if sandboxable && binding.is_sandboxed() {
        return honoured(&format!("off, by {}", binding.guarantees().name));
    } else if is_declared(binding, control) {
        return honoured("off, as the agent declares in `config.enforces`");
    } else if only_sandbox_stops(binding, kinds[0]) {
        let detail = format!(
            "{name} cannot switch its shell off; in the sandbox, commands can neither write nor connect"
        );
        return Finding::new(field, Class::Warning, detail);
    } else if let Some(kind) = kinds.iter().find(|kind| !stops(binding, **kind)) {
        return refusal(
            binding,
            field,
            control,
            format!("{name} cannot switch off its {kind} tools"),
            fix,
        );
    } else if control == Control::Shell || !policy.offers(ToolKind::Shell) {
        return honoured("off: the tools are removed or denied");
    }
    match shell_confinement(binding, control) {
        Ok(how) => {
            honoured(&format!("off: the tools are removed or denied, and {how} holds the shell"))
        }
        Err((detail, extra)) => {
            let fix = if sandboxable {
                format!("{extra}{USE_FULL_SANDBOX}, or set allow_shell: false")
            } else {
                "set allow_shell: false".into()
            };
            refusal(binding, field, control, detail, &fix)
        }
    }
}

/// What keeps a shell from the effect; or why nothing does, and the start of a fix.
fn shell_confinement(
    binding: &Binding,
    control: Control,
) -> Result<&'static str, (String, String)> {
    let descriptor = &binding.descriptor;
    if descriptor.borrows_tools() && control != Control::Read {
        return match tool_confinement_gap() {
            _ if binding.guarantees().confines_agents => Ok(binding.guarantees().name),
            Some(gap) => Err((gap, String::new())),
            None => Ok("Landlock"),
        };
    } else if binding.probing && descriptor.controls.disproved.contains(&control) {
        return Ok("a control that is known to fail");
    } else if !descriptor.controls.shell_sandbox.contains(&control) {
        let effect = match control {
            Control::Read => "read files",
            Control::Write => "write",
            _ => "reach the network",
        };
        return Err((
            format!("the shell of {} could still {effect}", descriptor.name),
            String::new(),
        ));
    }
    match descriptor
        .controls
        .sandbox_needs
        .iter()
        .find(|program| binding.host.find_program(program).is_none())
    {
        Some(program) => Err((
            format!("the sandbox of {} needs {program}, which is not on PATH", descriptor.name),
            format!("install {program}, "),
        )),
        None => Ok("the runtime's own sandbox"),
    }
}

fn tool_list(binding: &Binding) -> Option<Finding> {
    const FIELD: &str = "agents.tools";
    let policy = &binding.cell.harness.policy;
    let listed = policy.listed.as_ref()?;
    let left_out = ToolKind::ALL.iter().filter(|kind| {
        policy.forbids(**kind) == Some(FIELD)
            || (**kind == ToolKind::Mcp && !policy.admits_other_servers())
    });
    // Plans and to-do lists change nothing, so only a harness with no tools needs them gone.
    let stuck = left_out
        .filter(|kind| **kind != ToolKind::Other || listed.is_empty())
        .find(|kind| !stops(binding, **kind));
    Some(match stuck.filter(|_| !binding.claims(Control::Tools)) {
        Some(kind) => {
            let detail = format!("{} cannot switch off its {kind} tools", binding.descriptor.name);
            refusal(binding, FIELD, Control::Tools, detail, "choose another harness or runtime")
        }
        None if listed.is_empty() => Finding::new(FIELD, Class::Honoured, "no tools"),
        None => {
            let kinds: Vec<&str> = listed.iter().map(|kind| kind.as_str()).collect();
            Finding::new(FIELD, Class::Honoured, format!("only these kinds: {}", kinds.join(", ")))
        }
    })
}

fn asks(binding: &Binding, kind: ToolKind, control: Control) -> bool {
    binding.descriptor.controls.asks.contains(&kind) || binding.claims(control)
}

fn allowed_commands(binding: &Binding) -> Option<Finding> {
    const FIELD: &str = "execution_policy.allowed_commands";
    let policy = &binding.cell.harness.policy;
    if policy.allowed_commands.is_empty() || !policy.offers(ToolKind::Shell) {
        return None;
    } else if asks(binding, ToolKind::Shell, Control::AllowedCommands) {
        return Some(Finding::new(
            FIELD,
            Class::Honoured,
            "every command is ruled on before it runs",
        ));
    }
    let detail = format!("{} cannot be made to ask before every command", binding.descriptor.name);
    Some(refusal(
        binding,
        FIELD,
        Control::AllowedCommands,
        detail,
        "choose another harness or runtime",
    ))
}

/// The kinds of tool that the runtime has and the policy offers.
fn kinds_in_use<'a>(
    binding: &'a Binding,
    policy: &'a Policy,
) -> impl Iterator<Item = ToolKind> + 'a {
    let tools = &binding.descriptor.tools;
    let in_use = move |kind: &ToolKind| {
        // The calls to the harness's own servers are ruled on whatever the runtime can do.
        let is_ours = *kind == ToolKind::Mcp && !policy.admits_other_servers();
        policy.offers(*kind) && !is_ours && (tools.is_empty() || tools.contains_key(kind))
    };
    ToolKind::ALL.iter().copied().filter(in_use)
}

fn rules(binding: &Binding, answer: Approvals) -> Option<Finding> {
    const FIELD: &str = "execution_policy.permission_rules";
    let policy = &binding.cell.harness.policy;
    policy.rules.first()?;
    let dead = policy
        .rules
        .iter()
        .filter(|rule| {
            rule.is_foreign() && binding.is_in_process() && binding.hooks.tools.is_empty()
        })
        .find_map(|rule| rule.tool.as_ref());
    if let Some(name) = dead {
        return Some(Finding::new(
            FIELD,
            Class::Warning,
            format!("builtin has no tool `{}`, so that rule matches nothing", name.as_str()),
        ));
    }
    let unasked =
        kinds_in_use(binding, policy).filter(|kind| !asks(binding, *kind, Control::Rules));
    // A rule for any tool is about the tools that act; plans and subagents only lead to those.
    let acting = unasked.filter(|kind| {
        !matches!(kind, ToolKind::Other | ToolKind::Subagent) || policy.names_only(*kind)
    });
    let strictest = acting
        .filter_map(|kind| Some((policy.rules_for(kind).map(|rule| rule.action).max()?, kind)))
        .max();
    Some(match strictest {
        None | Some((Action::Allow, _)) => {
            Finding::new(FIELD, Class::Honoured, "each call is ruled on before it runs")
        }
        Some((action, kind)) => cannot_ask(
            binding,
            FIELD,
            Control::Rules,
            kind,
            action == Action::Ask && answer == Approvals::Allow,
        ),
    })
}

pub(super) fn approvals(binding: &Binding, profile: Profile, answer: Approvals) -> Option<Finding> {
    const FIELD: &str = "execution_policy.approval_profile";
    let policy = binding.cell.harness.policy.under(profile);
    let mut ruled =
        kinds_in_use(binding, &policy).filter(|kind| policy.by_profile(*kind) != Action::Allow);
    let unasked = ruled.find(|kind| !asks(binding, *kind, Control::Approvals));
    Some(match unasked {
        Some(kind) => cannot_ask(
            binding,
            FIELD,
            Control::Approvals,
            kind,
            profile != Profile::Deny && answer == Approvals::Allow,
        ),
        None if matches!(profile, Profile::None | Profile::Deny) => {
            Finding::new(FIELD, Class::Honoured, format!("{profile}: never asks"))
        }
        None => Finding::new(
            FIELD,
            Class::Honoured,
            format!("{profile}: where it asks, the answer is {answer}"),
        ),
    })
}

fn cannot_ask(
    binding: &Binding,
    field: &str,
    control: Control,
    kind: ToolKind,
    answer_is_yes: bool,
) -> Finding {
    let detail =
        format!("{} cannot pause for approval before its {kind} tools", binding.cell.runtime.name);
    if answer_is_yes {
        return Finding::new(
            field,
            Class::Warning,
            format!("{detail}; they run unasked, since the answer would be yes"),
        );
    }
    let other_way = binding.overrides.asks_under.unwrap_or("choose another harness or runtime");
    let fix = format!("set `approvals: allow`, or {other_way}");
    refusal(binding, field, control, format!("{detail}, and the answer would be no"), &fix)
}
