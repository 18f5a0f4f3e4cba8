//! The library. Only what `lib.rs` exports from here is stable.

pub mod access;
pub mod error;
pub mod events;
pub mod extensions;
pub mod helper;
pub mod host;
pub mod invocation;
pub mod job;
pub mod report;
pub mod runtime;
pub mod session;
