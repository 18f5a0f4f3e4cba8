//! The descriptors that the binary embeds.

use std::sync::{Arc, LazyLock, OnceLock};

use proofmark_spec::Offered;
use proofmark_spec::harness::merge;
use serde_json::{Map, Value};

use super::descriptor::Descriptor;

/// Each descriptor's file, under its name and aliases. A descriptor is parsed only when it is used.
macro_rules! descriptors {
    ($($name:literal $(| $alias:literal)*,)+) => {
        &[$(($name, &[$($alias),*], include_str!(concat!("../../descriptors/", $name, ".yaml")))),+]
    };
}

type Written = (&'static str, &'static [&'static str], &'static str);

const RUNTIMES: &[Written] = descriptors![
    "builtin",
    "claude-code" | "claude-agent-sdk",
    "codex" | "codex-sdk",
    "opencode",
    "gemini",
    "qwen",
    "claude-acp",
    "codex-acp",
    "grok",
    "cursor",
    "antigravity",
    "deepseek-harness" | "dsh" | "deepseek",
    "openai-agents",
    "pydanticai",
    "adk",
    "deepagents",
    "agent-runtime",
    "acp",
    "command",
    "http",
];

/// Descriptors that others are `like`, or that a harness picks, but that are no runtime's name.
const PARTS: &[Written] = descriptors!["framework", "own-agent", "deepseek-harness-acp",];

static PARSED: LazyLock<Vec<OnceLock<Arc<Descriptor>>>> =
    LazyLock::new(|| RUNTIMES.iter().map(|_| OnceLock::new()).collect());

/// The built-in runtimes.
pub struct Catalog;

impl Catalog {
    /// Each name and alias that a spec may use.
    pub fn names() -> Offered {
        let spellings = RUNTIMES.iter().flat_map(|(name, aliases, _)| {
            [name].into_iter().chain(*aliases).map(move |alias| (*alias, *name))
        });
        let runtimes = spellings.map(|(alias, name)| (alias.to_owned(), name.to_owned())).collect();
        Offered { runtimes, registered: Vec::new() }
    }

    /// Every runtime, in the order that listings use.
    pub fn all() -> impl Iterator<Item = Arc<Descriptor>> {
        RUNTIMES.iter().filter_map(|(name, ..)| Self::get(name))
    }

    /// The runtime with this name or alias.
    pub fn get(name: &str) -> Option<Arc<Descriptor>> {
        let index = RUNTIMES
            .iter()
            .position(|(own, aliases, _)| *own == name || aliases.contains(&name))?;
        let parse = || {
            Arc::new(
                Self::customized(RUNTIMES[index].0, Map::new())
                    .expect("embedded descriptors are tested"),
            )
        };
        Some(PARSED[index].get_or_init(parse).clone())
    }

    /// An embedded descriptor with a user's fields laid over it.
    pub(crate) fn customized(
        name: &str,
        mut over: Map<String, Value>,
    ) -> Result<Descriptor, String> {
        let like = over.shift_remove("like");
        let mut fields = fields_of(like.as_ref().and_then(Value::as_str).unwrap_or(name))?;
        if over.contains_key("package") {
            fields.insert("name".into(), name.into());
        }
        merge(&mut fields, over);
        serde_json::from_value(fields.into()).map_err(|error| format!("config.row: {error}"))
    }
}

fn fields_of(name: &str) -> Result<Map<String, Value>, String> {
    let written = RUNTIMES.iter().chain(PARTS).find(|(own, ..)| *own == name);
    let (_, aliases, text) =
        written.ok_or_else(|| format!("config.row: there is no row `{name}` to be like"))?;
    let mut own: Map<String, Value> =
        proofmark_spec::embedded(name, text).map_err(|problem| problem.to_string())?;
    let mut fields = match own.shift_remove("like") {
        Some(Value::String(parent)) => fields_of(&parent)?,
        _ => Map::new(),
    };
    fields.extend([("name".to_owned(), name.into()), ("aliases".to_owned(), (*aliases).into())]);
    merge(&mut fields, own);
    Ok(fields)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_embedded_descriptor_parses() {
        for (name, ..) in RUNTIMES.iter().chain(PARTS) {
            assert_eq!(Catalog::customized(name, Map::new()).err(), None, "{name}");
        }
    }
}
