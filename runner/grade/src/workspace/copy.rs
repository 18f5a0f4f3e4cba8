//! A copy of the workspace, for a check that must not touch the agent's own.

use proofmark_sandbox::{Scratch, copy_tree};

use super::caches::remove_all_bytecode;
use super::starting::StartingTest;
use crate::fault::{Fault, blocking};
use crate::subject::Subject;

/// Copies the workspace without its bytecode, and with these tests as they were at the start.
pub(crate) async fn copy_for_check(
    subject: Subject<'_>,
    restored: Vec<StartingTest>,
) -> Result<Scratch, Fault> {
    let (from, copy) = (subject.scratch.workspace(), subject.machine.scratch());
    subject.scratch.make()?;
    copy.make()?;
    let fill = move || {
        let to = copy.workspace();
        copy_tree(&from, &to)?;
        remove_all_bytecode(&to)?;
        restored.iter().try_for_each(|test| test.restore(&to))?;
        Ok(copy)
    };
    blocking("copy the workspace", fill).await
}
