//! How a runtime uses the caller's subscription, and what its agent could see of that.

use std::path::{Path, PathBuf};

use proofmark_gateway::{Upstream, texts_of};
use proofmark_spec::{LoginChoice, Model};
use serde_json::Value;

use super::binder::Binder;
use super::binding::{Binding, ModelAccess};
use crate::catalog::Descriptor;
use crate::finding::{Class, Finding, Subject};

fn refusal(detail: impl Into<String>, fix: &str) -> Finding {
    Finding::refused(Subject::Credentials, detail, fix)
}

/// The way to the model, for a runtime whose entry asks for a login.
pub(super) fn access(
    descriptor: &Descriptor,
    choice: LoginChoice,
    model: &Model,
    binder: &Binder,
) -> Result<ModelAccess, Finding> {
    let (name, host) = (&descriptor.name, binder.host());
    let Some(kept) = &descriptor.login else {
        return Err(refusal(format!("{name} has no login of its own"), "remove `config.login`"));
    };
    if matches!(model, Model::Scripted(_)) {
        return Err(refusal(
            "with `config.login` the model is real, and cannot be scripted",
            "name one as provider/name",
        ));
    } else if kept.chatgpt {
        return plan(model, binder);
    } else if binder.replaying {
        return Err(refusal(
            "with a login the model wire is not seen, so it cannot be replayed",
            "use a key",
        ));
    } else if kept.by_pipe.is_none() && matches!(choice, LoginChoice::Guarded(_)) {
        return Err(refusal(
            format!("{name} keeps its login where the agent's tools can read it"),
            "use a key, or accept that with `login: exposed_to_agent`",
        ));
    }
    let home = host.home().unwrap_or(Path::new(""));
    let files = Vec::from_iter(
        kept.files.iter().map(PathBuf::from).filter(|file| home.join(file).is_file()),
    );
    let is_set = |name: &&String| host.variable(name).is_some_and(|value| !value.trim().is_empty());
    let variables = Vec::from_iter(kept.variables.iter().filter(is_set).cloned());
    if files.is_empty() && variables.is_empty() {
        let places =
            kept.files.iter().map(|file| format!("~/{file}")).chain(kept.variables.clone());
        let fix =
            kept.advice.clone().unwrap_or_else(|| format!("log in to {} first", descriptor.title));
        return Err(refusal(
            format!("no login was found in {}", Vec::from_iter(places).join(" or ")),
            &fix,
        ));
    }
    Ok(ModelAccess::Login { files, variables })
}

fn plan(model: &Model, binder: &Binder) -> Result<ModelAccess, Finding> {
    if model.provider() != Some("openai") {
        return Err(refusal(
            format!("a ChatGPT plan does not serve {model}"),
            "name a model as openai/NAME",
        ));
    } else if binder.hooks.keys.is_some() {
        return Err(refusal("a login goes around the host's credentials", "remove `config.login`"));
    }
    let endpoint = binder.providers.chatgpt();
    match endpoint.plan().and_then(|account| account.api().err()).filter(|_| !binder.replaying) {
        Some(cause) => Err(refusal(cause, "run `proofmark login chatgpt`")),
        None => Ok(ModelAccess::Gateway(Upstream::Provider(endpoint))),
    }
}

/// What `doctor` and the evidence say of a login.
pub(super) fn finding(binding: &Binding) -> Option<Finding> {
    let kept =
        binding.descriptor.login.as_ref().filter(|_| binding.cell.runtime.config.login.is_on())?;
    let warning = |detail: &str| Some(Finding::new(Subject::Credentials, Class::Warning, detail));
    if kept.chatgpt && !binding.mcp.servers.is_empty() {
        Some(refusal(
            "Codex finds MCP tools by `tool_search`, which a ChatGPT plan refuses",
            "use a key",
        ))
    } else if kept.chatgpt && binding.is_sandboxed() {
        None
    } else if kept.chatgpt {
        warning("with no sandbox, the agent's tools can read the file of the ChatGPT login")
    } else if kept.by_pipe.is_some() {
        warning(
            "the runtime uses the caller's login, so the model wire is not seen. The token is in no file or \
             variable of the agent's, though a tool that may trace the runtime could read its memory",
        )
    } else {
        warning(
            "the runtime uses the caller's login, so the model wire is not seen, and the agent's tools can read the login",
        )
    }
}

/// The tokens in a login's file.
pub(crate) fn tokens_in(file: &[u8]) -> Vec<String> {
    /// Shorter strings are settings.
    const TOKEN_BYTES: usize = 16;
    let login =
        serde_json::from_slice(file).unwrap_or_else(|_| Value::from(String::from_utf8_lossy(file)));
    texts_of(&login)
        .into_iter()
        .filter(|text| text.len() >= TOKEN_BYTES)
        .map(str::to_owned)
        .collect()
}
