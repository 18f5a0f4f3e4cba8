//! The names that choose a run by its place among the newest.

use crate::error::Error;
use crate::format::labels::{Label, Labels};

/// The most runs that `last:N` may pool.
const MAX_POOLED: usize = 1000;

/// `latest`, `latest~N`, `label:KEY=VALUE`, `last:N` or `last:N,label:KEY=VALUE`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Recent {
    /// Only the runs that have this count.
    pub label: Option<Label>,
    /// How many of the newest are passed over.
    pub skipped: usize,
    /// For `last:N`, how many are wanted. Every other name wants one.
    pub pooled: Option<usize>,
}

impl Recent {
    /// `None` for a name of another sort, such as an id.
    pub fn parse(name: &str) -> Result<Option<Self>, Error> {
        let refuse = |cause: &dyn std::fmt::Display| Error::Usage(format!("`{name}`: {cause}"));
        let label = |text: &str| text.parse().map_err(|cause| refuse(&cause));
        let mut recent = Self::default();
        if let Some(count) = name.strip_prefix("latest~") {
            recent.skipped = count.parse().map_err(|_| refuse(&"write it as latest~1"))?;
        } else if let Some(text) = name.strip_prefix("label:") {
            recent.label = Some(label(text)?);
        } else if let Some(rest) = name.strip_prefix("last:") {
            let (count, text) = rest.split_once(",label:").unzip();
            let count = count.unwrap_or(rest).parse().ok().filter(|n| (1..=MAX_POOLED).contains(n));
            let rule = format!("write it as last:10, with a number from 1 to {MAX_POOLED}");
            recent.pooled = Some(count.ok_or_else(|| refuse(&rule))?);
            recent.label = text.map(label).transpose()?;
        } else if name != "latest" {
            return Ok(None);
        }
        Ok(Some(recent))
    }

    /// As [`Self::parse`], where only one run will do.
    pub fn parse_one(name: &str) -> Result<Option<Self>, Error> {
        match Self::parse(name)? {
            Some(Self { pooled: Some(_), .. }) => {
                Err(Error::Usage(format!("`{name}` is several runs, which only a baseline can be")))
            }
            other => Ok(other),
        }
    }

    /// Whether a run with these labels counts.
    pub fn admits(&self, labels: &Labels) -> bool {
        self.label.as_ref().is_none_or(|label| label.is_among(labels))
    }
}
