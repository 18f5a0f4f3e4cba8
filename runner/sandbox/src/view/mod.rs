//! Which of the machine's files a confined program may read, whatever the backend.
//!
//! There are three lists: the `system`'s, the caller's `toolchains`, and one `program`'s own.

mod credentials;
#[cfg(fuzzing)]
pub mod fuzz;
mod imports;
mod installs;
mod java;
mod managers;
mod mirrors;
mod personal;
mod program;
mod system;
mod toolchains;

pub use imports::editable_roots;
pub(crate) use installs::is_system;
pub use mirrors::setup_secrets;
pub use program::imported_by;
pub(crate) use program::needed_by;
pub(crate) use system::system;
pub(crate) use toolchains::Toolchains;
