//! Translators between a runtime's frames and our events.
//!
//! A [`Protocol`] is given operations and frames, and answers with [`Effects`]: frames to send,
//! events to record, calls to rule on. It touches no process and no file, so recorded frames test
//! it whole. [`new`] picks the one that a descriptor names.

mod acp;
mod antigravity;
mod choose;
mod claude;
mod codex;
mod content;
mod deepseek;
mod effects;
mod frame;
#[cfg(fuzzing)]
pub(crate) mod fuzz;
mod interface;
#[cfg(test)]
mod recorded;
mod rpc;
mod subagents;

pub(crate) use choose::new;
pub(crate) use effects::{Effect, Effects, Reach};
pub(crate) use frame::{name_of, parse_frames};
pub(crate) use interface::{Opening, Protocol};
