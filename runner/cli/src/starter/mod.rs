//! What `init` writes: a first suite for the project that it finds, and a workflow that runs it.

mod project;
mod suite;

pub use project::Project;
pub use suite::suite;

use serde_json::Value;

/// Where the action is, for a build that a release has told.
pub const SOURCE: Option<&str> = option_env!("PROOFMARK_SOURCE");
pub const UNKNOWN_SOURCE: &str = "OWNER/REPO";

/// A workflow for the suite at this path. `source` is `OWNER/REPO`, perhaps with `@REF`.
pub fn workflow(suite: &str, source: &str) -> String {
    let release = concat!("v", env!("CARGO_PKG_VERSION"));
    let (repository, reference) = source.split_once('@').unwrap_or((source, release));
    include_str!("workflow.yaml")
        .replace("@ACTION@", &format!("{repository}/.github/actions/proofmark@{reference}"))
        .replace("@SUITE@", &quoted(suite))
}

/// Text as YAML, whatever it holds.
fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}
