//! Finds all that a run must redact.

use std::collections::BTreeSet;

use proofmark_evidence::{Error, Redactor};
use proofmark_gateway::chatgpt::Account;
use proofmark_gateway::{Providers, texts_of};
use proofmark_runtimes::Binder;
use proofmark_spec::{HostEnv, KNOWN_PROVIDERS, Plan, SuitePlan};
use serde_json::{Value, json};

use super::credentials::{could_be_key, in_base_url, in_text, in_variable};
use super::fallbacks::Choices;

/// Shorter provider keys are placeholders such as `ollama`, and ordinary words.
const MIN_KEY_BYTES: usize = 8;

/// Model providers' keys whose names do not end in `_API_KEY`.
const OTHER_KEYS: [&str; 7] = [
    "ANTHROPIC_AUTH_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CURSOR_AUTH_TOKEN",
    "HF_TOKEN",
];

/// The redactor of provider keys, runtimes' tokens, the suites' `secrets`, and whatever else in
/// the suites' variables and URLs looks like a credential.
pub(crate) fn redactor(
    plan: &Plan,
    binder: &Binder,
    bound: &[Vec<Choices>],
) -> Result<Redactor, Error> {
    let mut secrets = binder.provider_keys();
    let agents = bound
        .iter()
        .flatten()
        .flat_map(|choices| &choices.all)
        .flat_map(|bound| bound.binding.agents());
    secrets.extend(agents.flat_map(|(_, agent)| agent.secrets()));
    secrets.extend(proofmark_sandbox::setup_secrets(binder.host()));
    secrets.retain(|key| key.len() >= MIN_KEY_BYTES);
    secrets.extend(of_caller(binder.host()));
    for planned in &plan.suites {
        secrets.extend(of_providers(planned, binder.host()));
        secrets.extend(of_suite(planned, binder.host()));
    }
    let names: BTreeSet<&String> =
        plan.suites.iter().flat_map(|planned| &planned.suite.secrets).collect();
    for name in names {
        let in_suites =
            plan.suites.iter().filter_map(|planned| planned.suite.env.get(name).cloned());
        let values: Vec<String> = in_suites
            .chain(binder.host().variable(name).map(str::to_owned))
            .filter(|value| !value.is_empty())
            .collect();
        if values.iter().any(|value| value.len() < Redactor::MIN_SECRET_BYTES) {
            let shortest = Redactor::MIN_SECRET_BYTES;
            return Err(Error::Usage(format!(
                "the secret {name} is shorter than {shortest} bytes, too short to redact; use `pass_env`"
            )));
        }
        secrets.extend(values);
    }
    Ok(Redactor::new(secrets.iter().map(String::as_str)))
}

/// The caller's keys and ChatGPT login, which a workspace may hold though the run uses none of
/// them, and the passwords of the caller's proxies.
fn of_caller(host: &HostEnv) -> Vec<String> {
    let mut found = Account::of(host).secrets();
    for (name, value) in host.variables() {
        let is_key = name.ends_with("_API_KEY") || OTHER_KEYS.contains(&name);
        if is_key && value.len() >= MIN_KEY_BYTES && could_be_key(value) {
            found.push(value.to_owned());
        } else if name.to_lowercase().ends_with("_proxy") {
            let scheme = if value.contains("://") { "" } else { "http://" };
            found.extend(in_text(&format!("{scheme}{value}")));
        }
    }
    found
}

/// The credentials of every provider that a suite could name, whether or not it does.
fn of_providers(planned: &SuitePlan, host: &HostEnv) -> Vec<String> {
    let providers = Providers::new(host.clone());
    let known = KNOWN_PROVIDERS.into_iter().map(|name| (name, None));
    let declared = planned.suite.providers.iter().map(|(name, own)| (name.as_str(), Some(own)));
    let mut found = Vec::new();
    for endpoint in known.chain(declared).filter_map(|(name, own)| providers.get(name, own)) {
        found.extend(endpoint.base_urls().flat_map(in_base_url));
    }
    let is_key = |key: &String| key.len() >= MIN_KEY_BYTES && could_be_key(key);
    found.extend(providers.keys().into_iter().filter(is_key));
    found
}

/// The credentials in the variables that a suite sets or passes on, and in the URLs that it holds.
fn of_suite(SuitePlan { suite, cells, .. }: &SuitePlan, host: &HostEnv) -> Vec<String> {
    let runtimes = cells.iter().map(|cell| &*cell.runtime);
    let runtimes: Vec<_> = runtimes.chain(&suite.runtimes).chain(&suite.default_runtime).collect();
    let written = runtimes.iter().flat_map(|runtime| &runtime.config.env).chain(&suite.env);
    let passed = suite.pass_env.iter().chain(&suite.secrets);
    let passed = passed.filter_map(|name| Some((name, host.variable(name)?)));
    let variables = written.map(|(name, value)| (name, value.as_str())).chain(passed);
    let mut found: Vec<String> =
        variables.flat_map(|(name, value)| in_variable(name, value)).collect();

    let harnesses = cells.iter().map(|cell| &cell.harness).chain(&suite.harnesses);
    let harnesses: Vec<_> = harnesses.map(|harness| harness.written()).collect();
    let workspaces: Vec<_> = suite.cases.shapes().map(|case| &case.workspace).collect();
    let overlays = suite.variants.iter().flat_map(|variant| variant.layers.each());
    let overlays = overlays.flat_map(|overlay| serde_json::to_value(&overlay.source));
    // A path that is not UTF-8 cannot be written as JSON, and is no URL.
    let parts: [Value; 3] = [
        json!(harnesses),
        serde_json::to_value(runtimes).unwrap_or_default(),
        workspaces.iter().flat_map(serde_json::to_value).chain(overlays).collect(),
    ];
    let is_url = |text: &&str| text.contains("://") && !text.contains(char::is_whitespace);
    found.extend(parts.iter().flat_map(texts_of).filter(is_url).flat_map(in_text));
    found
}
