//! The tools that Proofmark runs itself: its own, the host's and the MCP servers'.
//!
//! `builtin` uses a [`Toolbox`], and the framework bridges borrow the same one, so that policy is
//! enforced in one place. Each call gives a [`ToolOutput`], which is what the model is told.

mod files;
mod host_tools;
mod output;
mod shell;
mod toolbox;

pub(crate) use output::ToolOutput;
pub(crate) use toolbox::Toolbox;
