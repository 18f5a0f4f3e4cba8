//! Paths, a trial's directories, and file work where an agent may have left links and locks.

mod path;
mod rooted;
mod scratch;
mod tree;
mod unlocked;

pub use path::{HostPath, SandboxPath};
pub use rooted::{PathError, RootedDir};
pub use scratch::Scratch;
pub use tree::{clear, copy_tree, mode_of_text, place, unlock_tree, write_with_mode};
pub use unlocked::Unlocked;
