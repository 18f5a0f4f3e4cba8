//! The agent's edits to the tests that judge it.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::LazyLock;

use proofmark_evidence::payload::{Change, FileType};
use proofmark_sandbox::{clear, place, write_with_mode};
use proofmark_spec::Command;
use regex::Regex;

use super::caches::is_cache;
use super::hidden::is_hidden;
use super::runners::{USUAL_OVERRIDES, exists, is_override, launchers};
use super::scripts::{is_grader, scripts_of};
use super::starting::{StartingFiles, content_of, unreadable};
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
        | \.mocharc\.\w+ | \.rspec | phpunit\.xml ) $";
    Regex::new(pattern).expect("a valid pattern")
});

/// What it takes to put the tests back as the agent was given them.
#[derive(Default, Clone)]
pub(crate) struct TestEdits {
    /// Each changed or deleted test, with its first content and mode.
    changed: Vec<(String, Vec<u8>, u32)>,
    /// Each installed program that was a link, with its first target.
    links: Vec<(String, String)>,
    /// Runners' settings that the agent added, and then also its new tests, which may rest on them.
    added: Vec<String>,
    /// Installed programs that the agent changed, and whose first content was not kept.
    pub lost: Vec<String>,
    /// Changed scripts that a check runs, which may be graders or the very thing to fix.
    pub doubtful: Vec<String>,
}

impl TestEdits {
    /// There are none where the case states `protected`, by which its author says what may change.
    /// A new test that a command names stays, since the case asked for it.
    pub async fn find(commands: &[&Command], subject: Subject<'_>) -> Result<Self, Fault> {
        let mut edits = Self::default();
        if subject.case.protected.is_some() {
            return Ok(edits);
        }
        let scripts = scripts_of(commands);
        let commands = &Vec::from_iter(commands.iter().map(ToString::to_string)).join("\n");
        let is_replaced = |path: &str| subject.turn.is_none() && is_hidden(subject.case, path);
        let is_test = |path: &str| is_test(path) || starts_tests(path, commands);
        let is_override = |path: &str| is_override(path, subject) && !commands.contains(path);
        let files = || subject.changes.iter().flat_map(|changes| &changes.files);
        let (added, altered): (Vec<_>, Vec<_>) =
            files().partition(|file| file.change == Change::Added);
        let altered = BTreeSet::from_iter(altered.iter().map(|file| file.path.as_str()));
        let start = StartingFiles::read(subject).await?;

        let mut added = Vec::from_iter(added.iter().map(|file| file.path.as_str()));
        if subject.changes.is_none() {
            let is_new = |path: &&str| !start.0.contains_key(*path) && exists(path, subject);
            added.extend(USUAL_OVERRIDES.into_iter().filter(is_new));
        }
        added.retain(|path| !is_replaced(path));
        let has_settings = added.iter().any(|path| is_test(path) && RUNNER_SETTINGS.is_match(path));
        for path in added {
            if is_override(path) || (has_settings && is_test(path) && !commands.contains(path)) {
                edits.added.push(path.to_owned());
            }
        }

        let judges = |path: &str| {
            is_test(path)
                || is_override(path)
                || (scripts.contains(path) && is_grader(path, subject))
        };
        let has_edits = subject.changes.is_none() || altered.iter().any(|path| judges(path));
        let launchers = launchers(commands, &start, subject);
        let blobs = subject.log.log().run().blobs();
        for (path, state) in start.0 {
            let is_launcher = launchers.contains(&path);
            let is_guarded = is_launcher || (has_edits && judges(&path));
            if !(is_guarded || scripts.contains(&path)) || is_replaced(&path) {
                continue;
            }
            let is_altered = altered.contains(&*path);
            match (state.file_type, state.content, &state.target) {
                (FileType::File, Some(then), _) if content_of(&path, subject) == Some(then) => {}
                (FileType::File, Some(then), _) if is_guarded => {
                    let content = subject.scratch.relocated(blobs.read(then).map_err(unreadable)?);
                    edits.changed.push((path, content, state.permissions()));
                }
                (FileType::File, Some(_), _) => edits.doubtful.push(path),
                (FileType::File, None, _) if is_launcher && is_altered => edits.lost.push(path),
                (FileType::Link, _, Some(target)) if is_launcher && is_altered => {
                    let target = subject.scratch.relocated(target.clone().into_bytes());
                    edits.links.push((path, String::from_utf8_lossy(&target).into_owned()));
                }
                _ => {}
            }
        }
        Ok(edits)
    }

    /// The paths that undoing them touches.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        let (changed, links) = (self.changed.iter(), self.links.iter().map(|(path, _)| path));
        changed.map(|(path, ..)| path).chain(links).chain(&self.added).map(String::as_str)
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
