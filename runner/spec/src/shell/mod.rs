//! Reads shell text without running it. [`read`] finds a line's commands, and [`wrapped`] those that
//! one of them runs in its turn.

mod line;
mod script;
#[cfg(test)]
mod tests;
mod wrapped;

pub use line::{Line, read};
pub(crate) use script::stop_at_first_failure;
pub use wrapped::wrapped;
