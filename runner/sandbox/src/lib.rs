//! Starts, confines and stops processes. This crate knows no agent.
//!
//! - A [`Machine`] is this computer. It makes [`Scratch`] directories, and finds a working
//!   [`Backend`] for a sandbox's name.
//! - A [`Sandbox`] is where one agent's or one grader's processes run. Each [`Program`] names its
//!   [`Phase`], and the phase decides its rights.
//! - Every program is started through a helper process, which leaves no descendant behind. The
//!   helper reports the program's [`Ending`] over a socket that the program cannot reach, so an
//!   exit code always is the program's own.
//! - A [`Container`] outlives its programs. A sandbox that has entered one starts them there.
//! - A confined program reaches only its own servers, the gateway, and what an [`Egress`] allows.
//! - A [`HostPath`] is a path that the runner can open. A [`SandboxPath`] is one that a confined
//!   program can open. Only a [`Sandbox`] turns one into the other.
//! - [`RootedDir`], [`place`] and [`copy_tree`] work in directories that an agent could write.
//! - [`Stamps`] tell what nobody touched in a workspace, so that it is neither read nor copied again.
//! - A [`Stopwatch`] measures a limit, without the time for which the runner was stopped.

mod backend;
mod canary;
mod clock;
mod container;
mod descriptors;
mod doors;
mod egress;
mod error;
mod files;
mod jail;
mod machine;
mod rights;
mod sandbox;
mod supervisor;
mod view;

pub use backend::{Backend, Guarantees, USE_FULL_SANDBOX, tool_confinement_gap};
pub use clock::{Stopwatch, within};
pub use container::{
    Blueprint, Container, ContainerFiles, Content, Engine, Guest, ImageFacts, Snapshot, Survey,
    Wiring,
};
pub use doors::PROXY_PORT;
pub use egress::{Egress, Origin};
pub use error::{Error, Unavailable};
pub use files::{
    HostPath, PathError, RootedDir, SandboxPath, Scratch, ScratchArea, Stamps, Subtrees, Template,
    Unlocked, clear, content_digest, copy_file, copy_file_with_mode, copy_tree, copy_tree_rehomed,
    copy_tree_without, digest_of_content, mode_of_text, place, unlock_tree, write_with_mode,
};
pub use machine::Machine;
pub use rights::{Access, FRONT_ARGUMENT, Layout, Mount, Phase, Program};
pub use sandbox::{Sandbox, minimal_environment};
pub use supervisor::{
    Ending, Exit, Finished, HELPER_ARGUMENT, Line, Lines, Pipes, Process, helper_main,
};
pub use view::{editable_roots, imported_by, setup_secrets};
#[cfg(all(fuzzing, target_os = "linux"))]
pub use {
    container::{fuzz_container, fuzz_hosts},
    jail::fuzz_address,
    view::fuzz,
};
