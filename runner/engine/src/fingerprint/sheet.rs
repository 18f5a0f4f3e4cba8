//! Gathers the inputs of one part, and makes its digest.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use proofmark_evidence::{Part, PartDigest, Redactor};
use proofmark_spec::Suite;
use serde::Serialize;
use serde_json::{Value, json};

use super::files::{Content, Hashes, Input};

/// What every part of one trial's fingerprint is taken within.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub suite: &'a Suite,
    /// What no workspace's copy holds.
    pub private: &'a BTreeSet<PathBuf>,
    pub redactor: &'a Redactor,
    pub hashes: &'a Hashes,
}

impl<'a> Scope<'a> {
    pub fn sheet(self) -> Sheet<'a> {
        Sheet { scope: self, entries: Vec::new(), outside: Vec::new(), is_known: true }
    }

    pub async fn read(self, input: Input) -> Content {
        self.hashes.read(input, self.private, self.redactor).await
    }

    /// What a command names. A directory is read only if the suite could have brought it along.
    pub fn named(self, path: PathBuf) -> Input {
        Input::Named { path, suite: self.suite.directory.clone() }
    }

    /// What a script is shown beside itself, each with its label. The suite and its hidden files
    /// count elsewhere, and what a run writes does not count.
    pub async fn beside(self, script: &Path, source: Option<PathBuf>) -> Vec<(String, Input)> {
        let mut found = self.hashes.beside.of(script, source).await;
        found.retain(|path| *path != *self.suite.path && !self.private.contains(path));
        found.into_iter().map(|path| (self.label(&path), Input::Mount(path))).collect()
    }

    /// A path from the suite's directory, or else the file's name alone.
    pub fn label(self, path: &Path) -> String {
        let inside =
            path.strip_prefix(&self.suite.directory).ok().filter(|rest| rest.is_relative());
        inside.or(path.file_name().map(Path::new)).unwrap_or(path).to_string_lossy().into_owned()
    }
}

/// A part's digest, and whether it covers all that the part rests on.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Summed {
    digest: PartDigest,
    is_known: bool,
}

impl Summed {
    /// The digest, with `part` added to `unknown` if it belongs there.
    pub fn noting(self, part: Part, unknown: &mut Vec<Part>) -> PartDigest {
        if !self.is_known {
            unknown.push(part);
        }
        self.digest
    }
}

/// The inputs of one part, in order.
pub(super) struct Sheet<'a> {
    scope: Scope<'a>,
    /// Pairs of a name and a value.
    entries: Vec<Value>,
    /// Paths outside the suite's directory that stand in `entries`, and differ between machines.
    outside: Vec<PathBuf>,
    is_known: bool,
}

impl Sheet<'_> {
    pub fn add(&mut self, name: &'static str, value: impl Serialize) {
        match serde_json::to_value(value) {
            Ok(value) => self.entries.push(Value::Array(vec![name.into(), value])),
            // A path that is not UTF-8.
            Err(_) => self.doubt(),
        }
    }

    /// Builds on a digest that many trials share.
    pub fn include(&mut self, shared: Summed) {
        self.is_known &= shared.is_known;
        self.add("shared", shared.digest);
    }

    /// Says that the part rests on something which cannot be read.
    pub fn doubt(&mut self) {
        self.is_known = false;
    }

    /// Adds what is at an input, though not where that is. Returns whether anything is there.
    pub async fn read(&mut self, name: &'static str, input: Input) -> bool {
        let content = self.scope.read(input).await;
        match content {
            Content::Absent => return false,
            Content::Unknown => self.doubt(),
            Content::Read { .. } => self.add(name, content),
        }
        true
    }

    /// Adds the files that a command names.
    pub async fn read_named(&mut self, paths: Vec<PathBuf>) {
        for path in paths {
            if self.read("content", self.scope.named(path.clone())).await {
                self.add("path", self.scope.label(&path));
                self.relabel(path);
            }
        }
    }

    /// Adds the code that a script imports, and the data that they name.
    pub async fn read_beside(&mut self, script: &Path, source: Option<PathBuf>) {
        for (label, input) in self.scope.beside(script, source).await {
            self.add("beside", label);
            self.read("content", input).await;
        }
    }

    /// Has a path count by its name alone, wherever it stands. Its content is hashed elsewhere.
    pub fn relabel(&mut self, path: PathBuf) {
        if !path.starts_with(&self.scope.suite.directory) {
            self.outside.push(path);
        }
    }

    /// The digest, unless nothing was added and nothing is in doubt.
    pub fn sum_if_any(self) -> Option<Summed> {
        (!self.entries.is_empty() || !self.is_known).then(|| self.sum())
    }

    pub fn sum(self) -> Summed {
        let mut entries = Value::Array(self.entries);
        self.scope.redactor.value(&mut entries);
        let mut text = serde_json::to_string(&entries).expect("a value serializes");
        let spelled = |path: &Path| {
            let quoted = json!(path.to_string_lossy()).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        };
        for path in &self.outside {
            text = text.replace(&spelled(path), &spelled(Path::new(&self.scope.label(path))));
        }
        let directory = &self.scope.suite.directory;
        if directory.parent().is_some() && text.contains('/') {
            // JSON holds no control character, so the mark stands for nothing that a spec could say.
            for end in ['/', '"'] {
                text = text.replace(&format!("{}{end}", spelled(directory)), &format!("\0{end}"));
            }
        }
        Summed { digest: PartDigest::of(text.as_bytes()), is_known: self.is_known }
    }
}

/// Removes the keys that belong to another part, or to none. What a type gains later stays in.
pub(super) fn remove(value: &mut Value, keys: &[&str]) {
    if let Value::Object(fields) = value {
        fields.retain(|key, _| !keys.contains(&key.as_str()));
    }
}
