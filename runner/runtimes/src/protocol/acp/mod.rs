//! The Agent Client Protocol, version 1, with the extensions that our bridges use.
//!
//! Frames are read as plain JSON: the schema crate refuses a whole frame over one unknown word,
//! and real agents send many.

mod calls;
mod children;
mod client;
mod counts;

pub(super) use client::Acp;
