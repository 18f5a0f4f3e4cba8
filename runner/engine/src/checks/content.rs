//! Checks on the text of the answer, and of files.

use proofmark_evidence::Status;
use proofmark_sandbox::{PathError, RootedDir};
use proofmark_spec::json::{Schema, parse_answer};
use proofmark_spec::suite::JsonPath;
use regex::Regex;
use serde_json::Value;

use super::{Judge, Observation};
use crate::verdict::{Verdict, blocking};

const MAX_CHECKED_FILE_BYTES: u64 = 256 << 20;

/// What is asked of a text.
#[derive(Clone, Copy)]
pub(super) enum Test<'a> {
    Contains(&'a str),
    Equals(&'a str),
    Matches(&'a str),
    Fits(&'a Value),
    Finds(&'a JsonPath),
}

impl Judge<'_> {
    fn wording(&self, test: Test<'_>) -> String {
        match test {
            Test::Contains(part) => format!("to contain {}", self.quoted(part)),
            Test::Equals(whole) => format!("to be {}", self.quoted(whole)),
            Test::Matches(pattern) => format!("to match /{pattern}/"),
            Test::Fits(_) => "to be JSON that fits the schema".into(),
            Test::Finds(JsonPath { path, equals: Some(value), .. }) => {
                format!("to have {value} at {path}")
            }
            Test::Finds(JsonPath { path, .. }) => format!("to have a value at {path}"),
        }
    }

    /// `what` names the text, as "the answer" does.
    pub(super) fn test_text(&self, what: &str, text: &str, test: Test<'_>) -> Observation {
        let (expected, shown) = (format!("{what} {}", self.wording(test)), self.quoted(text));
        match test {
            Test::Contains(part) => Observation::new(text.contains(part), expected, shown),
            Test::Equals(whole) => {
                Observation::new(text == whole, expected, shown + &first_difference(text, whole))
            }
            Test::Matches(pattern) => Observation::new(
                Regex::new(pattern).expect("it was validated").is_match(text),
                expected,
                shown,
            ),
            Test::Fits(schema) => match parse_answer(text)
                .map(|value| Schema::new(schema).expect("it was validated").faults(&value))
            {
                Ok(None) => Observation::new(true, expected, shown),
                Ok(Some(fault)) | Err(fault) => {
                    Observation::new(false, expected, format!("{}: {shown}", self.excerpt(&fault)))
                }
            },
            Test::Finds(query) => match parse_answer(text) {
                Ok(document) => {
                    let found = query.find(&document);
                    let holds = !found.is_empty() && found.iter().all(|value| query.accepts(value));
                    let listed: Vec<String> = found.iter().map(ToString::to_string).collect();
                    let actual = if found.is_empty() {
                        format!("nothing there, in {shown}")
                    } else {
                        self.excerpt(&listed.join(", "))
                    };
                    Observation::new(holds, expected, actual)
                }
                Err(fault) => {
                    Observation::either_way(Status::Fail, expected, format!("{fault}: {shown}"))
                }
            },
        }
    }

    pub(super) async fn test_file(&self, path: &str, test: Test<'_>) -> Observation {
        let expected = || format!("{path} {}", self.wording(test));
        match self.read(path).await {
            Ok(Ok(text)) => self.test_text(path, &text, test),
            Ok(Err(error)) => unseen(error, expected(), false),
            Err(failure) => Observation::unjudged(expected(), failure),
        }
    }

    /// A workspace file's text, or what the agent left in its place.
    pub(super) async fn read(&self, path: &str) -> Result<Result<String, PathError>, Verdict> {
        let (workspace, path) = (self.workspace(), path.to_owned());
        let read = move || match workspace.read(path, MAX_CHECKED_FILE_BYTES) {
            Err(error @ (PathError::Io(_) | PathError::TooLarge { .. })) => {
                Err(std::io::Error::other(error))
            }
            other => Ok(other.map(|bytes| String::from_utf8_lossy(&bytes).into_owned())),
        };
        blocking("read the file", read).await
    }

    pub(super) fn file_exists(&self, path: &str) -> Observation {
        let expected = format!("{path} to exist");
        match self.workspace().metadata(path) {
            Ok(_) => Observation::new(true, expected, "it"),
            Err(error) => unseen(error, expected, false),
        }
    }

    /// A broken link is something that is there.
    pub(super) fn file_absent(&self, path: &str) -> Observation {
        let expected = format!("no {path}");
        match self.workspace().symlink_metadata(path) {
            Ok(_) => Observation::new(false, expected, "one"),
            Err(error) => unseen(error, expected, true),
        }
    }

    fn workspace(&self) -> RootedDir {
        RootedDir::new(self.scratch.workspace())
    }
}

/// What a check finds when its path gives no file. Only a path that is plainly absent can satisfy
/// a check or its negation: whatever else the agent put in the way fails both.
fn unseen(error: PathError, expected: String, wants_absence: bool) -> Observation {
    match error {
        PathError::Absent | PathError::BrokenLink if wants_absence => {
            Observation::new(true, expected, "none")
        }
        PathError::Absent | PathError::BrokenLink => {
            Observation::new(false, expected, "no such file")
        }
        PathError::Io(_) | PathError::TooLarge { .. } => {
            Observation::either_way(Status::Error, expected, error.to_string())
        }
        PathError::Outside | PathError::Locked | PathError::Irregular => {
            Observation::either_way(Status::Fail, expected, error.to_string())
        }
    }
}

/// Where two texts of several lines part, which their excerpts may not show.
fn first_difference(text: &str, whole: &str) -> String {
    let same = text.bytes().zip(whole.bytes()).take_while(|(a, b)| a == b);
    match same.filter(|(byte, _)| *byte == b'\n').count() {
        lines if lines > 0 && text != whole => {
            format!(", which first differs on line {}", lines + 1)
        }
        _ => String::new(),
    }
}
