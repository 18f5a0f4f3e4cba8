//! Agent runtimes: how each is found, started, held to a policy and understood.
//! This is the only crate that knows a vendor's protocol.

mod assess;
mod binder;
mod binding;
mod builtin;
mod catalog;
mod context;
mod deepseek;
mod dialect;
mod driver;
pub mod hooks;
mod launch;
mod mcp;
mod permissions;
mod protocol;
mod pydanticai;
mod recorder;
mod render;
mod session;

pub use assess::{Class, Finding};
pub use binder::Binder;
pub use binding::{Binding, ModelAccess};
pub use catalog::{Capability, Catalog, Install, Missing, Origin, Row, install};
pub use context::Context;
pub use dialect::is_argument;
pub use hooks::Hooks;
pub use permissions::Permissions;
pub use recorder::Recorder;
pub use session::{Closing, Control, Failure, Operation, Prompt, Runtime, Session, Start, TurnEnd};

#[cfg(fuzzing)]
pub use protocol::fuzz::fuzz_frames;
