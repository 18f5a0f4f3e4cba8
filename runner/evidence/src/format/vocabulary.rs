//! The words that every crate shares: statuses, tool kinds and token counts.

use serde::{Deserialize, Serialize};

/// Declares an enum whose variants are stored, and printed, as the given words.
#[macro_export]
macro_rules! words {
    ($(#[$meta:meta])* pub enum $name:ident {
        $($(#[$variant_meta:meta])* $variant:ident = $word:literal,)+
    }) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        $(#[$meta])*
        pub enum $name {
            $($(#[$variant_meta])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            /// Every variant, in the order of declaration.
            pub const ALL: &'static [Self] = &[$(Self::$variant),+];

            /// The stored word.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }

            /// The variant that is stored as this word.
            pub fn from_word(word: &str) -> Option<Self> {
                match word {
                    $($word => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

words! {
    /// The witness that an event comes from.
    pub enum Source {
        Runner = "runner",
        Runtime = "runtime",
        Gateway = "gateway",
        Workspace = "workspace",
    }
}

words! {
    /// How a trial or a check ended. Only the first three judge the agent.
    pub enum Status {
        Pass = "pass",
        Fail = "fail",
        Timeout = "timeout",
        Error = "error",
        Unsupported = "unsupported",
        Cancelled = "cancelled",
    }
}

impl Status {
    /// Whether it is a verdict on the agent.
    pub fn is_judged(self) -> bool {
        matches!(self, Self::Pass | Self::Fail | Self::Timeout)
    }
}

words! {
    /// What a tool does, whatever its runtime calls it.
    pub enum ToolKind {
        Read = "read",
        Write = "write",
        Edit = "edit",
        Search = "search",
        Shell = "shell",
        Web = "web",
        Mcp = "mcp",
        Subagent = "subagent",
        Other = "other",
    }
}

/// A count of trials for each status. Only a trial's last attempt counts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub pass: u64,
    pub fail: u64,
    pub timeout: u64,
    pub error: u64,
    pub unsupported: u64,
    pub cancelled: u64,
}

impl Totals {
    /// Counts one more trial.
    pub fn add(&mut self, status: Status) {
        *self.slot(status) += 1;
    }

    /// How many trials have this status.
    pub fn count(mut self, status: Status) -> u64 {
        *self.slot(status)
    }

    /// Trials that reached a verdict on the agent.
    pub fn judged(self) -> u64 {
        self.pass + self.fail + self.timeout
    }

    /// How many trials there are.
    pub fn trials(self) -> u64 {
        self.judged() + self.error + self.unsupported + self.cancelled
    }

    fn slot(&mut self, status: Status) -> &mut u64 {
        match status {
            Status::Pass => &mut self.pass,
            Status::Fail => &mut self.fail,
            Status::Timeout => &mut self.timeout,
            Status::Error => &mut self.error,
            Status::Unsupported => &mut self.unsupported,
            Status::Cancelled => &mut self.cancelled,
        }
    }
}

impl FromIterator<Status> for Totals {
    fn from_iter<I: IntoIterator<Item = Status>>(statuses: I) -> Self {
        let mut totals = Self::default();
        statuses.into_iter().for_each(|status| totals.add(status));
        totals
    }
}

impl std::fmt::Display for Totals {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let counts: Vec<String> = Status::ALL
            .iter()
            .filter(|status| **status == Status::Pass || self.count(**status) > 0)
            .map(|status| format!("{} {status}", self.count(*status)))
            .collect();
        f.write_str(&counts.join(", "))
    }
}

/// Token counts. `None` is unknown, which is not zero.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Includes cached tokens.
    pub input_tokens: Option<u64>,
    /// Includes reasoning tokens.
    pub output_tokens: Option<u64>,
    pub cached_input_tokens: Option<u64>,
    /// The input that was written to a cache; absent where there was none.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_write_tokens: u64,
    /// The part of that which is kept for an hour.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_write_1h_tokens: u64,
    pub reasoning_tokens: Option<u64>,
    pub cost_usd: Option<f64>,
    /// A reply broke off before its count, so more was billed than this.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_partial: bool,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Usage {
    /// What a request takes that its provider refuses.
    pub const NOTHING: Self = Self {
        input_tokens: Some(0),
        output_tokens: Some(0),
        cached_input_tokens: Some(0),
        cache_write_tokens: 0,
        cache_write_1h_tokens: 0,
        reasoning_tokens: Some(0),
        cost_usd: Some(0.0),
        is_partial: false,
    };

    /// Whether anything counted the tokens.
    pub fn is_known(&self) -> bool {
        self.input_tokens.is_some() || self.output_tokens.is_some()
    }

    /// Adds up parts. A count that any part lacks is unknown, since a partial sum would mislead.
    pub fn total(parts: impl IntoIterator<Item = Self>) -> Self {
        let add = |a: Option<u64>, b: Option<u64>| Some(a?.saturating_add(b?));
        let sum = parts.into_iter().reduce(|a, b| Self {
            input_tokens: add(a.input_tokens, b.input_tokens),
            output_tokens: add(a.output_tokens, b.output_tokens),
            cached_input_tokens: add(a.cached_input_tokens, b.cached_input_tokens),
            cache_write_tokens: a.cache_write_tokens.saturating_add(b.cache_write_tokens),
            cache_write_1h_tokens: a.cache_write_1h_tokens.saturating_add(b.cache_write_1h_tokens),
            reasoning_tokens: add(a.reasoning_tokens, b.reasoning_tokens),
            cost_usd: a.cost_usd.zip(b.cost_usd).map(|(a, b)| a + b),
            is_partial: a.is_partial || b.is_partial,
        });
        sum.unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_total_with_an_unknown_part_is_unknown() {
        let known = Usage { input_tokens: Some(5), output_tokens: Some(2), ..Usage::default() };
        assert_eq!(Usage::total([known, known]).input_tokens, Some(10));
        assert_eq!(Usage::total([known, Usage::default()]), Usage::default());
        assert_eq!(Usage::total([]), Usage::default());
    }
}
