//! Checks on the text of the answer, and of files.

use std::path::{Path, PathBuf};

use proofmark_evidence::Status;
use proofmark_spec::json::{Schema, parse_answer};
use proofmark_spec::suite::JsonPath;
use regex::Regex;
use serde_json::Value;

use super::{Judge, Observation};
use crate::verdict::{Verdict, blocking};

const MAX_CHECKED_FILE_BYTES: u64 = 256 << 20;
const ABSENT: &str = "no such file";
const IRREGULAR: &str = "something that is not a regular file";
const LOCKED: &str = "a directory that cannot be entered";
const OUTSIDE: &str = "a link that leaves the workspace";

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
            Ok(Err(ABSENT)) => Observation::new(false, expected(), ABSENT),
            Ok(Err(oddity)) => Observation::either_way(Status::Fail, expected(), oddity),
            Err(failure) => Observation::unjudged(expected(), failure),
        }
    }

    /// A workspace file's text, or what the agent left in its place.
    pub(super) async fn read(&self, path: &str) -> Result<Result<String, &'static str>, Verdict> {
        let file = match inside(&self.scratch.workspace(), path) {
            Ok(file) if file.is_file() => file,
            other => return Ok(other.and(Err(IRREGULAR))),
        };
        let read = move || match file.metadata()?.len() {
            ..=MAX_CHECKED_FILE_BYTES => std::fs::read(file),
            _ => Err(std::io::Error::other(format!(
                "it is larger than the limit of {} MiB",
                MAX_CHECKED_FILE_BYTES >> 20
            ))),
        };
        Ok(Ok(String::from_utf8_lossy(&blocking("read the file", read).await?).into_owned()))
    }

    pub(super) fn file_exists(&self, path: &str) -> Observation {
        let expected = format!("{path} to exist");
        match inside(&self.scratch.workspace(), path) {
            Err(unseen @ (OUTSIDE | LOCKED)) => {
                Observation::either_way(Status::Fail, expected, unseen)
            }
            found => Observation::new(found.is_ok(), expected, found.err().unwrap_or("it")),
        }
    }

    pub(super) fn file_absent(&self, path: &str) -> Observation {
        let (workspace, expected) = (self.scratch.workspace(), format!("no {path}"));
        let parent = Path::new(path).parent().map(Path::to_string_lossy).unwrap_or_default();
        if inside(&workspace, &parent) == Err(OUTSIDE) {
            return Observation::either_way(Status::Fail, expected, OUTSIDE);
        }
        // A broken link is something that is there.
        match workspace.join(path).symlink_metadata().map_err(why_not_found) {
            Ok(_) => Observation::new(false, expected, "one"),
            Err(ABSENT) => Observation::new(true, expected, "none"),
            Err(unseen) => Observation::either_way(Status::Fail, expected, unseen),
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

/// Where a path leads, unless that is nowhere or outside the workspace.
fn inside(workspace: &Path, path: &str) -> Result<PathBuf, &'static str> {
    match workspace.join(path).canonicalize() {
        Ok(real) if real.starts_with(workspace) => Ok(real),
        Ok(_) => Err(OUTSIDE),
        Err(error) => Err(why_not_found(error)),
    }
}

fn why_not_found(error: std::io::Error) -> &'static str {
    if error.kind() == std::io::ErrorKind::PermissionDenied { LOCKED } else { ABSENT }
}
