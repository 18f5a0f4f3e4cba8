//! The commands inside the scripts that checks run, since a grader often only starts a test runner.
//!
//! Only the author's text is read: a script of the workspace counts as the agent was given it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use proofmark_spec::Command;
use proofmark_spec::suite::{MAX_SCRIPT_BYTES, found_beside, paths_in};
use regex::Regex;

use super::hidden::is_hidden;
use super::installs::is_installed;
use super::scripts::scripts_of;
use super::starting::StartingFiles;
use crate::fault::Fault;
use crate::subject::Subject;

/// The endings of the files beside a grader that may be scripts too.
const ENDINGS: [&str; 9] = ["sh", "bash", "py", "js", "cjs", "mjs", "ts", "rb", "pl"];

/// Strings with only commas and brackets between them, as a program's arguments are written.
static STRINGS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:(?:"[^"\n]*"|'[^'\n]*'|`[^`\n]*`)[\s,\[]*)+|\bpytest\.main\b"#)
        .expect("a valid pattern")
});

/// What the scripts of these commands run, and what the scripts that those name run in turn.
pub(super) fn inner_commands(
    commands: &[&Command],
    start: &StartingFiles,
    subject: Subject<'_>,
) -> Result<Vec<Command>, Fault> {
    let mut inner = Vec::new();
    for path in outside(commands, subject) {
        if path.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_SCRIPT_BYTES as u64) {
            inner.extend(commands_in(&path, &fs_err::read(&path).unwrap_or_default()));
        }
    }
    let mut seen = BTreeSet::new();
    let mut unread = scripts_of(&Vec::from_iter(commands.iter().copied().chain(&inner)));
    while let Some(path) = unread.pop_first() {
        if is_installed(&path, start) || !seen.insert(path.clone()) {
            continue;
        }
        let content = if subject.turn.is_none() && is_hidden(subject.case, &path) {
            subject.workspace().read(&path, MAX_SCRIPT_BYTES as u64).ok()
        } else if start.0.contains_key(&path) {
            start.first_content(&path, subject)?.filter(|text| text.len() <= MAX_SCRIPT_BYTES)
        } else {
            None
        };
        let found = commands_in(Path::new(&path), &content.unwrap_or_default());
        unread.extend(scripts_of(&Vec::from_iter(&found)));
        inner.extend(found);
    }
    Ok(inner)
}

/// The caller's files that the commands name, and the scripts that those import or name.
fn outside(commands: &[&Command], subject: Subject<'_>) -> BTreeSet<PathBuf> {
    let named = commands.iter().flat_map(|command| paths_in(&command.argv(), subject.suite));
    let named = subject.sandbox.showable(named.collect());
    let beside = named.iter().flat_map(|script| found_beside(script));
    let others = beside.chain(subject.sandbox.imported_by(&named));
    let is_script = |path: &PathBuf| {
        path.extension().is_some_and(|ending| ENDINGS.iter().any(|known| ending == *known))
    };
    others.filter(is_script).chain(named.iter().map(|path| path.to_path_buf())).collect()
}

/// A shell script without its comments, or the strings of a script in any other language.
fn commands_in(path: &Path, content: &[u8]) -> Vec<Command> {
    let Ok(text) = str::from_utf8(content) else { return Vec::new() };
    let is_shell = match text.lines().next().filter(|line| line.starts_with("#!")) {
        Some(line) => line.split_whitespace().any(|word| word.ends_with("sh")),
        None => path.extension().is_none_or(|ending| ending == "sh" || ending == "bash"),
    };
    let is_code = |line: &&str| !["#", "//"].iter().any(|mark| line.trim_start().starts_with(mark));
    let code = Vec::from_iter(text.lines().filter(is_code)).join("\n");
    if is_shell {
        return vec![Command::Shell(code)];
    }
    let lines = STRINGS.find_iter(&code).map(|strings| {
        let words = strings.as_str().replace(['"', '\'', '`', ',', '['], " ");
        Vec::from_iter(words.split_whitespace()).join(" ")
    });
    // A path that stands alone is more likely read than run.
    let command = |line: String| if line.contains(' ') { line } else { format!("echo {line}") };
    lines.map(command).map(Command::Shell).collect()
}

/// Whatever a script says, and in whichever language, the scripts that it runs are in the workspace.
#[cfg(fuzzing)]
pub fn fuzz_script(text: &str) {
    let commands = ["a.sh", "a.py"].map(|name| commands_in(Path::new(name), text.as_bytes()));
    for script in scripts_of(&Vec::from_iter(commands.iter().flatten())) {
        assert!(!script.starts_with('/') && script.split('/').all(|part| part != ".."));
    }
}
