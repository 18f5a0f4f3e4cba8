//! What one invocation left behind, read as a user's script would: without the product's own types.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

pub struct Outcome {
    /// `None` if a signal killed it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// `summary.json`; null if there is none.
    pub summary: Value,
    pub store: PathBuf,
    pub out: PathBuf,
    /// Keeps the files for as long as they can be read.
    pub(super) _root: Arc<TempDir>,
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\nstdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, part: &str) -> Self {
        assert_contains(&format!("{}{}", self.stdout, self.stderr), part);
        self
    }

    /// One field of each trial in the summary.
    pub fn column(&self, field: &str) -> Vec<Value> {
        self.summary["trials"]
            .as_array()
            .unwrap()
            .iter()
            .map(|trial| trial[field].clone())
            .collect()
    }

    pub fn stdout_json(&self) -> Value {
        serde_json::from_str(&self.stdout).expect("stdout is JSON")
    }

    pub fn report(&self, name: &str) -> String {
        fs::read_to_string(self.out.join(name)).expect(name)
    }

    pub fn run_directory(&self) -> PathBuf {
        self.store.join("runs").join(self.summary["run"].as_str().expect("a summary"))
    }

    /// The whole log, with each blob in place of its reference.
    pub fn events(&self) -> Vec<Value> {
        let run = self.run_directory();
        let log = fs::read_to_string(run.join("events.jsonl")).unwrap();
        let events = log.lines().map(|line| serde_json::from_str(line).unwrap());
        events.map(|event| resolved(event, &run.join("blobs"))).collect()
    }

    pub fn trials(&self) -> Vec<Trial> {
        let events = self.events();
        let trial = |summary: &Value| Trial {
            summary: summary.clone(),
            events: events.iter().filter(|e| e["trial"] == summary["id"]).cloned().collect(),
        };
        self.summary["trials"].as_array().unwrap().iter().map(trial).collect()
    }

    #[track_caller]
    pub fn only(&self) -> Trial {
        self.one_where(|_| true)
    }

    #[track_caller]
    pub fn case(&self, id: &str) -> Trial {
        self.one_where(|trial| trial["case"] == id)
    }

    #[track_caller]
    pub fn runtime(&self, name: &str) -> Trial {
        self.one_where(|trial| trial["runtime"] == name)
    }

    #[track_caller]
    pub fn one_where(&self, wanted: impl Fn(&Value) -> bool) -> Trial {
        let mut trials = self.trials();
        trials.retain(|trial| wanted(&trial.summary));
        assert_eq!(trials.len(), 1, "expected one such trial in {:#}", self.summary);
        trials.remove(0)
    }

    /// Searches both streams, the store and the reports.
    #[track_caller]
    pub fn assert_nowhere(&self, text: &str) {
        assert_lacks(&self.stdout, text);
        assert_lacks(&self.stderr, text);
        let mut paths = vec![self.store.clone(), self.out.clone()];
        while let Some(path) = paths.pop() {
            if path.is_dir() {
                paths.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            } else {
                let found = String::from_utf8_lossy(&fs::read(&path).unwrap()).contains(text);
                assert!(!found, "{text:?} is in {path:?}");
            }
        }
    }
}

fn resolved(value: Value, blobs: &Path) -> Value {
    match value {
        Value::Object(fields) if fields.len() == 2 && fields.contains_key("blob") => {
            let bytes = fs::read(blobs.join(fields["blob"].as_str().unwrap())).unwrap();
            String::from_utf8_lossy(&bytes).into()
        }
        Value::Object(fields) => {
            fields.into_iter().map(|(key, item)| (key, resolved(item, blobs))).collect()
        }
        Value::Array(items) => items.into_iter().map(|item| resolved(item, blobs)).collect(),
        scalar => scalar,
    }
}

pub struct Trial {
    /// Its entry in `summary.json`.
    pub summary: Value,
    pub events: Vec<Value>,
}

impl Trial {
    #[track_caller]
    pub fn is(self, status: &str) -> Self {
        assert_eq!(self.summary["status"], status, "{:#}", self.summary);
        self
    }

    #[track_caller]
    pub fn because(self, part: &str) -> Self {
        assert_contains(self.summary["reason"].as_str().unwrap_or_default(), part);
        self
    }

    pub fn output(&self) -> &str {
        self.summary["output"].as_str().unwrap()
    }

    /// Input and output tokens.
    pub fn tokens(&self) -> (Option<u64>, Option<u64>) {
        let usage = &self.summary["usage"];
        (usage["input_tokens"].as_u64(), usage["output_tokens"].as_u64())
    }

    /// The `data` of each event of a kind.
    pub fn data(&self, kind: &str) -> Vec<&Value> {
        self.events.iter().filter(|event| event["kind"] == kind).map(|e| &e["data"]).collect()
    }

    /// One field of the `data` of each event of a kind.
    pub fn values(&self, kind: &str, field: &str) -> Vec<Value> {
        self.data(kind).into_iter().map(|data| data[field].clone()).collect()
    }

    /// As `values`, for text, joined with nothing between.
    pub fn text(&self, kind: &str, field: &str) -> String {
        self.data(kind).into_iter().filter_map(|data| data[field].as_str()).collect()
    }

    /// Each entry of the workspace diff, as `added a.txt`, sorted.
    pub fn changes(&self) -> Vec<String> {
        let word = |data: &Value, field: &str| data[field].as_str().unwrap().to_owned();
        let entries = self.data("workspace.changed").into_iter();
        let mut changes: Vec<String> = entries
            .map(|data| format!("{} {}", word(data, "change"), word(data, "path")))
            .collect();
        changes.sort();
        changes
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text:.4000}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in:\n{text:.4000}");
}

/// Asserts that two values are equal, apart from fields that only `actual` has. `place` names them.
#[track_caller]
pub fn assert_has_all_of(actual: &Value, expected: &Value, place: &str) {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            for (key, expected) in expected {
                let Some(actual) = actual.get(key) else { panic!("{place}.{key} is missing") };
                assert_has_all_of(actual, expected, &format!("{place}.{key}"));
            }
        }
        (Value::Array(actual), Value::Array(expected)) => {
            assert_eq!(actual.len(), expected.len(), "the length of {place}");
            for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
                assert_has_all_of(actual, expected, &format!("{place}[{index}]"));
            }
        }
        // The last digits of a statistic depend on the machine's mathematics library.
        (Value::Number(actual), Value::Number(expected)) if expected.is_f64() => {
            let gap = actual.as_f64().unwrap() - expected.as_f64().unwrap();
            assert!(gap.abs() < 1e-9, "{place} is {actual}, and not {expected}");
        }
        _ => assert_eq!(actual, expected, "{place}"),
    }
}
