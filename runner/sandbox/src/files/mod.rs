//! Paths, a trial's directories, and file work where an agent may have left links and locks.

mod path;
mod rooted;
mod scratch;
mod tree;

pub use path::{HostPath, SandboxPath};
pub use rooted::{PathError, RootedDir};
pub use scratch::Scratch;
pub use tree::{copy_tree, place, unlock_tree};
