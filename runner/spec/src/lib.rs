//! Suites and harness files, read into one validated plan. Nothing here starts anything.

mod dataset;
mod document;
mod forms;
pub mod harness;
mod host_env;
pub mod json;
pub mod loose;
mod model;
mod outline;
mod plan;
mod policy;
mod problem;
mod runtime;
mod schema;
mod shell;
pub mod suite;
mod template;
pub mod variables;

pub use forms::{Command, PathSet, Pattern, Span, TextOr};
pub use harness::{Harness, PRESETS};
pub use host_env::HostEnv;
pub use model::{Model, Provider, Wire};
pub use plan::{Cell, Loader, Plan, PlannedTrial, Selection, Shard, Spec, SuitePlan};
pub use policy::{Action, Approvals, Policy, Profile, Ruling};
pub use problem::{Problem, nearest_hint};
pub use runtime::{Control, Offered, RuntimeConfig, RuntimeEntry};
pub use schema::{SchemaKind, schema};
pub use suite::{Case, Check, Conduct, Fault, Step, Suite, Turn};

/// The project's own file: its default suite, and the defaults for every other.
pub const PROJECT_FILE: &str = "proofmark.yaml";

/// Reads YAML that the binary embeds.
pub fn embedded<T: serde::de::DeserializeOwned>(name: &str, text: &str) -> Result<T, Problem> {
    document::parse(name.as_ref(), text)
}
