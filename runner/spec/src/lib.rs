//! Suites and harness files, read into one validated plan. Nothing here starts anything.
//!
//! A [`Loader`] turns files into [`Suite`]s and [`Harness`]es, and those into a [`Plan`]. Whatever
//! is wrong on the way is a [`Problem`], with its file and line.
//!
//! Each folder uses only those above it:
//!
//! | Folder | Holds |
//! |---|---|
//! | `file` | Reading YAML, and the raw types of what is written |
//! | `import` | Datasets, Harbor tasks and task files, read into those raw types |
//! | `policy` | The ruling on a tool call |
//! | `harness` | Resolved harnesses, and inheritance |
//! | `suite` | Resolved suites, cases and checks |
//! | `plan` | Cases crossed with harnesses, runtimes and models, and the selection among them |

#![warn(missing_docs)]

mod file;
pub mod harness;
mod host_env;
mod import;
pub mod json;
pub mod json_ext;
mod json_text;
mod model;
mod offered;
mod plan;
mod policy;
mod problem;
pub mod shell;
pub mod suite;
mod template;
pub mod variables;

pub use file::check::Conduct;
pub use file::document::embedded;
pub use file::schema::{SchemaKind, schema};
pub use file::suite::PROJECT_FILE;
pub use file::values::{
    Action, Approvals, Command, Control, HostRule, Hosts, LoginChoice, PathSet, Pattern, Profile,
    Provider, Rule, RuntimeConfig, RuntimeEntry, ScriptedFault, Span, Step, Wire, is_host_name,
};
pub use harness::{Harness, PRESETS};
pub use host_env::HostEnv;
pub use import::labels::Label;
pub use model::{KNOWN_PROVIDERS, Model};
pub use offered::Offered;
pub use plan::{Cell, Loader, Plan, PlannedTrial, Spec, SuitePlan};
pub use policy::{Policy, Ruling};
pub use problem::{Problem, nearest_hint};
pub use suite::{Case, Check, Suite, Turn};
pub use template::TurnVars;
#[cfg(fuzzing)]
pub use {import::dataset::fuzz_number, template::fuzz_expression};
