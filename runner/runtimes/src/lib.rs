//! Agent runtimes: how each is found, started, held to a policy and understood. This is the only
//! crate that knows a vendor's protocol.
//!
//! The folders follow a runtime's life, and each uses only those above it:
//!
//! | Folder | Holds |
//! |---|---|
//! | `catalog` | What exists: a [`Descriptor`] for each runtime, and its [`Install`] on this machine |
//! | `vendor` | One vendor's settings in a harness, turned into overrides that name no vendor |
//! | `resolve` | A [`Binding`] of harness, runtime and model, with a [`Finding`] for each field |
//! | `trial` | The [`Context`] that a trial shares with its adapter |
//! | `mcp` | The harness's MCP servers |
//! | `tools` | The tools that Proofmark runs itself |
//! | `protocol` | Translators between a runtime's frames and our events, with no I/O |
//! | `launch` | A process's arguments, environment and home |
//! | `adapter` | The [`Agent`] that the engine starts, and a [`Session`] for each kind of runtime |
//!
//! `finding.rs`, `form.rs`, `session.rs` and [`hooks`] are the vocabulary that they share.

mod adapter;
mod catalog;
mod finding;
mod form;
pub mod hooks;
mod launch;
mod mcp;
mod protocol;
mod resolve;
mod session;
mod tools;
mod trial;
mod vendor;

pub use adapter::{Agent, front_main};
pub use catalog::releases;
pub use catalog::{
    Capability, Catalog, Descriptor, Install, Missing, Origin, install, is_argument,
    is_usual_argument, parts_of,
};
pub use finding::{Class, Finding, Subject};
pub use hooks::Hooks;
#[cfg(fuzzing)]
pub use protocol::fuzz::fuzz_frames;
pub use resolve::{Binder, Binding, ModelAccess};
pub use session::{Closing, Control, Failure, Operation, Prompt, Session, Start, TurnEnd};
pub use trial::{Briefing, Context, Permissions, Recorder};
