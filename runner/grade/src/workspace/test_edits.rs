//! The agent's edits to the tests that judge it.

use std::io;
use std::path::Path;
use std::sync::LazyLock;

use proofmark_evidence::payload::{Change, FileType};
use proofmark_sandbox::{clear, place, write_with_mode};
use regex::Regex;

use super::caches::is_cache;
use super::hidden::is_hidden;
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
    /// Runners' settings that the agent added, and then also its new tests, which may rest on them.
    added: Vec<String>,
}

impl TestEdits {
    /// There are none where the case states `protected`, by which its author says what may change.
    /// A new test that `commands` names stays, since the case asked for it.
    pub async fn find(commands: &str, subject: Subject<'_>) -> Result<Self, Fault> {
        let mut edits = Self::default();
        if subject.case.protected.is_some() {
            return Ok(edits);
        }
        let is_test = |path: &str| is_test(path) || starts_tests(path, commands);
        let is_replaced = |path: &str| subject.turn.is_none() && is_hidden(subject.case, path);
        if let Some(changes) = subject.changes {
            let own =
                changes.files.iter().filter(|file| is_test(&file.path) && !is_replaced(&file.path));
            let (added, others): (Vec<_>, Vec<_>) =
                own.partition(|file| file.change == Change::Added);
            if added.iter().any(|file| RUNNER_SETTINGS.is_match(&file.path)) {
                let unnamed = added.iter().filter(|file| !commands.contains(&file.path));
                edits.added = unnamed.map(|file| file.path.clone()).collect();
            }
            if others.is_empty() {
                return Ok(edits);
            }
        }
        let blobs = subject.log.log().run().blobs();
        for (path, state) in StartingFiles::read(subject).await?.0 {
            if let (FileType::File, Some(then)) = (state.file_type, state.content)
                && is_test(&path)
                && !is_replaced(&path)
                && content_of(&path, subject) != Some(then)
            {
                let content = subject.scratch.relocated(blobs.read(then).map_err(unreadable)?);
                edits.changed.push((path, content, state.permissions()));
            }
        }
        Ok(edits)
    }

    /// The paths that undoing them touches.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.changed.iter().map(|(path, ..)| path).chain(&self.added).map(String::as_str)
    }

    pub(super) fn undo_in(&self, workspace: &Path) -> io::Result<()> {
        self.added.iter().try_for_each(|path| clear(workspace, Path::new(path)))?;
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
