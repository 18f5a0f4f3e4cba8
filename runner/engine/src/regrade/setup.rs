//! Supplies what a stored trial's `setup` made and its evidence does not hold.
//!
//! While the graders are unchanged, a command that would need it keeps its stored result. Otherwise
//! `setup` is run again. Only the missing files are taken from that, and with their recorded times.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::Arc;

use fs_err as fs;
use proofmark_evidence::payload::{Change, SetupRun};
use proofmark_evidence::{Blobs, History, Payload};
use proofmark_grade::{Fault, Gap, GapKind};
use proofmark_sandbox::{Sandbox, Scratch, place, unlock_tree};

use crate::setup::{Recipe, SetUp, Setups};
use crate::workspace::set_modified;

/// What the evidence lacks of one trial's setup.
pub(super) struct Missing<'a> {
    record: &'a SetupRun,
    /// The starting files that the agent left as they were, with their times at the end.
    untouched: Vec<(String, Option<i64>)>,
}

impl<'a> Missing<'a> {
    /// Adds the gap of the home to those of the rebuilt workspace. `None` if no gap is `setup`'s.
    pub fn find(history: &'a History<'_>, blobs: &Blobs, gaps: &mut Vec<Gap>) -> Option<Self> {
        let record = history.trial.start.setup.as_deref()?;
        if record.has_home {
            gaps.push(Gap { path: "~".into(), kind: GapKind::Home });
        }
        if !gaps.iter().any(can_be_filled) {
            return None;
        }
        let mut files = history.final_files(blobs).ok()?;
        for payload in history.payloads() {
            if let Payload::WorkspaceChanged(event) = payload
                && event.change != Change::Skipped
            {
                files.remove(&event.path);
            }
        }
        let is_setups = |gap: &Gap| gap.kind == GapKind::Home || files.contains_key(&gap.path);
        let is_worth_it = gaps.iter().filter(|gap| gap.kind != GapKind::Incidental).all(is_setups);
        let untouched = files.into_iter().map(|(path, state)| (path, state.modified_ns));
        is_worth_it.then(|| Self { record, untouched: untouched.collect() })
    }

    /// Follows the recipe, if it is the one that the trial had, and closes the gaps that it can.
    pub async fn supply(
        &self,
        (setups, recipe): (&Setups, &Recipe<'_>),
        (trial, checks): (&Arc<Scratch>, &mut Sandbox),
        gaps: &mut Vec<Gap>,
    ) -> Result<(), Fault> {
        if recipe.inputs().await? != self.record.inputs {
            return Err(Fault::machinery("the case's `setup` or its workspace has changed"));
        }
        let result = setups.get(recipe, 0).await?;
        trial.set_origin(&self.record.directory);
        let filled = self
            .take_files(&result, trial, gaps)
            .map_err(|error| Fault::machinery(format!("cannot copy what `setup` made: {error}")))?;
        result.fill_home(&checks.scratch, trial).await?;
        result.retire_home(trial, &checks.scratch)?;
        result.show_home(checks, trial);
        let is_closed = |gap: &Gap| gap.kind == GapKind::Home || filled.contains(&*gap.path);
        gaps.retain(|gap| !(can_be_filled(gap) && is_closed(gap)));
        Ok(())
    }

    fn take_files(
        &self,
        result: &SetUp,
        trial: &Scratch,
        gaps: &[Gap],
    ) -> io::Result<BTreeSet<&str>> {
        let (fresh, workspace) = (trial.root().join("fresh"), trial.workspace());
        fs::create_dir(&fresh)?;
        result.template.copy_workspace_to(&fresh, &proofmark_sandbox::Subtrees::whole(), trial)?;
        unlock_tree(&fresh);
        let wanted = gaps.iter().filter(|gap| can_be_filled(gap)).map(|gap| Path::new(&gap.path));
        let wanted: BTreeSet<&Path> = wanted.chain(result.template.relocated()).collect();
        let mut filled = BTreeSet::new();
        for (name, modified) in &self.untouched {
            let (path, made) = (Path::new(name), fresh.join(name));
            // A link above it would lead out of the copy.
            let is_inside =
                || made.parent().is_some_and(|up| up.canonicalize().is_ok_and(|real| real == up));
            if wanted.contains(path) && is_inside() && made.symlink_metadata().is_ok() {
                place(&workspace, path, |file| {
                    fs::rename(&made, file)?;
                    modified.map_or(Ok(()), |time| set_modified(file, time))
                })?;
                filled.insert(name.as_str());
            }
        }
        Ok(filled)
    }
}

fn can_be_filled(gap: &Gap) -> bool {
    matches!(gap.kind, GapKind::Home | GapKind::Relocated | GapKind::Unrecorded)
}
