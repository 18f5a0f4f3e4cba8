//! The runtime's own sandbox, which holds its shell where ours does not hold the whole runtime.

use std::fs;

use proofmark_evidence::ToolKind;
use proofmark_sandbox::USE_FULL_SANDBOX;
use serde_json::json;

use crate::session::Failure;
use crate::trial::Context;

/// Whether the runtime's own sandbox must hold its shell.
pub(super) fn needs_own_sandbox(context: &Context) -> bool {
    let policy = context.permissions.launch_policy();
    policy.confines() && policy.offers(ToolKind::Shell) && !context.binding.is_sandboxed()
}

/// Some workspace settings add to the runtime's sandbox, and cannot be overruled.
pub(super) fn refuse_loosened_sandbox(context: &Context) -> Result<(), Failure> {
    let (descriptor, scratch) = (&context.binding.descriptor, &context.sandbox.scratch);
    let sandboxes_patches = descriptor.controls.reads_by_shell
        && context.permissions.launch_policy().confines()
        && !context.binding.is_sandboxed();
    if !needs_own_sandbox(context) && !sandboxes_patches {
        return Ok(());
    }
    for (place, words) in &descriptor.controls.loosened_by {
        let found = [scratch.workspace(), scratch.home()]
            .into_iter()
            .flat_map(|root| walkdir::WalkDir::new(root.join(place)));
        let files = found
            .flatten()
            .filter(|entry| entry.path().is_file())
            .map(|entry| fs::read_to_string(entry.path()).unwrap_or_default());
        let user_settings = json!(context.binding.cell.runtime.config.settings).to_string();
        for text in files.chain([user_settings]) {
            if let Some(word) = words.iter().find(|word| text.contains(*word)) {
                return Err(Failure::Unsupported(format!(
                    "execution_policy: `{word}` in {place} would loosen the sandbox of {} (fix: {USE_FULL_SANDBOX})",
                    descriptor.name
                )));
            }
        }
    }
    Ok(())
}
