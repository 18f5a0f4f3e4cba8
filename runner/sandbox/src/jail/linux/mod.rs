//! The jail's system calls.

mod address;
mod attributes;
mod broker;
mod filter;
mod landlock;
mod launch;
mod listeners;
mod notification;
mod sockets;
mod targets;
mod tunnel;
mod witness;

#[cfg(fuzzing)]
pub use address::fuzz_address;
pub(crate) use landlock::gap;
pub(crate) use launch::spawn;
