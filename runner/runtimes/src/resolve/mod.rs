//! What a runtime can honour of a harness, on this machine.
//!
//! A [`Binder`] turns each cell of a plan into a [`Binding`]: its install, its [`ModelAccess`], its
//! sandbox and its MCP servers. `assess` then gives a finding for each field. `run`, `doctor` and
//! `explain` all take their answers from here, so they cannot disagree.

mod assess;
mod binder;
mod binding;
mod dialect;
pub(crate) mod login;
mod servers;
mod service;

pub use binder::Binder;
pub use binding::{Binding, ModelAccess};
pub(crate) use service::Target;
