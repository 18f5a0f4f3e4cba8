//! The class of every harness field outside the policy proper.

use proofmark_spec::harness::{Flavor, MCP_FIELD, MCP_FILE_FIELD};
use serde_json::Value;

use crate::catalog::Setting;
use crate::finding::{Class, Finding, Subject};
use crate::resolve::binding::Binding;
use crate::resolve::login;
use crate::vendor;

/// Fields that name or describe, and ask for nothing.
const DESCRIPTIVE: [&str; 6] =
    ["version", "name", "description", "metadata", "agents.id", "agents.role"];

const WORKFLOW_SETTINGS: [&str; 6] = [
    "max_retries",
    "continue_on_error",
    "fallback_prompt",
    "fallback_step_id",
    "route_to",
    "synthesis_prompt",
];

/// Sections whose keys are each a field.
const SECTIONS: [&str; 12] = [
    "runtime",
    "runtime.config",
    "model_policy",
    "model_policy.config",
    "execution_policy",
    "agents",
    "agents.config",
    "workflow",
    "workflow.config",
    "checks",
    "context",
    "observability",
];

/// Adds a finding for each field that the harness sets, and that has none yet.
pub(super) fn assess(binding: &Binding, findings: &mut Vec<Finding>) {
    let mut fields = Vec::new();
    binding
        .cell
        .harness
        .written()
        .iter()
        .for_each(|(key, value)| collect(key.clone(), value, &mut fields));
    for (field, value) in fields {
        if !DESCRIPTIVE.contains(&field.as_str())
            && findings.iter().all(|finding| finding.subject.as_str() != field)
        {
            let of_vendor = in_vendors_section(binding, &field, value);
            findings.push(of_vendor.unwrap_or_else(|| classify(binding, &field, value)));
        }
    }
    let config = &binding.cell.runtime.config;
    if !config.settings.is_empty() && binding.descriptor.launch.settings_file.is_none() {
        findings.push(Finding::refused(
            "config.settings",
            format!("{} has no settings file", binding.descriptor.name),
            "use `args`, `env` or `home`",
        ));
    }
    if binding.is_in_process() && (config.command.is_some() || !config.args.is_empty()) {
        findings.push(Finding::refused(
            "config",
            "builtin starts no program, so it takes no `command` or `args`",
            "remove them",
        ));
    }
    if config.manifest.is_some() && !binding.descriptor.takes_manifest {
        findings.push(Finding::refused(
            "config.manifest",
            format!("{} runs no manifest", binding.descriptor.name),
            "remove it",
        ));
    }
    if binding.descriptor.unverified {
        let detail = format!(
            "{} is unverified: it was built from documents, and its real binary has never run",
            binding.descriptor.name
        );
        findings.push(Finding::new(Subject::Runtime, Class::Warning, detail));
    }
    findings.extend(login::finding(binding));
}

fn collect<'a>(field: String, value: &'a Value, fields: &mut Vec<(String, &'a Value)>) {
    // Only the first agent runs, so its keys stand for the list.
    let inner = if field == "agents" { &value[0] } else { value };
    if field == "agents" && value.get(1).is_some() {
        fields.push(("agents[1:]".into(), value));
    }
    let is_section = SECTIONS.contains(&field.as_str())
        || vendor::owner_of(&field).is_some_and(|(_, key)| key.is_empty());
    match inner.as_object().filter(|_| is_section) {
        Some(keys) => {
            keys.iter().for_each(|(key, value)| collect(format!("{field}.{key}"), value, fields))
        }
        None if inner.is_null() => {}
        None => fields.push((field, value)),
    }
}

fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(on) => *on,
        Value::String(text) => !text.trim().is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        Value::Number(_) => true,
    }
}

/// Whether a whole mapping is enabled, or holds rules without saying that it is not.
fn is_switched_on(section: &Value) -> bool {
    fn holds_rules(value: &Value) -> bool {
        value.as_array().is_some_and(|rules| !rules.is_empty())
            || value.as_object().is_some_and(|inner| inner.values().any(holds_rules))
    }
    section["enabled"].as_bool().unwrap_or_else(|| holds_rules(section))
}

/// The finding for a key of a vendor's section, unless the general rules are to give it.
fn in_vendors_section(binding: &Binding, field: &str, value: &Value) -> Option<Finding> {
    let (owner, key) = vendor::owner_of(field)?;
    let (class, detail) = match binding.descriptor.vendor.as_deref() == Some(owner.section()) {
        true => owner.classify(key, is_set(value))?,
        false => (Class::Advisory, "for another runtime"),
    };
    Some(Finding::new(field, class, detail))
}

fn classify(binding: &Binding, field: &str, value: &Value) -> Finding {
    let (harness, name) = (&binding.cell.harness, &binding.cell.runtime.name);
    let honoured = |detail: &str| Finding::new(field, Class::Honoured, detail);
    let advisory = |detail: &str| Finding::new(field, Class::Advisory, detail);
    let not_built = |what: &str| {
        Finding::refused(
            field,
            format!("this release does not offer {what}"),
            "remove it from the harness",
        )
    };
    let setting = |setting: Setting, how: &str| match binding.applies(setting) {
        true => honoured(how),
        false => Finding::refused(
            field,
            format!("{name} has no control for the {}", setting.as_str().replace('_', " ")),
            "remove it, or choose another runtime",
        ),
    };
    let own_model = harness.model().as_ref() == Some(&binding.model);
    let own_runtime = harness.runtime().is_some_and(|entry| entry.name == *name);
    match field {
        "flavor" if harness.flavor() == Some(Flavor::Decision) => not_built("the decision flavor"),
        "flavor" => honoured(if harness.policy.has_no_tools() {
            "no tools"
        } else {
            "the tools that the policy allows"
        }),
        "workflow.mode" | "workflow.preset" if is_set(value) => {
            honoured("decides which agents run")
        }
        "agents.tools" => honoured("all that the policy allows"),
        _ if !is_set(value) && !field.starts_with("checks.") => {
            advisory("empty or off, so it asks for nothing")
        }
        "workflow.parallelism" => honoured("the most agents that run side by side"),
        "workflow.max_task_depth" => honoured("how deep agents may delegate"),
        _ if WORKFLOW_SETTINGS
            .iter()
            .any(|key| field.strip_prefix("workflow.config.") == Some(key)) =>
        {
            honoured("applied by the engine")
        }
        "agents[1:]" => advisory("a single-agent workflow runs only the first agent"),
        "agents.delegates_to" => honoured("the agent may hand tasks to these"),
        "agents.output_schema" => {
            honoured("the answer is validated, and corrections are asked for")
        }
        "agents.config.output_retries" => honoured("how many corrections are asked for"),
        MCP_FIELD | MCP_FILE_FIELD => {
            advisory("the agent may use no tool of these servers, so none is started")
        }
        "hooks" | "recursion" | "remote_harness" | "systemone" if is_switched_on(value) => {
            not_built(&format!("`{field}`"))
        }
        "hooks" | "recursion" | "remote_harness" | "systemone" => advisory("not enabled"),

        "runtime.backend" | "agents.config.runtime" if own_runtime => {
            honoured("chooses the runtime")
        }
        "runtime.backend" | "agents.config.runtime" => {
            advisory(&format!("overridden: {name} runs"))
        }
        "runtime.fallback_backends" if own_runtime => {
            honoured("tried in order, if the runtime is missing, refused or does not start")
        }
        "runtime.fallback_backends" => advisory(&format!("overridden: {name} runs")),
        "model_policy.primary"
        | "agents.model"
        | "model_policy.config.provider"
        | "agents.config.provider" => match own_model {
            true => honoured(&format!("the model is {}", binding.model)),
            false => advisory(&format!("overridden: the model is {}", binding.model)),
        },
        "model_policy.fallbacks"
            if own_model
                && harness.fallback_models().iter().any(|model| *model != binding.model) =>
        {
            honoured("tried in order, if the model is refused or its provider fails")
        }
        "model_policy.fallbacks" => advisory("names no other model for the one that runs"),
        "model_policy.temperature" => setting(Setting::Temperature, "sent with each request"),
        "model_policy.reasoning" => setting(Setting::Reasoning, "sent as the reasoning effort"),
        "agents.system_prompt" => {
            setting(Setting::SystemPrompt, "added to the runtime's system prompt")
        }
        "agents.skills" if binding.descriptor.skills.is_some() => {
            honoured("installed where the runtime finds skills")
        }
        "agents.skills" => {
            setting(Setting::SystemPrompt, "listed in the system prompt, for the agent to read")
        }
        "context.instruction_files"
            if harness
                .instruction_files()
                .unwrap_or_default()
                .iter()
                .all(|file| binding.descriptor.instruction_files.iter().any(|own| own == file)) =>
        {
            honoured("the runtime loads them itself")
        }
        "context.instruction_files" => {
            setting(Setting::SystemPrompt, "those in the workspace reach the model")
        }
        "context.skills_dir" => honoured("where `agents.skills` are looked for"),
        "agents.max_iterations" | "model_policy.config.max_iterations" => {
            match binding.uses_login() || binding.is_elsewhere() {
                true => Finding::refused(
                    field,
                    "the gateway counts iterations, and the runtime goes around it",
                    "use a key through the gateway",
                ),
                false => {
                    honoured("the gateway ends a turn that needs more model calls, as `timeout`")
                }
            }
        }

        "execution_policy.config"
            if ["deny_patterns", "allow_patterns"].iter().any(|key| value.get(key).is_some()) =>
        {
            honoured("its patterns are permission rules")
        }
        "execution_policy.allowed_commands" => honoured("the shell is off"),
        "execution_policy.blocked_categories" => {
            let undefined = harness.unenforced_categories();
            match undefined.is_empty() {
                true => honoured("these are switched off"),
                false => Finding::new(
                    field,
                    Class::Warning,
                    format!("not enforced, having no definition: {}", undefined.join(", ")),
                ),
            }
        }
        _ if field.starts_with("checks.") && harness.check_steps.is_empty() => {
            advisory("no step is enabled")
        }
        _ if field.starts_with("checks.") => honoured("the steps run after the case's own checks"),
        _ if field
            .strip_prefix("runtime.config.")
            .is_some_and(|key| proofmark_spec::RuntimeConfig::SHARED_KEYS.contains(&key))
            && own_runtime =>
        {
            honoured("configures the runtime")
        }
        _ if field.starts_with("observability") => advisory("evidence is always kept"),
        _ => advisory("no effect here"),
    }
}
