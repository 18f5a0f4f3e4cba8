//! The ways to confine a program. Each implements [`Backend`], and `Machine::backend` names it.
//!
//! A backend starts nothing itself. Given a `Request`, it returns a `Confinement`, and the
//! supervisor does the rest.

mod bubblewrap;
mod interface;
mod local;

pub(crate) use bubblewrap::Bubblewrap;
pub(crate) use interface::Request;
pub use interface::{Backend, Guarantees, USE_FULL_SANDBOX};
pub(crate) use local::Local;
pub use local::tool_confinement_gap;
