//! The `container` sandbox, on Docker or Podman.
//!
//! ```text
//! runner ──▶ engine's client ──▶ container ─┬─ resident, its process 1 ──▶ helper ──▶ program
//!    ▲                                      │
//!    └───────────── one socket ─────────────┘
//! ```
//!
//! The [`Engine`] only makes images and containers. All else is asked of the *resident*, which is
//! Proofmark itself: it starts programs, opens ports and copies files. That takes a millisecond where
//! `docker exec` takes a hundred, and passes on signals and open files. When its socket closes the
//! resident exits, and the engine removes the container, however the runner ended.
//!
//! Nothing of this machine's is mounted writable, so no file's owner matters on either side. The
//! workspace is in the container's own file system, and the trial's directory is a *mirror* of it.

mod changes;
mod engine;
mod guest;
mod image;
mod instance;
mod leftovers;
mod linking;
mod mirror;
mod mounts;
mod programs;
#[cfg(target_os = "linux")]
pub(crate) mod resident;
mod transfer;
mod wire;

pub use engine::Engine;
pub use guest::Guest;
pub use image::{ImageFacts, Snapshot};
pub use instance::{Blueprint, Container, Wiring};
pub use mirror::ContainerFiles;
pub(crate) use programs::Tenancy;
#[cfg(fuzzing)]
pub use programs::fuzz_hosts;
pub use wire::{Content, Survey, User};
pub(crate) use wire::{Link, Request, answer};

/// Reads the bytes as a message, as a transfer into `root`, as an image's users, and as a `program`
/// that holds them.
#[cfg(all(fuzzing, target_os = "linux"))]
pub fn fuzz_container(input: &[u8], root: &std::path::Path, program: &std::path::Path) {
    if let Ok(message) = wire::receive_bytes(&mut &input[..]) {
        let mut sent = Vec::new();
        wire::send_bytes(&mut sent, &message).unwrap();
        assert!(input.starts_with(&sent));
    }
    transfer::fuzz_unpack(input, root);
    let text = String::from_utf8_lossy(input);
    resident::fuzz_users(&text);
    linking::library_directories(&text);
    assert!(linking::loader_of(program).is_none() || linking::interpreter_of(program).is_none());
}
