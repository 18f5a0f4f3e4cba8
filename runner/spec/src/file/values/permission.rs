//! The words of a policy: a [`Rule`] and its [`Action`], a [`Profile`], and [`Approvals`].

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::pattern::Pattern;
use crate::file::serde_helpers::spellings;

spellings! {
    /// Ordered from the most lenient to the strictest.
    #[derive(PartialOrd, Ord)]
    pub enum Action {
        Allow = "allow",
        Ask = "ask",
        Deny = "deny",
    }
}

spellings! {
    /// The answer when the policy says to ask.
    #[derive(Default)]
    pub enum Approvals {
        Allow = "allow",
        #[default]
        Deny = "deny",
    }
}

spellings! {
    #[derive(Default)]
    pub enum Profile {
        None = "none" | "yolo" | "auto" | "full-auto",
        #[default]
        Balanced = "balanced",
        Careful = "careful",
        Deny = "deny",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// A glob over tool names; any tool if left out.
    pub tool: Option<Pattern>,
    /// A glob over an argument's value.
    pub pattern: Option<Pattern>,
    /// Which argument; any if left out.
    pub argument: Option<String>,
    pub action: Action,
}
