//! Finds all that a run must redact.

use std::collections::BTreeSet;

use proofmark_evidence::{Error, Redactor};
use proofmark_runtimes::Binder;
use proofmark_spec::Plan;

use super::fallbacks::Choices;

/// Shorter provider keys are placeholders such as `ollama`, and ordinary words.
const MIN_KEY_BYTES: usize = 8;

/// The redactor of provider keys, runtimes' tokens and the suites' `secrets`.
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
    secrets.retain(|key| key.len() >= MIN_KEY_BYTES);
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
