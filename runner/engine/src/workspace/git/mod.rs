//! Repositories: finding one, reading it, and making a clean one in its place.
//!
//! No repository is ever copied. A [`Stage`] borrows its objects, and a new one is filled from
//! there with what one commit reaches. Its configuration, hooks and other refs stay behind.

mod command;
mod erase;
mod fresh;
mod last_commit;
mod packs;
mod repository;
mod revision;
mod stage;

pub(crate) use command::Git;
pub(super) use erase::{erase, former_files};
pub(super) use fresh::{Label, commit_all, create_empty, fill_index};
pub(super) use last_commit::{amend, last_changes};
pub(super) use repository::Repository;
pub(super) use revision::{Remotes, check_out};
pub(super) use stage::Stage;
#[cfg(fuzzing)]
pub(crate) use {erase::fuzz_object, revision::fuzz_submodule};

/// Reads the bytes as what each command prints, and `top` as a working tree.
#[cfg(fuzzing)]
pub(crate) fn fuzz_git(bytes: &[u8], top: &std::path::Path) {
    erase::fuzz_history(bytes);
    revision::fuzz_submodules(bytes);
    assert!(Repository::named(top).is_none_or(|found| found.own.join("HEAD").is_file()));
}
