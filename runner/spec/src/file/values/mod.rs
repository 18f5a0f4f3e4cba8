//! Values that have one type, both in a file and once it is resolved.

mod command;
mod host_rule;
mod path_set;
mod pattern;
mod permission;
mod provider;
mod runtime;
mod script;
mod span;
mod spending;

pub use command::Command;
pub use host_rule::{HostRule, Hosts, is_host_name};
pub use path_set::PathSet;
pub(crate) use path_set::inside_workspace;
pub use pattern::Pattern;
pub(crate) use pattern::readings;
pub use permission::{Action, Approvals, Profile, Rule};
pub use provider::{Provider, Wire};
pub use runtime::{Control, LoginChoice, RuntimeConfig, RuntimeEntry};
pub use script::{ScriptedFault, Step};
pub use span::Span;
pub use spending::{Budget, Budgets, Concurrency, Price, Prices};
