//! The ways to confine a program. Each implements [`Backend`], and `Machine::backend` names it.
//!
//! A backend starts nothing itself. Given a `Request`, it returns a `Confinement`, and the
//! supervisor does the rest.

mod absent;
mod bare;
mod bubblewrap;
mod contained;
mod interface;
mod landlock;
mod shown;

pub(crate) use absent::Absent;
pub(crate) use bare::Bare;
pub use bare::tool_confinement_gap;
pub(crate) use bubblewrap::Bubblewrap;
pub(crate) use contained::Contained;
pub(crate) use interface::Request;
pub use interface::{Backend, Guarantees, USE_FULL_SANDBOX};
pub(crate) use landlock::Landlock;
pub(crate) use shown::real_path;
