//! The library, and the one path that every run takes. Only what `lib.rs` exports is stable.
//!
//! The command's flags and the library's [`Job`](job::Job) both become a
//! [`Request`](request::Request). Within a [`Context`](context::Context), `request` turns that into
//! a manifest and a plan, and `execute` runs the plan and reads the result back from the log.

pub mod access;
pub mod archive;
pub mod conductor;
pub mod context;
pub mod error;
pub mod events;
pub mod execute;
pub mod extensions;
pub mod gate;
pub mod helper;
pub mod host;
pub mod job;
pub mod moved;
pub mod plan;
pub mod remote;
pub mod report;
pub mod request;
pub mod run;
pub mod runtime;
pub mod session;
pub mod sink;
pub mod stored;
