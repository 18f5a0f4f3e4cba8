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

/// A shell's words for a program that it could not run, as in `./a.sh: 1: ecoh: not found`. `by` is
/// the scripts and line numbers on the way there.
static COMPLAINT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = "(?m)^(?<by>(?:[^:\n]+: )+?)(?<what>[^:\n]+): \
        (?:(?:command )?not found|Permission denied|No such file|cannot execute|Exec format error)";
    Regex::new(pattern).expect("a valid pattern")
});

/// A line that reads another script of the workspace into the shell.
static SOURCES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)(^|[;&]\s*|^\s+)(\.|source)\s+[^/\s]").expect("a valid pattern")
});

const MAX_SCRIPT_BYTES: u64 = 1 << 20;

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

/// A program on PATH that the check's own line runs, and that the shell did not find. A line with
/// alternatives may expect that.
pub(super) fn missing_program<'a>(command: &Command, output: &'a str) -> Option<&'a str> {
    let Command::Shell(line) = command else { return None };
    let complaint = COMPLAINT
        .captures_iter(output)
        .find(|found| found["by"].starts_with("sh: ") && found[0].ends_with("not found"))?;
    let (name, read) = (complaint.name("what")?.as_str(), shell::read(line));
    let is_own = read.commands.iter().any(|words| words.first().is_some_and(|word| word == name));
    let may_expect_it = line.contains("||") || line.contains("if ") || SOURCES.is_match(line);
    (is_own && !may_expect_it && !name.contains('/')).then_some(name)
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
    let (by, what) = (complaint["by"].split(": "), &complaint["what"]);
    if is_relative_path(what)
        || scripts.contains(&what)
        || by.clone().any(|script| start.is_agents(script, subject))
    {
        return Ok(true);
    }
    // What is missing may be a function that the agent was to define in a script that is read in.
    let texts = by.filter_map(|script| subject.workspace().read(script, MAX_SCRIPT_BYTES).ok());
    let mut texts = texts
        .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        .chain([command.to_string()]);
    if texts.any(|text| SOURCES.is_match(&text) && !text.contains("/activate")) {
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

/// Whatever a check prints, the machine is blamed only for a program that the check's line runs.
#[cfg(fuzzing)]
pub(crate) fn fuzz_complaint(output: &str) {
    let command = Command::Shell("./a.sh; pytest b".into());
    assert!(matches!(missing_program(&command, output), None | Some("pytest")));
}
