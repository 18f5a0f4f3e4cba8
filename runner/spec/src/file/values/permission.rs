//! The words of a policy: a [`Rule`] and its [`Action`], a [`Profile`], and [`Approvals`].

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::pattern::Pattern;
use crate::file::serde_helpers::spellings;

spellings! {
    /// What happens to a tool call. Ordered from the most lenient to the strictest.
    #[derive(Default, PartialOrd, Ord)]
    pub enum Action {
        /// The call goes ahead.
        Allow = "allow",
        /// The call needs approval.
        #[default]
        Ask = "ask",
        /// The call is refused.
        Deny = "deny",
    }
}

spellings! {
    /// The answer when the policy says to ask.
    #[derive(Default)]
    pub enum Approvals {
        /// Approve.
        Allow = "allow",
        /// Refuse.
        #[default]
        Deny = "deny",
    }
}

spellings! {
    /// What happens to a call that no rule matches.
    #[derive(Default)]
    pub enum Profile {
        /// It is allowed.
        None = "none" | "yolo" | "auto" | "full-auto",
        /// A write or a command needs approval.
        #[default]
        Balanced = "balanced" | "ask",
        /// Every call needs approval.
        Careful = "careful",
        /// A write or a command is refused.
        Deny = "deny",
    }
}

/// One of a policy's `permission_rules`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// A glob over tool names; any tool if left out.
    #[serde(default, deserialize_with = "unless_empty")]
    pub tool: Option<Pattern>,
    /// A glob over an argument's value.
    #[serde(default, deserialize_with = "unless_empty")]
    pub pattern: Option<Pattern>,
    /// An argument that the call must have, and the only one that `pattern` is tried on.
    pub argument: Option<String>,
    /// What happens to a call that matches. `ask` by default.
    #[serde(default)]
    pub action: Action,
    /// The field that it comes from, if that is not `permission_rules`.
    #[serde(skip)]
    pub(crate) field: Option<&'static str>,
}

/// The format reads an empty glob as one that is left out.
fn unless_empty<'de, D: Deserializer<'de>>(glob: D) -> Result<Option<Pattern>, D::Error> {
    Ok(Option::<Pattern>::deserialize(glob)?.filter(|glob| !glob.as_str().is_empty()))
}
