//! The words of a policy: a [`Rule`] and its [`Action`], a [`Profile`], and [`Approvals`].

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::pattern::Pattern;
use crate::file::serde_helpers::spellings;

spellings! {
    /// What happens to a tool call. Ordered from the most lenient to the strictest.
    #[derive(PartialOrd, Ord)]
    pub enum Action {
        /// The call goes ahead.
        Allow = "allow",
        /// The call needs approval.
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
        Balanced = "balanced",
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
    pub tool: Option<Pattern>,
    /// A glob over an argument's value.
    pub pattern: Option<Pattern>,
    /// Which argument; any if left out.
    pub argument: Option<String>,
    /// What happens to a call that matches.
    pub action: Action,
}
