//! A [`Pattern`]: one glob over names, ids or arguments.

use globset::{GlobBuilder, GlobMatcher};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A glob over text, in which `*` also crosses `/`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline)]
pub struct Pattern(GlobMatcher);

impl Pattern {
    /// Whether it matches the whole text. Text equal to the pattern also matches, so that an id
    /// with `[` in it can be named.
    pub fn matches(&self, text: &str) -> bool {
        self.as_str() == text || self.0.is_match(text)
    }

    /// The glob, as it was given.
    pub fn as_str(&self) -> &str {
        self.0.glob().glob()
    }
}

impl TryFrom<String> for Pattern {
    type Error = globset::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(GlobBuilder::new(&text).build()?.compile_matcher()))
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.as_str().to_owned()
    }
}
