//! Which of the machine's files a confined program may read, whatever the backend.

mod program;
mod system;
mod toolchains;

pub(crate) use program::needed_by;
pub(crate) use system::system;
pub(crate) use toolchains::Toolchains;
