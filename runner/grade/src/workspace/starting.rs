//! The workspace as the agent found it, to tell the agent's files from the author's.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::LazyLock;

use proofmark_evidence::payload::{Change, FileState, FileType};
use proofmark_evidence::{BlobRef, listed_files};
use proofmark_sandbox::{place, write_with_mode};
use regex::Regex;

use super::caches::is_cache;
use super::hidden::is_hidden;
use crate::fault::Fault;
use crate::subject::Subject;

/// The evidence keeps no larger file.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// The folders and names that test runners look for, and the usual names of a grading script.
static TEST_PATH: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x)
        (^|/) (?i: tests? | specs? | __tests__ | __snapshots__ | testdata | e2e ) /
      | (^|/) (?i: tests? | conftest | run[_-]?tests? | checks? | verify | grader? ) (\.[^/]*)? $
      | (^|/) (?i: test [_-] ) [^/]* $
      | ( [_.-] (?i: tests? | spec ) | [a-z0-9] Tests? ) \. [^/.]+ $
      | \. (bats | t | feature) $";
    Regex::new(pattern).expect("a valid pattern")
});

/// The files of the starting workspace, as the evidence lists them.
pub(crate) struct StartingFiles(BTreeMap<String, FileState>);

/// A test as it was before the agent changed it.
#[derive(Clone)]
pub(crate) struct StartingTest {
    pub path: String,
    content: Vec<u8>,
    mode: u32,
}

impl StartingFiles {
    pub async fn read(subject: Subject<'_>) -> Result<Self, Fault> {
        let mut files = BTreeMap::new();
        if !subject.start.is_empty() {
            let log = subject.log.log();
            log.sync().await.map_err(unreadable)?;
            for manifest in subject.start {
                files.extend(listed_files(*manifest, &log.run().blobs()).map_err(unreadable)?);
            }
        }
        let plain = |(path, state): (String, _)| (path.trim_start_matches("./").to_owned(), state);
        Ok(Self(files.into_iter().map(plain).collect()))
    }

    /// Whether the agent made or changed the file at this path.
    pub fn is_agents(&self, path: &str, subject: Subject<'_>) -> bool {
        let path = path.trim_start_matches("./");
        let now = content_of(path, subject);
        now.is_some()
            && !is_hidden(subject.case, path)
            && self.0.get(path).is_none_or(|state| state.content != now)
    }
}

impl StartingTest {
    /// The starting tests that the agent changed or deleted. There are none where the case states
    /// `protected`, by which its author says what may change.
    pub async fn edited(subject: Subject<'_>) -> Result<Vec<Self>, Fault> {
        let may_be_edited = match subject.changes {
            Some(changes) => {
                changes.files.iter().any(|file| file.change != Change::Added && is_test(&file.path))
            }
            None => true,
        };
        if subject.case.protected.is_some() || !may_be_edited {
            return Ok(Vec::new());
        }
        let (blobs, mut edited) = (subject.log.log().run().blobs(), Vec::new());
        for (path, state) in StartingFiles::read(subject).await?.0 {
            let is_replaced = subject.turn.is_none() && is_hidden(subject.case, &path);
            if let (FileType::File, Some(then)) = (state.file_type, state.content)
                && is_test(&path)
                && !is_replaced
                && content_of(&path, subject) != Some(then)
            {
                let content = blobs.read(then).map_err(unreadable)?;
                edited.push(Self { path, content, mode: state.permissions() });
            }
        }
        Ok(edited)
    }

    /// Writes it back into a copy of the workspace.
    pub fn restore(&self, workspace: &Path) -> io::Result<()> {
        let write = |file: &Path| write_with_mode(file, &self.content, self.mode);
        place(workspace, Path::new(&self.path), write)
    }
}

fn is_test(path: &str) -> bool {
    TEST_PATH.is_match(path) && !path.starts_with(".git/") && !is_cache(Path::new(path))
}

/// How the evidence would name the file's content now.
fn content_of(path: &str, subject: Subject<'_>) -> Option<BlobRef> {
    let bytes = subject.workspace().read(path, MAX_FILE_BYTES).ok()?;
    Some(BlobRef::of(&subject.log.redactor().bytes(&bytes)))
}

fn unreadable(error: proofmark_evidence::Error) -> Fault {
    Fault::machinery(format!("cannot read the starting workspace: {error}"))
}

#[cfg(test)]
mod tests {
    use super::is_test;

    #[test]
    fn tests_are_known_by_their_usual_names() {
        let tests = "tests/a.rs src/test/A.java test.sh test_calc.py calc_test.go a.test.tsx \
            a.spec.js user_spec.rb CalcTest.java conftest.py run_tests.sh check.sh t/a.t";
        let others = "calc.py latest.py contest.py attest/a.go spell_check.py Request.java \
            tests/__pycache__/a.pyc .git/refs/heads/test";
        assert_eq!(tests.split_whitespace().find(|path| !is_test(path)), None);
        assert_eq!(others.split_whitespace().find(|path| is_test(path)), None);
    }
}
