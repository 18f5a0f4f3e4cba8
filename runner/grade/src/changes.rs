//! What the agent changed on disk, and which of those changes it was forbidden.

use std::path::PathBuf;

use proofmark_evidence::payload::{Change, PolicyViolated};
use proofmark_spec::PathSet;

/// What the diff of a workspace found.
#[derive(Debug, Default)]
pub struct Changes {
    /// The agent's own changes, by path.
    pub files: Vec<FileChange>,
    /// What the runtime left for itself, where that is being measured. It breaks no rule.
    pub litter: Vec<String>,
    /// The files that running code left in caches.
    pub caches: Vec<PathBuf>,
}

/// One path that the agent changed.
#[derive(Debug)]
pub struct FileChange {
    /// From the workspace's root.
    pub path: String,
    /// How it changed.
    pub change: Change,
}

impl Changes {
    /// The paths that `changed` and `changed_only` see.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|file| &file.path).chain(&self.litter).map(String::as_str)
    }

    /// The rules that these changes break. `frozen_by` is the field by which nothing may change.
    pub(crate) fn violations(
        &self,
        protected: Option<&PathSet>,
        frozen_by: Option<&str>,
    ) -> Vec<PolicyViolated> {
        let (guarded, others): (Vec<_>, Vec<_>) = self
            .files
            .iter()
            .partition(|file| protected.is_some_and(|globs| globs.matches(&file.path)));
        let mut violations = Vec::new();
        if !guarded.is_empty() {
            let message = format!("protected files changed: {}", listing(&guarded));
            violations.push(PolicyViolated { field: "protected".into(), message });
        }
        if let Some(field) = frozen_by
            && !others.is_empty()
        {
            let message = format!(
                "the policy allows no change to the workspace, yet the agent {}",
                listing(&others)
            );
            violations.push(PolicyViolated { field: field.into(), message });
        }
        violations
    }
}

fn listing(files: &[&FileChange]) -> String {
    const SHOWN: usize = 5;
    let shown = files.iter().take(SHOWN).map(|file| format!("{} {}", file.change, file.path));
    let mut text = Vec::from_iter(shown).join(", ");
    if files.len() > SHOWN {
        text += &format!(" and {} more", files.len() - SHOWN);
    }
    text
}
