//! Helpers for tests that drive the real binary. Each test binary includes them with `#[path]`.

// No one test binary uses all of them.
#![allow(dead_code, unused_imports)]

mod agent_tool;
pub mod chatgpt;
mod history;
pub mod hosts;
mod outcome;
mod process;
mod project;
mod provider;
mod regrade;
pub mod vendor;

pub use outcome::{Outcome, Trial, assert_contains, assert_has_all_of, assert_lacks};
pub use process::{Server, free_port, http, is_alive, wait_until};
pub use project::{Project, Running, agent, repository, sandboxes};
pub use provider::{Provider, Request, Respond, Response, Wire};
