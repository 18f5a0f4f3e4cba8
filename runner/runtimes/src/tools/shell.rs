//! The shell tool.

use std::time::Duration;

use proofmark_sandbox::{Ending, Phase, Program, Sandbox};

use super::output::{ToolOutput, shortened};
use crate::trial::{Recorder, left_behind_notice};

/// Linux takes no argument over 128 KiB.
const MAX_COMMAND_BYTES: usize = 131_000;

/// The trial's own deadline is what ends a command in practice.
const COMMAND_LIMIT: Duration = Duration::from_secs(7 * 24 * 3600);

/// Runs a command that has been allowed, with a tool's rights.
pub(super) async fn run(sandbox: &Sandbox, recorder: &Recorder, command: &str) -> ToolOutput {
    if command.contains('\0') || command.len() > MAX_COMMAND_BYTES {
        let limit = MAX_COMMAND_BYTES;
        return ToolOutput::failure(format!("A command has no NUL, and at most {limit} bytes."));
    } else if !sandbox.scratch.workspace().is_dir() {
        return ToolOutput::failure("The workspace has been removed.");
    }
    // One stream keeps the order in which the command wrote.
    let argv = vec!["sh".to_owned(), "-c".to_owned(), format!("exec 2>&1; {command}")];
    let finished = match sandbox.run(&Program::new(argv, Phase::Tool), COMMAND_LIMIT).await {
        Ok(finished) => finished,
        Err(cause) => return ToolOutput::fault(recorder, "shell", cause),
    };
    if let Some(ending @ (Ending::NotStarted(_) | Ending::SupervisorLost(_))) = &finished.ending {
        return ToolOutput::fault(recorder, "shell", format!("`sh` {ending}"));
    }
    let (output, is_cut) = finished.head();
    let mut text = shortened(recorder, &output, is_cut);
    text.extend(left_behind_notice(&finished.left_behind).map(|notice| notice + "\n"));
    let code = finished.ending.as_ref().and_then(Ending::shell_code);
    text.extend(code.filter(|code| *code != 0).map(|code| format!("\n[exit code: {code}]")));
    ToolOutput { text, ok: finished.succeeded(), exit_code: code.map(i64::from) }
}
