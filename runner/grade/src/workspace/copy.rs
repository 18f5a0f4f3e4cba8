//! A copy of the workspace, for checks that must not touch the agent's own.

use std::io;
use std::path::PathBuf;

use fs_err as fs;
use proofmark_sandbox::{Scratch, copy_tree};

use super::caches::remove_all_bytecode;
use super::test_edits::TestEdits;
use crate::fault::{Fault, blocking};
use crate::subject::Subject;

/// A copy without bytecode, which can take the workspace's place.
pub(crate) struct WorkspaceCopy(Scratch);

/// While this is held, the copy is at the workspace's own path. A virtual environment or a build
/// directory has that path written in it, and would otherwise reach back into the original.
pub(crate) struct Swapped {
    workspace: PathBuf,
    aside: PathBuf,
    copy: WorkspaceCopy,
}

impl WorkspaceCopy {
    /// Copies the workspace, and undoes these edits in the copy.
    pub async fn without(edits: TestEdits, subject: Subject<'_>) -> Result<Self, Fault> {
        let (from, copy) = (subject.scratch.workspace(), subject.machine.scratch());
        subject.scratch.make()?;
        copy.make()?;
        let fill = move || {
            let to = copy.workspace();
            copy_tree(&from, &to)?;
            remove_all_bytecode(&to)?;
            edits.undo_in(&to)?;
            Ok(Self(copy))
        };
        blocking("copy the workspace", fill).await
    }

    pub fn swap_in(self, scratch: &Scratch) -> Result<Swapped, Fault> {
        let workspace = PathBuf::from(scratch.workspace());
        let aside = workspace.with_extension("aside");
        fs::rename(&workspace, &aside).map_err(unswapped)?;
        let swapped = Swapped { workspace, aside, copy: self };
        fs::rename(swapped.copy.0.workspace(), &swapped.workspace).map_err(unswapped)?;
        Ok(swapped)
    }
}

impl Swapped {
    /// Puts the agent's own workspace back.
    pub fn undo(self) -> Result<(), Fault> {
        // It is renamed beside itself first, which needs no right on it.
        let used = self.workspace.with_extension(proofmark_evidence::random_hex::<4>());
        fs::rename(&self.workspace, &used).map_err(unswapped)?;
        fs::rename(&self.aside, &self.workspace).map_err(unswapped)?;
        // If this fails, it is removed with the trial's directories.
        let _ = fs::rename(used, self.copy.0.workspace());
        Ok(())
    }
}

fn unswapped(error: io::Error) -> Fault {
    Fault::machinery(format!("cannot swap the workspace with its copy: {error}"))
}
