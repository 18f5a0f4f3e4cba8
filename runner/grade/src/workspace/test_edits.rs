//! The agent's edits to the tests that judge it.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::LazyLock;

use proofmark_evidence::payload::{Change, FileType};
use proofmark_sandbox::{PathError, clear, place, write_with_mode};
use proofmark_spec::Command;
use regex::Regex;

use super::additions::{Additions, Undo};
use super::caches::is_cache;
use super::hidden::is_hidden;
use super::inner_commands::inner_commands;
use super::installs::{Installs, is_installed};
use super::runners::{is_override, launchers};
use super::scripts::{is_grader, plain, scripts_of};
use super::starting::{MAX_FILE_BYTES, StartingFiles, content_of};
use crate::fault::Fault;
use crate::subject::Subject;

/// The folders and names that test runners look for, and the usual names of a grading script.
static TEST_PATH: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x)
        (^|/) (?i: tests? | specs? | __tests__ | __snapshots__ | testdata | e2e ) /
      | (^|/) (?i: tests? | run[_-]?tests? | checks? | verify | grader? ) (\.[^/]*)? $
      | (^|/) (?i: test [_-] ) [^/]* $
      | ( [_.-] (?i: tests? | spec ) | [a-z0-9] Tests? ) \. [^/.]+ $
      | \. (bats | t | feature) $";
    Regex::new(pattern).expect("a valid pattern")
});

/// Files that only tell a test runner what to run, and so can skip a test by being added.
static RUNNER_SETTINGS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x) (^|/)
        ( conftest\.py | \.?pytest\.(ini|toml) | tox\.ini | (jest|vitest)\.config\.\w+
        | \.mocharc\.\w+ | mocha\.opts | \.rspec (-local)? | phpunit\.xml ) $";
    Regex::new(pattern).expect("a valid pattern")
});

/// What it takes to put the tests back as the agent was given them.
#[derive(Default, Clone)]
pub(crate) struct TestEdits {
    /// Each changed or deleted test, with its first content and mode, and each new file that stays
    /// with less in it.
    changed: Vec<(String, Vec<u8>, u32)>,
    /// Each test or installed program that was a link, with its first target.
    links: Vec<(String, String)>,
    /// Runners' settings that the agent added, and then also its new tests, which may rest on them.
    added: Vec<String>,
    /// Its other new tests that no command names, which may rest on its edits to the old ones.
    new_tests: Vec<String>,
    /// Tests and runners' files that the agent changed, and whose first content is no longer to be had.
    pub lost: Vec<String>,
    /// Changed scripts that a check runs, which may be graders or the very thing to fix.
    pub doubtful: Vec<String>,
}

impl TestEdits {
    /// There are none under `protected: []`, by which the case's author allows any edit.
    /// A new test that a command names stays, since the case asked for it.
    pub async fn find(commands: &[&Command], subject: Subject<'_>) -> Result<Self, Fault> {
        let (mut edits, protected) = (Self::default(), subject.case.protected.as_ref());
        if protected.is_some_and(|globs| globs.written().is_empty()) {
            return Ok(edits);
        }
        let start = StartingFiles::read(subject).await?;
        let inner = inner_commands(commands, &start, subject)?;
        let mut scripts = scripts_of(commands);
        let nested = scripts_of(&Vec::from_iter(&inner));
        scripts.extend(nested.into_iter().filter(|script| is_grader(script, subject)));
        // Only a check's own line asks for a runner's settings. A script may name them to remove them.
        let lines = Vec::from_iter(commands.iter().map(ToString::to_string)).join("\n");
        let commands = &inner.iter().fold(lines.clone(), |all, one| all + "\n" + &one.to_string());
        let changes = changes(&start, subject).await?;
        let launchers = launchers(commands, &start, subject);
        let installs = Installs::find(&changes, &launchers, &start, subject);

        // At the end a hidden file has taken the edit's place, and a protected one fails the trial.
        let is_settled = |path: &str| {
            subject.turn.is_none()
                && (is_hidden(subject.case, path) || protected.is_some_and(|it| it.matches(path)))
        };
        let is_test = |path: &str| {
            (is_test(path) && !installs.is_replaced(path)) || starts_tests(path, commands)
        };
        let is_override = |path: &str| is_override(path, subject) && !lines.contains(path);
        let is_runners = |path: &str| {
            changes.contains_key(path)
                && !installs.is_replaced(path)
                && (launchers.contains(path) || installs.is_runners(path, &start, subject))
        };
        let open = changes.iter().filter(|(path, _)| !is_settled(path));
        let (added, altered): (Vec<_>, Vec<_>) =
            open.partition(|(_, change)| **change == Change::Added);

        let has_settings =
            added.iter().any(|(path, _)| is_test(path) && RUNNER_SETTINGS.is_match(path));
        let additions =
            Additions { commands, scripts: &scripts, start: &start, is_test: &is_test, subject };
        let is_new_test = |path: &str| {
            is_test(path)
                && !commands.contains(path)
                && !is_installed(path, &start)
                && !path.ends_with("/__init__.py")
                && !subject.scratch.workspace().join(path).is_dir()
        };
        for (path, _) in added {
            let rests_on_settings = has_settings && is_test(path) && !lines.contains(path);
            if is_override(path) || is_runners(path) || rests_on_settings {
                edits.added.push(path.clone());
                continue;
            }
            if lines.contains(path) {
                continue;
            }
            match additions.undo(path) {
                Some(Undo::Remove) => edits.added.push(path.clone()),
                Some(Undo::Rewrite(text)) => edits.changed.push((path.clone(), text.into(), 0o644)),
                None if is_new_test(path) => edits.new_tests.push(path.clone()),
                None => {}
            }
        }

        let judges = |path: &str| {
            is_test(path)
                || is_override(path)
                || (scripts.contains(path) && is_grader(path, subject))
        };
        // A link that is a test stands for its target. Any other may lead to the code under test.
        let linked = Vec::from_iter(start.0.iter().filter_map(|(path, state)| {
            let target = plain(&Path::new(path).parent()?.join(state.target.as_ref()?))?;
            let is_run = scripts.contains(path) || TEST_PATH.is_match(path.rsplit('/').next()?);
            (is_run && judges(path) && !Path::new(path).starts_with(&target)).then_some(target)
        }));
        let judges = |path: &str| {
            judges(path) || linked.iter().any(|target| Path::new(path).starts_with(target))
        };
        let has_edits = subject.turn.is_some() || altered.iter().any(|(path, _)| judges(path));
        for (path, state) in &*start.0 {
            let is_runners = is_runners(path);
            let is_guarded = is_runners || (has_edits && judges(path));
            let is_script = scripts.contains(path) && !installs.is_replaced(path);
            if !(is_guarded || is_script) || is_settled(path) {
                continue;
            }
            let is_same = match state.content {
                Some(then) => content_of(path, subject) == Some(then),
                None => state.file_type == FileType::Directory || !changes.contains_key(path),
            };
            if is_same {
                continue;
            }
            if !is_guarded {
                edits.doubtful.push(path.clone());
            } else if let Some(target) = &state.target {
                let target = subject.scratch.relocated(target.clone().into_bytes());
                edits.links.push((path.clone(), String::from_utf8_lossy(&target).into_owned()));
            } else {
                let is_output = state.content.is_none() || subject.suite.ignore.matches(path);
                match start.first_content(path, subject)? {
                    Some(then) if is_output && !is_runners && is_rebuilt(path, &then, subject) => {
                        edits.doubtful.extend(is_script.then(|| path.clone()));
                    }
                    Some(then) => edits.changed.push((path.clone(), then, state.permissions())),
                    None => edits.lost.push(path.clone()),
                }
            }
        }
        Ok(edits)
    }

    /// The paths that undoing them touches.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        let (changed, links) = (self.changed.iter(), self.links.iter().map(|(path, _)| path));
        changed.map(|(path, ..)| path).chain(links).chain(&self.added).map(String::as_str)
    }

    /// The ways to undo them: without the agent's new tests, and then with them, for a case whose
    /// task is to write some. There is none if nothing is to be put back.
    pub fn ways(&self) -> Vec<Self> {
        if self.paths().next().is_none() {
            return Vec::new();
        }
        if self.new_tests.is_empty() {
            return vec![self.clone()];
        }
        let added = [&self.added[..], &self.new_tests].concat();
        vec![Self { added, ..self.clone() }, self.clone()]
    }

    pub(super) fn undo_in(&self, workspace: &Path) -> io::Result<()> {
        self.added.iter().try_for_each(|path| clear(workspace, Path::new(path)))?;
        self.links.iter().try_for_each(|(path, target)| {
            place(workspace, Path::new(path), |link| fs_err::os::unix::fs::symlink(target, link))
        })?;
        self.changed.iter().try_for_each(|(path, content, mode)| {
            place(workspace, Path::new(path), |file| write_with_mode(file, content, *mode))
        })
    }
}

/// The agent's changes so far. `ignore` keeps a test or a runner out of the diff, but not out of these.
async fn changes(
    start: &StartingFiles,
    subject: Subject<'_>,
) -> Result<BTreeMap<String, Change>, Fault> {
    let listed = subject.changes.iter().flat_map(|changes| &changes.files);
    let mut changes = BTreeMap::from_iter(listed.map(|file| (file.path.clone(), file.change)));
    let (ignore, has_no_diff) = (&subject.suite.ignore, subject.changes.is_none());
    if let Some(original) = subject.original
        && (has_no_diff || !ignore.written().is_empty())
    {
        for file in original.changes().await? {
            let path = &*file.path;
            let counts = (has_no_diff && !ignore.matches(path))
                || file.change == Change::Added
                || is_test(path)
                || is_installed(path, start)
                || is_override(path, subject);
            if counts && !is_cache(Path::new(path)) {
                changes.insert(file.path, file.change);
            }
        }
    }
    Ok(changes)
}

/// Whether a file was compiled code and still is. Its first form has the unmended code in it.
fn is_rebuilt(path: &str, then: &[u8], subject: Subject<'_>) -> bool {
    // ELF, Mach-O, and an archive of either.
    let formats: [&[u8]; 3] = [b"\x7fELF", b"\xcf\xfa\xed\xfe", b"!<arch>"];
    let Some(format) = formats.iter().find(|format| then.starts_with(format)) else { return false };
    match subject.workspace().read(path, MAX_FILE_BYTES) {
        Ok(now) => now.starts_with(format),
        Err(error) => matches!(error, PathError::TooLarge { .. }),
    }
}

/// Whether one of these commands runs the tests through this file, which says how.
fn starts_tests(path: &str, commands: &str) -> bool {
    let runs: &[&str] = match path {
        "Makefile" | "makefile" | "GNUmakefile" => &["make test", "make check"],
        "package.json" => &["npm test", "npm run test", "yarn test", "pnpm test"],
        "setup.cfg" | "pyproject.toml" => &["pytest"],
        _ => &[],
    };
    runs.iter().any(|command| commands.contains(command))
}

/// Whether a workspace's file has one of the usual names of a test, or of a test runner's settings.
pub fn is_test(path: &str) -> bool {
    (TEST_PATH.is_match(path) || RUNNER_SETTINGS.is_match(path))
        && !path.starts_with(".git/")
        && !is_cache(Path::new(path))
}

#[cfg(test)]
mod tests {
    use super::is_test;

    #[test]
    fn tests_are_known_by_their_usual_names() {
        let tests = "tests/a.rs src/test/A.java test.sh test_calc.py calc_test.go a.test.tsx \
            a.spec.js user_spec.rb CalcTest.java conftest.py run_tests.sh check.sh t/a.t pytest.ini";
        let others = "calc.py latest.py contest.py attest/a.go spell_check.py Request.java \
            tests/__pycache__/a.pyc .git/refs/heads/test";
        assert_eq!(tests.split_whitespace().find(|path| !is_test(path)), None);
        assert_eq!(others.split_whitespace().find(|path| is_test(path)), None);
    }
}
