//! Finds a stored run's files in a project that has since been moved.

use std::path::{Path, PathBuf};

use proofmark_evidence::Run;

/// If the directory where a run began is gone, takes `here` for it, and makes the run's absolute
/// paths name the same files there. The log is left as it is.
pub fn follow_move(run: &mut Run, here: &Path) {
    let manifest = &mut run.manifest;
    if !manifest.directory.is_absolute() || manifest.directory.exists() {
        return;
    }
    let began = std::mem::replace(&mut manifest.directory, here.to_owned());
    let paths = manifest.suites.iter_mut().chain(&mut manifest.workspace);
    for path in paths.chain(&mut manifest.replay) {
        if let Some(moved) = moved(path, &began, here) {
            *path = moved;
        }
    }
    let specs = run.specs.iter_mut().map(|spec| &mut spec.path);
    for name in specs.chain(&mut manifest.selection.harnesses) {
        if let Some(moved) = moved(Path::new(name), &began, here) {
            *name = moved.to_string_lossy().into_owned();
        }
    }
}

/// For a file that is gone, the one that lies as far from `here` as it lay from `began`.
fn moved(path: &Path, began: &Path, here: &Path) -> Option<PathBuf> {
    if path.is_relative() || path.exists() {
        return None;
    }
    let (then, now) =
        began.ancestors().zip(here.ancestors()).find(|(then, _)| path.starts_with(then))?;
    // A resume compares specs by their paths as text, so a `./` in the rest must stay.
    let rest = path.to_str()?.strip_prefix(then.to_str()?)?.trim_start_matches('/');
    Some(now.join(rest)).filter(|moved| moved.exists())
}
