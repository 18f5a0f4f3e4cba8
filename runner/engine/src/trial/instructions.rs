//! The system prompt: the harness's own, with the instruction files and skills that the runtime
//! would not load by itself.

use std::path::Path;

use proofmark_evidence::TrialLog;
use proofmark_runtimes::Binding;
use proofmark_sandbox::{PathError, RootedDir, Scratch};

use crate::verdict::Verdict;

const DEFAULT_FILES: [&str; 3] = ["AGENTS.md", "CLAUDE.md", "SUPERQODE.md"];
const MAX_FILE_BYTES: u64 = 1 << 20;

pub(super) async fn system_prompt(
    binding: &Binding,
    scratch: &Scratch,
    log: &TrialLog,
) -> Result<Option<String>, Verdict> {
    let (harness, own_files, workspace) =
        (&binding.cell.harness, &binding.row.instruction_files, scratch.workspace());
    let read =
        |path: &str| if scratch.is_made() { read_inside(&workspace, path) } else { Ok(None) };
    let mut parts: Vec<String> = harness.system_prompt().map(str::to_owned).into_iter().collect();

    // Unless the harness lists files, a runtime that finds its own gets what a person's would.
    let files = match harness.instruction_files() {
        Some(listed) => listed.iter().map(String::as_str).collect(),
        None if !scratch.is_made()
            || !binding.takes_system_prompt()
            || own_files.iter().any(|file| workspace.join(file).exists()) =>
        {
            Vec::new()
        }
        None => DEFAULT_FILES.to_vec(),
    };
    for file in files.into_iter().filter(|file| !own_files.iter().any(|own| own == file)) {
        let Some(text) = read(file)? else { continue };
        parts.push(format!("# Instructions from {file}\n\n{text}"));
        if !own_files.is_empty() {
            log.warn(
                "instructions_added",
                format!(
                    "{} does not load {file} itself, so it is in the system prompt",
                    binding.row.name
                ),
            )
            .await;
        }
    }
    let directory = harness.skills_dir();
    for skill in harness.skills() {
        match read(&format!("{directory}/{skill}/SKILL.md"))?
            .or(read(&format!("{directory}/{skill}.md"))?)
        {
            Some(text) => parts.push(format!("# Skill: {skill}\n\n{text}")),
            None => {
                log.warn(
                    "skill_missing",
                    format!("the workspace has no skill `{skill}` in {directory}"),
                )
                .await
            }
        }
    }
    Ok((!parts.is_empty()).then(|| parts.join("\n\n")))
}

/// A link that leaves the workspace is not followed, since it could lead into the caller's home.
fn read_inside(workspace: &Path, path: &str) -> Result<Option<String>, Verdict> {
    match RootedDir::new(workspace).read(path, MAX_FILE_BYTES) {
        Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).into_owned())),
        Err(PathError::TooLarge { limit }) => Err(Verdict::error(format!(
            "{path} is larger than the limit of {} MiB for instructions",
            limit >> 20
        ))),
        Err(error @ (PathError::Io(_) | PathError::Locked)) => {
            Err(Verdict::error(format!("cannot read {path}: {error}")))
        }
        Err(_) => Ok(None),
    }
}
