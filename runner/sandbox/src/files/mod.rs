//! Paths, a trial's directories, and file work where an agent may have left links and locks.

mod area;
mod change_time;
mod copy;
mod lease;
mod path;
mod rooted;
mod scratch;
mod sparse;
mod stamps;
mod template;
mod tree;
mod unlocked;

pub use area::ScratchArea;
pub use copy::{copy_file, copy_file_with_mode, copy_tree, copy_tree_rehomed, copy_tree_without};
pub(crate) use lease::Owner;
pub use path::{HostPath, SandboxPath};
pub use rooted::{PathError, RootedDir};
pub use scratch::Scratch;
pub use sparse::content_digest;
pub use stamps::{Stamps, Subtrees};
pub use template::Template;
pub use tree::{clear, mode_of_text, place, unlock_tree, write_with_mode};
pub use unlocked::Unlocked;
