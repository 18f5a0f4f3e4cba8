//! The scripts that checks run, and which of them are graders whatever their names.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use proofmark_spec::suite::Workspace;
use proofmark_spec::{Command, shell};
use regex::Regex;

use crate::subject::Subject;

static INTERPRETER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x) (^|/)
        ( (ba|da|z|k)?sh | python[\d.]* | node | tsx | bun | deno | ruby | perl | php | lua
        | Rscript | source | \. ) $";
    Regex::new(pattern).expect("a valid pattern")
});

/// Only at the root, since `src/eval/` is as likely to be the code under test.
const GRADER_FOLDERS: [&str; 4] = ["evals", "graders", "grader", "grading"];

/// Each relative path that these commands run, as a program or as an interpreter's script.
pub(super) fn scripts_of(commands: &[&Command]) -> BTreeSet<String> {
    let mut scripts = BTreeSet::new();
    for command in commands {
        let simple = match command {
            Command::Shell(line) => shell::read(line).commands,
            Command::Argv(words) => vec![words.clone()],
        };
        let mut folder = PathBuf::new();
        for words in simple {
            if let [program, to] = &words[..]
                && program == "cd"
            {
                folder.push(to);
            }
            let inner = shell::wrapped(&words);
            let inner = inner.iter().map(|line| line.split(' ').map(str::to_owned).collect());
            for form in inner.chain([words]) {
                scripts.extend(script_of(&form).and_then(|path| plain(&folder.join(path))));
            }
        }
    }
    scripts
}

fn script_of(words: &[String]) -> Option<&String> {
    let (program, arguments) = words.split_first()?;
    if INTERPRETER.is_match(program) {
        arguments.iter().find(|word| !word.starts_with('-') && *word != "run")
    } else {
        program.contains('/').then_some(program)
    }
}

/// The path without `.` and `..`, unless it leaves the workspace.
pub(super) fn plain(path: &Path) -> Option<String> {
    let mut parts = Vec::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => parts.push(name.to_str()?),
            Component::ParentDir => _ = parts.pop()?,
            Component::CurDir => {}
            Component::RootDir | Component::Prefix(_) => return None,
        }
    }
    Some(parts.join("/"))
}

/// Whether a script lies where graders are kept, and so is not what the task is to fix.
pub(super) fn is_grader(script: &str, subject: Subject<'_>) -> bool {
    let script = Path::new(script);
    GRADER_FOLDERS.iter().any(|folder| script.starts_with(folder))
        || suite_folder(subject).is_some_and(|folder| script.starts_with(folder))
}

/// The suite's own directory, where that is below the workspace's root.
fn suite_folder(subject: Subject<'_>) -> Option<PathBuf> {
    let root = match subject.case.workspace.as_ref()? {
        Workspace::Directory(root) => root.clone(),
        Workspace::Revision(revision) => Path::new(&revision.git).canonicalize().ok()?,
    };
    let suite = subject.suite.directory.canonicalize().ok()?;
    let below = suite.strip_prefix(root).ok()?;
    (!below.as_os_str().is_empty()).then(|| below.to_owned())
}
