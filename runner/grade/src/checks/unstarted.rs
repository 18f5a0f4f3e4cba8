//! Whose doing it is that a check's command could not run: the agent's, or the machine's.
//!
//! A shell exits 126 or 127 both when `pytest` is not installed and when the script that the agent
//! was to write is absent. The first is an error and the second a failure.

use std::path::Path;
use std::sync::LazyLock;

use proofmark_spec::{Command, shell};
use regex::Regex;

use crate::fault::Fault;
use crate::subject::Subject;
use crate::workspace::StartingFiles;

const SHELLS: [&str; 6] = ["sh", "bash", "dash", "zsh", ".", "source"];

/// A shell's words for a program that it could not run, as in `./a.sh: 1: ecoh: not found`.
static COMPLAINT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = "(?m)^(?<by>[^:\n]+): (?:(?:line )?[0-9]+: )?(?:exec: )?(?<what>[^:\n]+): \
        (?:(?:command )?not found|Permission denied|No such file|cannot execute|Exec format error)";
    Regex::new(pattern).expect("a valid pattern")
});

/// Whether an argument list's program is a file of the workspace.
pub(super) fn is_in_workspace(command: &Command) -> bool {
    matches!(command, Command::Argv(words) if is_relative_path(&words[0]))
}

/// An interpreter's script that the suite names beside itself, and that is not there.
pub(super) fn missing_script<'a>(command: &'a Command, subject: Subject<'_>) -> Option<&'a str> {
    let Command::Argv(words) = command else { return None };
    let script = first_operand(words)?;
    let path = Path::new(script);
    (path.is_absolute() && path.starts_with(&subject.suite.directory) && !path.exists())
        .then_some(script)
}

/// Whether the shell refused the check's own text, and not a script that it runs.
pub(super) fn is_own_syntax_error(command: &Command, output: &str) -> bool {
    let is_complaint =
        |line: &str| line.starts_with("sh: ") && line.to_lowercase().contains(": syntax error");
    matches!(command, Command::Shell(_)) && output.lines().any(is_complaint)
}

/// For exit 126 or 127: whether what could not run is a file of the workspace, or was named by a
/// script that the agent wrote.
pub(super) async fn is_agents_doing(
    command: &Command,
    output: &str,
    subject: Subject<'_>,
) -> Result<bool, Fault> {
    let commands = match command {
        Command::Shell(line) => shell::read(line).commands,
        Command::Argv(words) => vec![words.clone()],
    };
    let scripts: Vec<&str> = commands.iter().filter_map(|words| script_of(words)).collect();
    let start = StartingFiles::read(subject).await?;
    let runs_agents_script = scripts.iter().any(|script| start.is_agents(script, subject));
    let Some(complaint) = COMPLAINT.captures_iter(output).last() else {
        return Ok(runs_agents_script);
    };
    let (by, what) = (&complaint["by"], &complaint["what"]);
    if is_relative_path(what) || scripts.contains(&what) || start.is_agents(by, subject) {
        return Ok(true);
    }
    let is_checks_own = commands.iter().any(|words| words.first().is_some_and(|word| word == what));
    Ok(runs_agents_script && !is_checks_own)
}

/// The file of the workspace that a command runs as a script.
fn script_of(words: &[String]) -> Option<&str> {
    let program = words.first()?;
    if SHELLS.contains(&program.as_str()) {
        first_operand(words).filter(|script| !script.starts_with('/'))
    } else {
        is_relative_path(program).then_some(program)
    }
}

fn first_operand(words: &[String]) -> Option<&str> {
    words.iter().skip(1).find(|word| !word.starts_with('-')).map(String::as_str)
}

/// A name without a slash is looked up on PATH, which is the machine's.
fn is_relative_path(word: &str) -> bool {
    word.contains('/') && !word.starts_with('/')
}
